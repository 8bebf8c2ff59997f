"""What terms are built from: the predictors, their level tests, and constants from the grid."""

import math

from fedscore.evolution.sense import YES_NO, Sense
from fedscore.study.grid import Grid
from fedscore.terms import Term, apply, level, missing, number, variable
from fedscore.terms.grammar import significant

FIGURES = 3
"""The most significant figures that a formula's constant has."""


def level_tests(name: str, grid: Grid) -> list[Term]:
    """A category's tests: each bin of levels, or, where the levels are ordered, each bin with those above it."""
    axis = grid.axes[name]
    groups, ranked = axis.groups, axis.ranked_bins
    if ranked:
        steps = [level(name, sum(groups[start:ranked], ())) for start in range(1, ranked)]
        return steps + [level(name, group) for group in groups[ranked:]]
    if len(groups) == 2:
        return [level(name, groups[1])]
    return [level(name, group) for group in groups if len(groups) > 1]


class Vocabulary:
    """The leaves and constants that one grid allows."""

    def __init__(self, grid: Grid, sense: Sense) -> None:
        self.cuts = {
            name: [cut for cut in axis.cuts if significant(cut, FIGURES) == cut] for name, axis in grid.axes.items()
        }
        self._grid, self._variables = grid, grid.variables
        self.plain: list[Term] = []
        """One term for each number, level test and informative gap."""
        for name, axis in grid.axes.items():
            self.plain += level_tests(name, grid) if axis.groups else [variable(name)] * bool(axis.cuts)
            self.plain += [missing(name)] * axis.informative
        self.tests = [term for term in self.plain if sense.kind(term) == YES_NO]
        self.numbers = [term for term in self.plain if sense.kind(term) != YES_NO]

    def regrouped(self, test: Term) -> list[Term]:
        """A level test with one bin of levels more, or one fewer."""
        axis = self._grid.axes[test.name]
        changed = (set(test.levels) ^ set(group) for group in axis.groups)
        levels = axis.variable.all_levels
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
