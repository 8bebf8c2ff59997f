"""Parsing the formulas and card rows that a clinician types. A mistake is reported with its place in the text."""

import math
import re
from collections.abc import Iterator

import numpy as np

from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.scores.shapes import is_test
from fedscore.scores.structure.conditions import spelled_out
from fedscore.scores.structure.enumeration import MOST_CASES, combinations, has_only_steps, representative_values
from fedscore.study.bins import Binning
from fedscore.terms import Program, Term, TermError, apply, level, number, parse, variable
from fedscore.terms.grammar import digits
from fedscore.terms.intervals import Intervals

MOST_TERMS = 40
"""In a typed formula: as many as the largest card."""

_LARGEST_VALUE = 1e100
"""The square of a term must stay well within what a float holds."""


def formula_terms(text: str, binning: Binning) -> list[Term]:
    """The terms of a sum, without the constant and the weights, which are fitted afresh."""
    terms = list(dict.fromkeys(term for term in _summands(_read(text, binning)) if term.variables))
    if not 0 < len(terms) <= MOST_TERMS:
        raise TermError(f"a formula needs from 1 to {MOST_TERMS} terms that name a predictor", 0)
    intervals = Intervals(binning.variables)
    for term in terms:
        if faulty := [part for part in term.walk() if not intervals.bounds(part).finite]:
            raise TermError(
                f"{faulty[-1]} is not defined over the whole range of its predictors", place_of(faulty[-1], text)
            )
        if max(map(abs, intervals.bounds(term))) > _LARGEST_VALUE:
            raise TermError(f"{term} grows too large to be fitted; scale its predictors down", place_of(term, text))
        if (bounds := intervals.bounds(term)).low == bounds.high:
            raise TermError(f"{term} is the same for everyone{_ranges(term, binning)}", place_of(term, text))
    return terms


def compound_test(text: str, binning: Binning) -> Term:
    """A card's row that asks about several predictors."""
    term = _read(text, binning)
    if not is_test(term) or len(term.variables) < 2:
        raise TermError("a condition joins two or more variables with “and” or “or”; for one, add a cut point", 0)
    return term


def place_of(term: Term, text: str) -> int:
    """Where a term stands in the text, or else one of its predictors."""
    spaced = r"\s*".join(map(re.escape, term.replace(" ", "")))
    patterns = [spaced, *(re.escape(name) for name in sorted(term.variables))]
    places = (re.search(rf"(?<!\w){pattern}(?!\w)", text) for pattern in patterns)
    return next((found.start() for found in places if found), 0)


def _read(text: str, binning: Binning) -> Term:
    written = _with_levels(parse(text), text, binning)
    for part in written.walk():
        if part.name and part.name not in binning.variables:
            hint = suggestion(part.name, list(binning.variables))
            raise TermError(f"there is no predictor {part.name!r}{hint}", place_of(part, text))
    part = written
    try:
        term = spelled_out(written, binning.variables)
        for part in term.walk():
            if part.name:
                Program.of([part], binning.variables)
    except InputError as error:
        raise TermError(str(error), place_of(part, text)) from None
    for test in filter(is_test, term.walk()):
        if test.variables and len(answers := _answers(test, binning)) == 1:
            who = "everyone" if answers.pop() else "nobody"
            raise TermError(f"{test} is true for {who}{_ranges(test, binning)}", place_of(test, text))
    return term


def _with_levels(term: Term, text: str, binning: Binning) -> Term:
    """With each category's answers spelt as the study spells them, in whatever case and with or without quotes."""
    name, typed = term.name, term.levels
    if term.op == "==" and term.args[0].op == "variable" and term.args[1].op in ("variable", "number"):
        name, typed = term.args[0].name, (term.args[1].name or str(term.args[1]),)
    if not (typed and name in binning.variables and (known := binning.variables[name].all_levels)):
        return apply(term.op, *(_with_levels(arg, text, binning) for arg in term.args)) if term.args else term
    spelt = {each.casefold(): each for each in known} | {each: each for each in known}
    levels = [spelt.get(each, spelt.get(each.casefold(), each)) for each in typed]
    if unknown := [each for each in levels if each not in known]:
        answers = ", ".join(f'"{each}"' for each in known)
        raise TermError(f"{name} is never “{unknown[0]}”; its answers are {answers}", place_of(term, text))
    return level(name, levels)


def example_condition(binning: Binning) -> str:
    """A condition that could be typed in this study, if two of its predictors can be split."""
    tests = [
        level(name, each.groups[-1][:1])
        if each.groups
        else apply(">=", variable(name), number(each.cuts[len(each.cuts) // 2]))
        for name, each in binning.predictors.items()
        if each.cuts or len(each.groups) > 1
    ]
    return " and ".join(tests[:2])


def _answers(test: Term, binning: Binning) -> set[bool]:
    """What a test can come to. Where that cannot be enumerated, both are taken as possible."""
    names, predictors = sorted(test.variables), binning.variables
    values = {name: np.append(representative_values([test], name, predictors[name]), math.nan) for name in names}
    if (cases := math.prod(map(len, values.values()))) > MOST_CASES or not all(
        has_only_steps([test], name) for name in names
    ):
        return {False, True}
    return set(map(bool, Program.of([test], predictors).run(combinations(values), np.arange(cases))[0]))


def _ranges(term: Term, binning: Binning) -> str:
    held = {name: binning.variables[name].fitted for name in sorted(term.variables)}
    ranges = [f"{name} from {digits(ends[0])} to {digits(ends[1])}" for name, ends in held.items() if ends]
    return f"; this study's scores count {' and '.join(ranges)}" if ranges else ""


def _summands(term: Term) -> Iterator[Term]:
    if term.op in ("+", "-"):
        yield from _summands(term.args[0])
        term = term.args[1]
    yield _unweighted(term)


def _unweighted(term: Term) -> Term:
    if term.op == "negative":
        return _unweighted(term.args[0])
    if term.op not in ("*", "/"):
        return term
    first, last = _unweighted(term.args[0]), term.args[1]
    if last.op == "number":
        return first
    if first.op == "number":
        return last if term.op == "*" else apply("/", number(1), last)
    return apply(term.op, first, last)
