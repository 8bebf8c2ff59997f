"""A cohort as small bin codes, and the yes/no terms that runs of bins stand for."""

from collections.abc import Iterator

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.compiled import compiled
from fedscore.evolution.vocabulary import level_tests
from fedscore.study.grid import Axis, Grid
from fedscore.terms import Term, apply, missing, number, variable


class Bins:
    """Every predictor's bins laid end to end. A card's term is true on one unbroken run of them."""

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        terms: list[Term] = []
        runs, starts = [], [0]
        for name, axis in grid.axes.items():
            for count, tests in _strips(name, axis, grid):
                terms += [test for test, _, _ in tests]
                runs += [(starts[-1] + first, starts[-1] + last) for _, first, last in tests]
                starts.append(starts[-1] + count)
        self.terms = tuple(terms)
        self._first, self._last = np.array(runs, dtype=np.intp).reshape(-1, 2).T
        self._starts = np.array(starts)

    def codes(self, columns: Columns, patients: int) -> Integers:
        """Each patient's bin in each predictor, a row a patient."""
        codes = np.empty((len(self._starts) - 1, patients), np.uint8)
        lines = iter(codes)
        for name, axis in self._grid.axes.items():
            gaps, levels, typical = np.isnan(columns[name]), axis.variable.all_levels, axis.variable.typical
            filled = np.where(gaps, levels.index(str(typical)) if levels else float(typical or 0), columns[name])
            if levels:
                place = {level: index for index, group in enumerate(axis.groups) for level in group}
                next(lines)[:] = np.array([place[level] for level in levels])[filled.astype(np.intp)]
            else:
                next(lines)[:] = np.searchsorted(axis.cuts, filled, side="right")
            if axis.informative:
                next(lines)[:] = gaps
        return np.ascontiguousarray(codes.T)

    def products(self, codes: Integers, rows: Integers, loadings: Floats) -> Floats:
        """For each term, the sum of the loadings of the patients for whom it is true."""
        sums = np.zeros((self._starts[-1] + 1, loadings.shape[1]))
        _add_by_bin(codes, rows, self._starts, loadings, sums[1:])
        reached = sums.cumsum(axis=0)
        products: Floats = reached[self._last] - reached[self._first]
        return products


def _strips(name: str, axis: Axis, grid: Grid) -> Iterator[tuple[int, list[tuple[Term, int, int]]]]:
    """For a predictor and then its gaps: the number of bins, and each term with the run of bins that it is true on."""
    if axis.groups:
        held = [
            (test, [i for i, group in enumerate(axis.groups) if group[0] in test.levels])
            for test in level_tests(name, grid)
        ]
        yield len(axis.groups), [(test, bins[0], bins[-1] + 1) for test, bins in held]
    else:
        count = len(axis.cuts) + 1
        yield count, [(apply(">=", variable(name), number(cut)), i + 1, count) for i, cut in enumerate(axis.cuts)]
    if axis.informative:
        yield 2, [(missing(name), 1, 2)]


@compiled
def _add_by_bin(codes: Integers, rows: Integers, starts: Integers, loadings: Floats, sums: Floats) -> None:
    for index in range(len(rows)):
        for strip in range(codes.shape[1]):
            place = starts[strip] + codes[rows[index], strip]
            for column in range(loadings.shape[1]):
                sums[place, column] += loadings[index, column]
