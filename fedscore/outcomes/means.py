"""Means and proportions with their intervals, from sums."""

import math
from collections.abc import Sequence

import numpy as np

from fedscore.arrays import Floats, NamedSums
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Z95


def mean_sums(lines: Sequence[Floats], weights: Floats) -> NamedSums:
    """One site's share of what `Means` needs, for some per-patient values with sampling weights."""
    weighted = np.vstack([np.ones(len(weights)), *lines]) * weights
    return {"patients": len(weights), "totals": weighted.sum(axis=1), "products": weighted @ weighted.T}


class Means:
    """Weighted means, with their sandwich covariance, from the consortium's total of `mean_sums`."""

    def __init__(self, sums: NamedSums) -> None:
        patients, totals = sums["patients"], sums["totals"]
        self.are_known = bool(patients > 1.5 and totals[0] > 1e-9)
        weight = totals[0] if self.are_known else 1.0
        self.values: Floats = totals[1:] / weight
        centring = np.column_stack([-self.values, np.eye(len(self.values))]) / weight
        self._covariance = centring @ sums["products"] @ centring.T * patients / max(patients - 1, 1)

    def estimate(self, line: int, unit: float = 1.0) -> Estimate:
        """One of the means, times a unit."""
        return self.around(unit * self.values[line], unit * np.eye(len(self.values))[line])

    def around(self, value: float, gradient: Floats) -> Estimate:
        """A function of the means, with the delta method's interval."""
        return Estimate.around(value, float(gradient @ self._covariance @ gradient)) if self.are_known else Estimate()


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


def share_of(part: float, rest: float, part_squares: float, rest_squares: float) -> Estimate:
    """The share of one sum of weights in two, given the sums of their squares.

    Its effective number of patients is that of the sandwich variance (Korn and Graubard, Survey Methodology 1998).
    """
    if min(part, rest) < 1e-6:
        return proportion(part, part + rest, part_squares + rest_squares)
    return proportion(part, part + rest, max(part_squares * rest / part + rest_squares * part / rest, 0))
