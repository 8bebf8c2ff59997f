"""Means with their intervals, from sums."""

import math

from fedscore.scores.performance import Estimate


def mean(total: float, squares: float, patients: float) -> Estimate:
    """The mean of some per-patient value, from its sum and its sum of squares."""
    if patients < 2:
        return Estimate()
    return Estimate.around(total / patients, (squares - total**2 / patients) / (patients * (patients - 1)))


def root(square: Estimate, unit: float) -> Estimate:
    """The square root of an estimate, in the outcome's own units."""
    value, low, high = (None if end is None else unit * math.sqrt(max(end, 0)) for _, end in square)
    return Estimate(value=value, low=low, high=high)
