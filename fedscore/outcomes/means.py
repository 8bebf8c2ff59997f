"""Means and proportions with their intervals, from sums."""

import math

import numpy as np

from fedscore.scores.performance import Estimate
from fedscore.scores.score import Z95


def mean(total: float, squares: float, patients: float) -> Estimate:
    """The mean of some per-patient value, from its sum and its sum of squares."""
    if patients < 2:
        return Estimate()
    return Estimate.around(total / patients, (squares - total**2 / patients) / (patients * (patients - 1)))


def root(square: Estimate, unit: float) -> Estimate:
    """The square root of an estimate, in the outcome's own units."""
    value, low, high = (None if end is None else unit * math.sqrt(max(end, 0)) for _, end in square)
    return Estimate(value=value, low=low, high=high)


def proportion(part: float, whole: float, squares: float) -> Estimate:
    """A share of summed weights, with Wilson's interval on the effective number of patients."""
    if whole < 1e-6:
        return Estimate()
    share, pull = min(max(part / whole, 0), 1), Z95**2 * squares / whole**2
    middle, reach = share + pull / 2, np.sqrt(pull * share * (1 - share) + pull**2 / 4)
    return Estimate(value=share, low=(middle - reach) / (1 + pull), high=(middle + reach) / (1 + pull))
