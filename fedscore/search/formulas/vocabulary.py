"""What terms are built from: the predictors, their level tests, and constants from the agreed cuts."""

import math

from fedscore.binning.bin_terms import level_tests
from fedscore.binning.imputation import indicator_terms
from fedscore.federation.context import StudyContext, derived
from fedscore.search.constraints import YES_NO, Constraints, constraints_of
from fedscore.study.bins import Binning
from fedscore.terms import Term, apply, level, number, variable
from fedscore.terms.grammar import FIGURES, significant


class Vocabulary:
    """The leaves and constants that one binning allows."""

    def __init__(self, binning: Binning, constraints: Constraints) -> None:
        self.cuts = {
            name: [cut for cut in binned.cuts if significant(cut, FIGURES) == cut]
            for name, binned in binning.predictors.items()
        }
        self._binning, self._variables = binning, binning.variables
        self.plain: list[Term] = []
        """One term for each number, level test and missing-value indicator."""
        for name, binned in binning.predictors.items():
            self.plain += level_tests(name, binning) if binned.groups else [variable(name)] * bool(binned.cuts)
            self.plain += indicator_terms(name, binned)
        self.tests = [term for term in self.plain if constraints.kind(term) == YES_NO]
        self.numbers = [term for term in self.plain if constraints.kind(term) != YES_NO]

    def regrouped(self, test: Term) -> list[Term]:
        """A level test with one bin of levels more, or one fewer."""
        binned = self._binning.predictors[test.name]
        changed = (set(test.levels) ^ set(group) for group in binned.groups)
        levels = binned.variable.all_levels
        return [level(test.name, sorted(each, key=levels.index)) for each in changed if 0 < len(each) < len(levels)]

    def shifts(self, name: str) -> list[float]:
        """Round numbers to add to a predictor before taking its logarithm or dividing by it."""
        low, high = self._variables[name].fitted or (0, 1)
        decade = math.floor(math.log10(high - low))
        steps = (significant(step * 10.0**power, 1) for power in range(decade - 2, decade + 2) for step in (1, 2, 5))
        return [step for step in steps if step + low > 0 and (step >= 1 or not self._variables[name].whole)]

    def shapes(self, leaf: Term, most_cuts: int) -> list[Term]:
        """Curves in one numeric predictor, bending at up to `most_cuts` of its cuts. Some may not be finite."""
        cuts = self.cuts[leaf.name]
        spaced = sorted({cuts[len(cuts) * (2 * index + 1) // (2 * most_cuts)] for index in range(most_cuts) if cuts})
        shifted = [leaf, *(shift(leaf, amount) for amount in self.shifts(leaf.name)[:6:2])]
        return [
            *(apply(op, leaf) for op in ("sqrt", "square")),
            *(shape for inner in shifted for shape in (apply("log", inner), apply("/", number(1), inner))),
            *(apply(op, leaf, number(cut)) for cut in spaced for op in ("min", "max", ">=")),
            *(apply(op, shift(leaf, -cut)) for cut in spaced for op in ("square", "abs")),
        ]


def shift(term: Term, amount: float) -> Term:
    """The term plus a constant, written with a minus where that is negative."""
    return apply("+" if amount > 0 else "-", term, number(abs(amount))) if amount else term


@derived
def vocabulary_of(context: StudyContext) -> Vocabulary:
    """The leaves and constants that a context's formulas are made of."""
    return Vocabulary(context.binning, constraints_of(context))
