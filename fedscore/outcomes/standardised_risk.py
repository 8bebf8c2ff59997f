"""Observed risks where whoever is at risk at a time does not stand for all patients, as with delayed entry.

A Kaplan–Meier curve would then mix the risks of different patients at different times. So each site fits a level and a
slope of its own along a baseline hazard whose shape all sites share, and its patients' risks follow from those. It is
direct standardisation, and needs entry and censoring to be unrelated to the event only among patients of like scores.
"""

import math
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats, NamedSums
from fedscore.outcomes.follow_up import FollowUp
from fedscore.outcomes.hazard_projection import Completed, HazardShape

_LEAST_FOLLOWED, _LEAST_SHARE = 1.0, 1e-3
"""A site counts once its follow-up adds up to one patient's up to the horizon, and to this share of its patients'."""
_ROWS_A_GROUP, _MOST_GROUPS = 25, 20
"""The share of their risk that patients were followed through is smoothed over groups of like scores."""
_NEARLY_ONE = 1 - 1e-9


def crossed_sums(events: Floats, at_risk: Floats) -> NamedSums:
    """A site's events in each interval, times each interval's share of its hazard ratios at risk."""
    return {"crossed": np.outer(events, at_risk / max(at_risk.sum(), 1e-300))}


def shared_shape(ends: Floats, sums: NamedSums) -> HazardShape:
    """The shape, from the consortium's total of `crossed_sums`.

    For two intervals, the ratio of their two entries is Mantel and Haenszel's ratio of their hazards, in which each
    site's level cancels. The hazards that balance all such pairs are the stationary distribution of a Markov chain.
    """
    crossed = sums["crossed"].clip(0)
    events, at_risk = crossed.sum(axis=1), crossed.sum(axis=0)
    if events.sum() < 1e-6:
        return HazardShape(times=(0, ends[-1]), shares=(0, 1), variances=(0, 0), events=(0, 0))
    # One event's worth of the pooled table ties together sites whose follow-up does not overlap.
    crossed = crossed + np.outer(events, at_risk) / events.sum() ** 2
    leaving = crossed.sum(axis=0).clip(1e-9)
    balance = np.vstack([crossed / leaving - np.eye(len(ends)), np.ones(len(ends))])
    hazards = np.linalg.lstsq(balance, np.eye(len(balance))[-1])[0].clip(0) * (events > 1e-6) / leaving
    passed, seen = hazards.cumsum() / hazards.sum(), events.cumsum()
    variances = (np.diff(passed, prepend=0) ** 2 / events.clip(1e-6)).cumsum() / passed.clip(1e-9) ** 2
    beyond_events = (variances - 1 / seen.clip(1e-6)).clip(0).round(6)
    return HazardShape(
        times=(0, *ends),
        shares=(0, *passed.round(9)),
        variances=(beyond_events[0], *beyond_events),
        events=(0, *seen.round(3)),
    )


class SiteHazard(NamedTuple):
    """One kind of event at a site: its follow-up, its patients' hazard ratios, and the shape of its baseline."""

    follow_up: FollowUp
    ratios: Floats
    shape: HazardShape

    def shares(self, horizon: float) -> Floats:
        """Each patient's share of the baseline hazard up to the horizon. Where there is none, time stands for it."""
        whole, times = float(self._passed(np.array(horizon))), self.follow_up.times.clip(max=horizon)
        return self.follow_up.shares(self._passed(times) / whole if whole else times / horizon)

    def risks(self, times: Floats) -> Floats | None:
        """Each patient's risk by each time, at the site's level up to the last; None with too little follow-up."""
        events, shares = self.follow_up.by(times.max()).events, self.shares(times.max())
        if shares.sum() < max(_LEAST_FOLLOWED, _LEAST_SHARE * len(shares)):
            return None
        passed, count, sampling = self._passed(times), events.sum(), self.follow_up.weights
        steps = self.ratios * (sampling @ events / max(count, 1)) / (sampling @ (self.ratios * shares))
        # Like Kaplan and Meier's product, this is unbiased however few the events are; an exponential would not be.
        return np.asarray(1 - (1 - np.outer(passed / (passed.max() or 1), steps).clip(max=1)) ** count)

    def _passed(self, times: Floats) -> Floats:
        return np.asarray(np.interp(times, self.shape.times, self.shape.shares))


def standardised(hazard: SiteHazard, horizon: float, competing: SiteHazard | None = None) -> Completed:
    """Reweight the outcomes that were seen, to stand for these patients followed from 0 to the horizon.

    A patient counts by the chance of their outcome under whole follow-up over its chance under the follow-up that
    patients of like risks had.
    """
    follow_up, ratios, shape = hazard
    events, sampling, nothing = follow_up.by(horizon).events, follow_up.weights, np.zeros(len(ratios))
    if (risks := _absolute_risks(hazard, horizon, competing)) is None:
        return Completed(events, nothing, nothing)
    if not 0 < (count := events.sum()) < len(events):
        return Completed(events, sampling, nothing)
    risks, expected = risks.clip(1e-12, _NEARLY_ONE), sampling * ratios * hazard.shares(horizon)
    chances = risks * _smoothed_ratio(
        np.log(-np.log1p(-risks)), expected * (sampling @ events) / expected.sum(), sampling * risks
    )
    weights = sampling * np.where(events > 0, risks / chances, (1 - risks) / (1 - np.minimum(chances, risks)))
    for side, chance in ((events > 0, risks), (events == 0, 1 - risks)):
        weights[side] *= sampling @ chance / weights[side].sum()

    # A sandwich on these weights misses the shape's error, and some of the level's where few are followed for long.
    risk, slope = (np.average(each, weights=sampling) for each in (risks, (risks - 1) * np.log1p(-risks)))
    variance, all_events = (float(np.interp(horizon, shape.times, each)) for each in (shape.variances, shape.events))
    covered = (risk * (1 - risk) / slope) ** 2 / (1 - count / len(events))
    error = math.sqrt(variance + max(1 - covered, 0) / max(all_events, 1))
    return Completed(events, weights, events * weights * error * slope / risk)


def _absolute_risks(hazard: SiteHazard, horizon: float, competing: SiteHazard | None) -> Floats | None:
    """With a competing hazard, each interval's risk counts by the chance of escaping that until its middle."""
    times = np.array([*(each for each in hazard.shape.times if each < horizon and competing), horizon])
    if (own := hazard.risks(times)) is None:
        return None
    if competing is None or (other := competing.risks(times)) is None:
        return np.asarray(own[-1])
    return np.asarray(np.sum(np.diff(own, axis=0) * (1 - (other[1:] + other[:-1]) / 2), axis=0))


def _smoothed_ratio(eta: Floats, parts: Floats, wholes: Floats) -> Floats:
    """For each patient, the parts over the wholes among those of like `eta`."""
    count = min(max(len(eta) // _ROWS_A_GROUP, 1), _MOST_GROUPS)
    group = np.unique(np.searchsorted(np.sort(eta), eta) * count // len(eta), return_inverse=True)[1]
    part, whole, middle = (np.bincount(group, each) for each in (parts, wholes, wholes * eta))
    return np.asarray(np.interp(eta, middle / whole, part / whole).clip(_LEAST_SHARE))
