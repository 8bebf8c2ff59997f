"""Secret factors on the patients' curvatures in a fold's training sums.

Without them, a cross-table of everyone less the same table of a fold's training patients counts a fifth of the cohort,
whose empty cells give single patients away. The loss and the gradient stay exact,
and so does the point that a fit reaches.
"""

from dataclasses import replace

from fedscore.arrays import Floats
from fedscore.outcomes.point import Likelihood, Point


def blurred(at: Likelihood, factors: Floats) -> Likelihood:
    """The likelihood with each patient's weight times their factor."""

    def blurred_at(eta: Floats, nuisance: Floats) -> Point:
        point = at(eta, nuisance)
        # Other kinds of point have weights that differ by each patient's own time or grade, and so count nothing.
        if type(point) is not Point:
            return point
        weight = point.weight * factors
        absorbed = point.absorbed / (1 + point.absorbed * (weight.sum() - point.weight.sum()))
        return replace(point, weight=weight, absorbed=absorbed)

    return blurred_at
