"""A Kalman filter on how far one site's intercept lies from the consortium's, in standard units.

One part of the distance lasts: it drifts slowly, and sometimes jumps. The other passes, as a local wave does.
"""

import math
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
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
_IMPLAUSIBLE, _CLEARLY = math.log(4), 2.0
"""Batches that are further out than this, by so many standard errors, are more often a faulty export than a change."""
_LASTING_WEEKS, _WEEKS_AHEAD = 9.0, 13.0
"""They are believed once they have lasted for over two monthly exports. A run of them is sought so far ahead."""


class Followed(NamedTuple):
    """A site's intercept through its batches."""

    path: Floats
    """What the site adds to the linear predictor: before each batch, and after the last."""
    variance: float
    """Of the last of those."""
    passed_over: Flags
    """The batches that it did not learn from, since their outcomes are implausible."""


@compiled
def _score_test(family: int, eta: Floats, observed: Floats, exposure: Floats, shift: float) -> tuple[float, float]:
    """The gradient and the information of an intercept, at `shift`."""
    gradient, information = 0.0, 1e-12
    for row in range(len(eta)):
        expected, weight = moments(family, transformed_eta(family, eta[row] + shift, exposure[row]))
        gradient, information = gradient + observed[row] - expected, information + weight
    return gradient, information


@compiled
def _implausible_run(
    family: int, eta: Floats, observed: Floats, exposure: Floats, starts: Integers, weeks: Floats, intercept: float
) -> int:
    """How many batches, from the first of `starts` on, make a short run whose outcomes are implausible."""
    for sign in (1, -1):
        excess = information = elapsed = length = 0.0
        strongest = _CLEARLY
        count = 0
        for batch in range(len(weeks)):
            rows = slice(starts[batch], starts[batch + 1])
            own = _score_test(family, eta[rows], observed[rows], exposure[rows], intercept + sign * _IMPLAUSIBLE)
            excess, information, elapsed = excess + sign * own[0], information + own[1], elapsed + weeks[batch]
            if excess <= 0:
                break
            # Half the excess joins the variance, or else one event among a few patients would be implausible.
            errors = excess / math.sqrt(information + excess / 2)
            if errors > strongest:
                strongest, count, length = errors, batch + 1, elapsed
            if elapsed >= _WEEKS_AHEAD:
                break
        if count and length < _LASTING_WEEKS:
            return count
    return 0


@compiled
def filtered_intercepts(
    family: int, eta: Floats, observed: Floats, exposure: Floats, starts: Integers, weeks: Floats, variance: float
) -> tuple[Floats, float, Flags]:
    """The fields of `Followed`, for an intercept that starts at 0 with this variance.

    The rows are in order of batch. `starts` holds each batch's first row, and then the end of the last.
    """
    path, passed_over = np.zeros(len(weeks) + 1), np.zeros(len(weeks), np.bool_)
    lasting = passing = shared = 0.0
    passing_variance = _PASSING**2
    for batch in range(len(weeks)):
        left = math.exp(-weeks[batch] / _PASSING_WEEKS)
        passing, shared = left * passing, left * shared
        passing_variance = left**2 * passing_variance + (1 - left**2) * _PASSING**2
        variance += weeks[batch] * _DRIFT**2

        if not passed_over[batch]:
            run = _implausible_run(family, eta, observed, exposure, starts[batch:], weeks[batch:], lasting + passing)
            passed_over[batch : batch + run] = True
        rows = slice(starts[batch], starts[batch] if passed_over[batch] else starts[batch + 1])
        gradient, information = _score_test(family, eta[rows], observed[rows], exposure[rows], lasting + passing)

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
    return path, variance + 2 * _STILL_THERE * shared + _STILL_THERE**2 * passing_variance, passed_over
