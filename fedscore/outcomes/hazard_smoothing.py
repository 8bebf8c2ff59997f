"""Smoothing noised counts of events over intervals of time: Poisson regression with a Gaussian-process prior."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats

_LEVEL, _TREND, _LOG_TREND = 3.0, 5.0, 0.6
"""Prior standard deviations of a log hazard: its level, and its slopes in time (Gompertz) and log time (Weibull)."""
_BEND, _BEND_WIDTH, _JUMP = 0.4, 0.15, 0.12
"""Likewise of a smooth departure from those, with its width as a share of the intervals; and of one interval's own."""
_STEPS, _LONGEST_STEP = 30, 1.0


class Smoothed(NamedTuple):
    """For each interval, the events over those expected; and the covariance of their logarithms."""

    ratios: Floats
    covariance: Floats

    def error(self, hazards: Floats) -> float:
        """The standard error of the logarithm of the sum of the first intervals' hazards."""
        shares = np.pad(hazards / hazards.sum(), (0, len(self.ratios) - len(hazards)))
        return float(np.sqrt(shares @ self.covariance @ shares))


def smoothed_ratios(
    edges: Floats, events: Floats, expected: Floats, noise: float, expected_noise: Floats | float, spread: float = 1.0
) -> Smoothed:
    """Both counts have noise, of these standard deviations. A `spread` under 1 holds the ratios nearer together."""
    middles = ((edges[:-1] + edges[1:]) / 2 - edges[0]) / (edges[-1] - edges[0])
    rank, trend, log_trend = np.arange(len(middles)) / len(middles), middles - middles.mean(), np.log(middles)
    prior = _LEVEL**2 + spread**2 * (
        _TREND**2 * np.outer(trend, trend)
        + _LOG_TREND**2 * np.outer(log_trend - log_trend.mean(), log_trend - log_trend.mean())
        + _BEND**2 * np.exp(-((np.subtract.outer(rank, rank) / _BEND_WIDTH) ** 2) / 2)
        + _JUMP**2 * np.eye(len(rank))
    )
    precision, found = np.linalg.inv(prior), np.zeros(len(rank))
    for _ in range(_STEPS):
        ratios = np.exp(found)
        means = ratios * expected.clip(0)
        trust = means / (means + noise**2 + (ratios * expected_noise) ** 2 + 1e-9)
        covariance = np.linalg.inv(precision + np.diag(trust * means))
        step = covariance @ (trust * (events - means) - precision @ found)
        found += step / max(np.abs(step).max() / _LONGEST_STEP, 1)
    return Smoothed(np.exp(found), covariance)
