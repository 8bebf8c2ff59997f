"""A cohort as small bin codes, and the yes/no terms that runs of bins stand for."""

from collections.abc import Container, Iterator

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.compiled import compiled
from fedscore.evolution.vocabulary import level_tests
from fedscore.study.grid import Axis, Grid
from fedscore.terms import Term, apply, missing, number, variable


class Bins:
    """Every predictor's bins laid end to end. A card's term is true on one unbroken run of them.

    A predictor has one strip of bins, and a second, of two, if its gaps are informative.
    """

    def __init__(self, grid: Grid) -> None:
        self._grid = grid
        terms: list[Term] = []
        self._owners: list[str] = []
        runs, starts = [], [0]
        for name, axis in grid.axes.items():
            for count, tests in _strips(name, axis, grid):
                terms += [test for test, _, _ in tests]
                runs += [(len(self._owners), starts[-1] + first, starts[-1] + last) for _, first, last in tests]
                starts.append(starts[-1] + count)
                self._owners.append(name)
        self.terms = tuple(terms)
        self._strip, self._first, self._last = np.array(runs, dtype=np.intp).reshape(-1, 3).T
        self.starts = np.array(starts)

    def strips(self, names: Container[str]) -> Integers:
        """The strips of these predictors."""
        return np.flatnonzero([name in names for name in self._owners])

    def owners(self, strips: Integers) -> list[str]:
        """The predictor that each strip belongs to."""
        return [self._owners[strip] for strip in strips]

    def codes(self, columns: Columns, patients: int) -> Integers:
        """Each patient's bin in each predictor, a row a patient."""
        codes = np.empty((len(self.starts) - 1, patients), np.uint8)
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

    def by_bin(self, codes: Integers, rows: Integers, loadings: Floats, strips: Integers) -> Floats:
        """For each bin, the sum of its patients' loadings; 0 in the strips that are not asked for."""
        sums = np.zeros((self.starts[-1], loadings.shape[1]))
        _add_by_bin(codes, rows, strips, self.starts, loadings, sums)
        return sums

    def by_term(self, by_bin: Floats, strips: Integers) -> Floats:
        """The same sums for each term of these strips."""
        reached, asked = np.vstack([np.zeros(by_bin.shape[1]), by_bin.cumsum(axis=0)]), np.isin(self._strip, strips)
        sums: Floats = reached[self._last[asked]] - reached[self._first[asked]]
        return sums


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
def _add_by_bin(
    codes: Integers, rows: Integers, strips: Integers, starts: Integers, loadings: Floats, sums: Floats
) -> None:
    for index in range(len(rows)):
        own, loading = codes[rows[index]], loadings[index]
        for strip in strips:
            total = sums[starts[strip] + own[strip]]
            for column in range(len(loading)):
                total[column] += loading[column]
