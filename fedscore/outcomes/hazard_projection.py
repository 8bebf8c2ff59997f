"""Projecting a site's events to a horizon that its follow-up does not reach.

A site's baseline hazard is taken to be its own multiple of one that all sites share. The shared one's shape comes from
comparing times within sites, so it does not bend when sites of high or low risk stop following their patients.
"""

import math
from typing import NamedTuple, Self

import numpy as np
import scipy
from pydantic import NonNegativeFloat

from fedscore.arrays import Floats, NamedSums
from fedscore.records import Record

_ENOUGH_SHARE, _ENOUGH_EVENTS = 0.05, 5
"""A site counts at a horizon once it has seen this share of the hazard up to there, or else this many events."""

_LEAST_SHARE = 1e-3
"""Below this share of the hazard, the squares of the events' weights would outgrow what a message can hold."""

_LOG_LEVEL_BRACKET = 80.0
"""Brackets the log of a site's cumulative hazard, whatever its patients' hazard ratios."""

_MOST_EARLY_HAZARD = 5
"""A patient who outlived a cumulative hazard far beyond this would otherwise lose all weight."""


class Completed(NamedTuple):
    """Each patient's outcome, with weights under which the patients stand for all of them followed to the horizon."""

    outcomes: Floats
    weights: Floats
    errors: Floats
    """What one standard error in the hazard's shape adds to each weighted outcome. All sites share that error."""


class HazardShape(Record):
    """The shared baseline's cumulative hazard from time 0, as a share of that at the last of the times."""

    times: tuple[NonNegativeFloat, ...]
    shares: tuple[NonNegativeFloat, ...]
    variances: tuple[NonNegativeFloat, ...]
    """Of each share's logarithm."""
    events: tuple[NonNegativeFloat, ...] = ()
    """The consortium's by each of the times, where observed risks are standardised."""
    competing: "HazardShape | None" = None
    """With cause-specific hazards and delayed entry, that of the competing events."""

    @classmethod
    def from_sums(cls, ends: Floats, sums: NamedSums) -> Self:
        """The shape, from the consortium's total of `shape_sums`.

        In each interval the cumulative hazard grows by events ÷ expected of itself, and each site's level cancels.
        """
        events, expected = sums["events"].round(6)[1:], sums["expected"].clip(0)[1:]
        growth = events / np.maximum(events + expected, 1e-6)
        variances = growth**2 / np.maximum(events * (1 - growth), 1)
        shares = np.append(np.cumprod(1 - growth[::-1])[::-1], 1)
        remaining = np.append(variances[::-1].cumsum()[::-1], 0)
        return cls(
            times=(0, *ends), shares=(0, *shares.round(6)), variances=(remaining[0].round(6), *remaining.round(6))
        )

    def share(self, time: float, horizon: float) -> tuple[float, float]:
        """The share of the hazard up to the horizon that has passed at an earlier time, and the error of its log."""
        early, late = np.interp([time, horizon], self.times, self.shares)
        variance = np.subtract(*np.interp([time, horizon], self.times, self.variances))
        return float(early / late if late else 0), math.sqrt(max(variance, 0))


def shape_sums(events: Floats, at_risk: Floats) -> NamedSums:
    """In each interval: a site's events, and those expected if the interval held all of its earlier hazard again.

    `at_risk` is the mean over the interval of the summed hazard ratios of those at risk.
    """
    hazards = events / np.maximum(at_risk, 1e-100)
    return {"events": events, "expected": np.append(0, hazards.cumsum()[:-1]) * at_risk}


def project(events: Floats, weights: Floats, sampling: Floats, ratios: Floats, share: float, error: float) -> Completed:
    """Reweight the outcomes at an earlier time, when `share` of the hazard had passed, to stand for the horizon's.

    A patient counts by the chance of their outcome at the horizon over its chance at that time. So the figures rest on
    events that were seen, and the weights widen their intervals. The `sampling` weights are among the `weights`.
    """
    seen, patients = weights @ events, sampling.sum()
    if share < (_LEAST_SHARE if events.sum() >= _ENOUGH_EVENTS else _ENOUGH_SHARE):
        return Completed(events, 0 * weights, 0 * weights)
    if not 1e-6 < seen < patients - 1e-6:
        return Completed(events, weights, 0 * weights)
    level = scipy.optimize.brentq(
        lambda level: seen + sampling @ np.expm1(-math.exp(level) * ratios),
        -_LOG_LEVEL_BRACKET,
        _LOG_LEVEL_BRACKET,
        xtol=1e-10,
    )
    early = np.minimum(math.exp(level) * ratios, _MOST_EARLY_HAZARD)

    def reweighted(passed: float) -> Floats:
        late = early / passed
        changed = weights * np.where(events > 0, np.expm1(-late) / np.expm1(-early), np.exp(early - late))
        return np.asarray(changed * patients / changed.sum())

    found = reweighted(share)
    return Completed(events, found, events * (reweighted(share * math.exp(-error)) - found))
