"""Every case that some rules can tell apart, and the band that they give it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.errors import InputError
from fedscore.scores.conversion.rules import Rules
from fedscore.scores.structure.conditions import CONNECTIVES, joined, opposite, parts, spelled_out
from fedscore.scores.structure.enumeration import combinations, evaluate, is_cut, representative_values
from fedscore.study.bins import Variable
from fedscore.terms import Program, Term
from fedscore.terms.grammar import digits

MOST_COMBINATIONS = 2**18
"""Every combination is held in memory and checked."""


class Cases:
    """A case for each combination of the answers to the rules' tests."""

    def __init__(self, rules: Rules) -> None:
        self.conditions = [
            _condition(place, rule.when, rules) for place, rule in enumerate(rules.rules, 1) if rule.when
        ]
        self.tests = list(dict.fromkeys(test for each in self.conditions for test in parts(each, *CONNECTIVES)))
        used = {name for test in self.tests for name in test.variables}
        self.predictors = {name: each for name, each in rules.predictors.items() if name in used}
        values = {name: _distinct(self.tests, name, each) for name, each in self.predictors.items()}
        if (count := math.prod(map(len, values.values()))) > MOST_COMBINATIONS:
            raise InputError(
                f"the rules' tests have {count:,} combinations, but at most {MOST_COMBINATIONS:,} can be converted"
            )
        self.columns = combinations(values)
        self._matches = np.vstack([self.truth(self.conditions), np.ones(count, bool)])
        self._rule = self._matches.argmax(axis=0)
        if self._rule.max() == len(rules.rules):
            raise InputError(
                f"no rule matches {self._words(int(self._rule.argmax()))}; end with a rule that has no `when`"
            )
        self._decided = np.array([rules.bands.index(rule.then) for rule in rules.rules])
        reached, self.bands = np.unique(self._decided[self._rule], return_inverse=True)
        self.names = [rules.bands[band] for band in reached]
        """The bands that some case is in, which `bands` number from 0."""
        if len(reached) < 2:
            raise InputError(f"every case is in the band {self.names[0]!r}, so there is nothing to score")

    def truth(self, terms: Iterable[Term]) -> Flags:
        """Which cases each term is true of, a line a term."""
        return evaluate(terms, self.predictors, self.columns) > 0

    def deciding(self) -> list[Term]:
        """For each rule, its condition less the earlier rules that overrule it: items that always suffice."""
        items = []
        for place in np.unique(self._rule).tolist():
            if place < len(self.conditions):
                earlier = np.unique(self._rule[self._matches[place]])[:-1].tolist()
                unless = (opposite(self.conditions[each], self.predictors) for each in earlier)
                items.append(joined("and", [self.conditions[place], *unless]))
        return items

    def _words(self, case: int) -> str:
        def value(name: str, coded: float) -> str:
            levels = self.predictors[name].all_levels
            return levels[int(coded)] if levels else digits(coded)

        return ", ".join(f"{name} = {value(name, column[case])}" for name, column in self.columns.items())


def _condition(place: int, when: Term, rules: Rules) -> Term:
    try:
        condition = spelled_out(when, rules.predictors)
        Program.of([condition], rules.predictors)
        for test in parts(condition, *CONNECTIVES):
            if not (test.op == "level" or is_cut(test)):
                raise InputError(f"{test} is not a test of a level, nor a predictor compared with a number")
    except InputError as error:
        raise InputError(f"rule {place}: {error}") from None
    return condition


def _distinct(tests: Sequence[Term], name: str, declared: Variable) -> Floats:
    """One value of a predictor for each set of answers that it can give."""
    own = [test for test in tests if name in test.variables]
    values = representative_values(own, name, declared)
    answers = evaluate(own, {name: declared}, {name: values})
    return values[np.sort(np.unique(answers, axis=1, return_index=True)[1])]
