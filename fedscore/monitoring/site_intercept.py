"""A Kalman filter on how far one site's intercept lies from the consortium's, in standard units.

One part of the distance lasts: it drifts slowly, and sometimes jumps. The other passes, as a local wave does.
"""

import math

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.compiled import compiled
from fedscore.outcomes.families import moments, transformed_eta

_DRIFT = 0.012
"""How far the lasting part moves in a week, as a standard deviation."""
_JUMP, _JUMPS_A_WEEK = 0.8, 0.003
"""The same for a sudden change, and how often there is one."""
_PASSING, _PASSING_WEEKS = 0.17, 10.0
"""The standard deviation of the part that passes, and about how long it takes to."""
_STILL_THERE = 0.6
"""The share of that part which is left for today's patients, who come some weeks after those with outcomes."""
_LONGEST_STEP = 1.2
"""One Newton step overshoots a larger change."""


@compiled
def filtered_intercepts(
    family: int, eta: Floats, observed: Floats, exposure: Floats, ends: Integers, weeks: Floats, variance: float
) -> Floats:
    """What the site adds to `eta`: before each batch, and after the last. It starts at 0, with this variance.

    The rows are in order of batch, each batch's up to its entry in `ends`.
    """
    path, row = np.zeros(len(ends) + 1), 0
    lasting = passing = shared = 0.0
    passing_variance = _PASSING**2
    for batch in range(len(ends)):
        left = math.exp(-weeks[batch] / _PASSING_WEEKS)
        passing, shared = left * passing, left * shared
        passing_variance = left**2 * passing_variance + (1 - left**2) * _PASSING**2
        variance += weeks[batch] * _DRIFT**2

        gradient, information = 0.0, 1e-12
        while row < ends[batch]:
            expected, weight = moments(family, transformed_eta(family, eta[row] + lasting + passing, exposure[row]))
            gradient, information, row = gradient + observed[row] - expected, information + weight, row + 1

        # The batch's own estimate, and its variance without a jump and with one.
        miss, calm = gradient / information, variance + passing_variance + 2 * shared + 1 / information
        wide = calm + _JUMP**2
        evidence = (miss**2 * _JUMP**2 / (calm * wide) - math.log(wide / calm)) / 2
        jumped = 1 / (1 + math.exp(-evidence) / (weeks[batch] * _JUMPS_A_WEEK + 1e-12))
        reach, passing_reach = variance + shared, passing_variance + shared
        gains = reach / calm, (reach + _JUMP**2) / wide
        gain, precision = (1 - jumped) * gains[0] + jumped * gains[1], (1 - jumped) / calm + jumped / wide

        lasting += max(-_LONGEST_STEP, min(gain * miss, _LONGEST_STEP))
        passing += max(-_LONGEST_STEP, min(passing_reach * precision * miss, _LONGEST_STEP))
        variance += jumped * (_JUMP**2 - gains[1] * (reach + _JUMP**2)) - (1 - jumped) * gains[0] * reach
        variance += jumped * (1 - jumped) * ((gains[1] - gains[0]) * miss) ** 2
        shared, passing_variance = shared - passing_reach * gain, passing_variance - passing_reach**2 * precision
        path[batch + 1] = lasting + _STILL_THERE * passing
    return path
