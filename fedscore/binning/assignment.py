"""Assigning a predictor's values to its bins.

Where a function takes `cuts`, they stand in for a number's agreed ones, as a card's or a subgroup's do.
"""

from collections.abc import Sequence

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.binning.imputation import impute
from fedscore.compiled import compiled
from fedscore.study.bins import PredictorBins


def bin_count(binned: PredictorBins, cuts: Sequence[float] | None = None) -> int:
    """How many bins a predictor has."""
    return len(binned.groups) or len(binned.cuts if cuts is None else cuts) + 1


def assign_bins(binned: PredictorBins, values: Floats, cuts: Sequence[float] | None = None) -> Integers:
    """The bin of each number, or of each code of a category. A cut starts a bin, and a missing value is imputed."""
    filled = impute(binned.variable, values)
    if not binned.groups:
        return edges_reached(binned.cuts if cuts is None else cuts, filled)
    bin_of_level = {level: index for index, group in enumerate(binned.groups) for level in group}
    bins: Integers = np.array([bin_of_level[level] for level in binned.variable.all_levels])[filled.astype(np.intp)]
    return bins


def edges_reached(edges: Sequence[float], values: Floats) -> Integers:
    """How many of the edges each value is at or above, as by `np.searchsorted`, but several times as fast."""
    _bisect(np.sort(np.array(edges, float)), np.array(values, float), reached := np.zeros(len(values), np.intp))
    return reached


@compiled
def _bisect(edges: Floats, values: Floats, reached: Integers) -> None:
    """Every row takes each step in turn, so no branch has to be guessed."""
    left = len(edges) + 1
    while left > 1:
        half = left // 2
        for row in range(len(values)):
            reached[row] += half * (not values[row] < edges[np.uintp(reached[row] + half - 1)])
        left -= half


def imputed_bin(binned: PredictorBins, cuts: Sequence[float] | None = None) -> int:
    """The bin that a missing value falls into."""
    return int(assign_bins(binned, np.array([np.nan]), cuts)[0])


def value_in_each_bin(binned: PredictorBins, cuts: Sequence[float]) -> list[float]:
    """For each bin, a number or a category's code that falls into it."""
    return [float(binned.variable.all_levels.index(group[0])) for group in binned.groups] or [-np.inf, *cuts]
