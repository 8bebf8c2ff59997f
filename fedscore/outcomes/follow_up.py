"""A site's follow-up: risk sets, Kaplan–Meier censoring weights, and Fine–Gray weights for competing events."""

from functools import cached_property

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.outcomes.concordant_pairs import stage_placements
from fedscore.outcomes.cox_likelihood import RiskSets, cox_terms
from fedscore.outcomes.hazard_projection import Completed, HazardShape, project
from fedscore.outcomes.likelihood_terms import SITE_PRECISION
from fedscore.outcomes.outcome import Observed

CENSORED, EVENT, COMPETING = range(3)

_HEAVIEST_WEIGHT = 200
"""The most patients that one may stand for. Beyond it, the site's follow-up does not count as reaching a horizon."""

_STILL_FOLLOWED = 0.25
"""Short follow-up is projected from the last time when this share is uncensored. Later risks rest on too few."""

_SLOPE_STEPS, _SLOPE_TOLERANCE = 8, 0.02
"""A projection is not sensitive to the slope, so it is fitted roughly."""
_LONGEST_SLOPE_STEP = 0.5
"""A full Newton step overshoots at a site with few events."""

_LOG_RATIO_LIMIT = 30.0
"""No log hazard ratio counts as further than this from the site's mean, so that no sum overflows."""

_MONITORED_INTERVALS = 40
"""A monitored site's baseline hazard is constant within each of this many equal intervals up to the horizon."""
_EVEN_EVENTS = 5
"""It takes its shape from the site's own events, and from this many spread evenly, which steady a small site's."""


class FollowUp:
    """After a competing event a patient stays at risk, weighted for censoring (Fine and Gray, JASA 1999)."""

    def __init__(self, time: Floats, status: Floats, weights: Floats | None = None) -> None:
        """Sampling `weights` count in every sum, and in the estimate of censoring."""
        self.time, self.event, self._status = time, status == EVENT, status
        self.weights, self._sampling = np.ones(len(time)) if weights is None else weights, weights
        self.times, places = np.unique(self._marks(), return_inverse=True)
        self._place = places[: len(time)]
        self._uncensored, self._own = self._observing()
        self._competing_weight = np.where(status == COMPETING, self._own, 0)

    @cached_property
    def event_times(self) -> Floats:
        """The distinct times of events, in order."""
        return np.unique(self.time[self.event])

    @cached_property
    def risk_sets(self) -> RiskSets:
        """Who is at risk at each of `event_times`."""
        events = np.bincount(self._place[self.event], minlength=len(self.times))
        passed = np.cumsum(events > 0, dtype=np.intp)[self._place]
        return RiskSets(
            passed,
            self.event,
            self._competing_weight,
            events[events > 0],
            self._uncensored[:-1][events > 0],
            self._sampling,
        )

    def exposure(self, ratio: Floats, ends: Floats) -> Floats:
        """Σ ratio × time at risk, in each interval."""
        starts = np.append(0, self.times)
        at_risk = self._at_risk(ratio)
        # Summed piece by piece, since the difference of two running totals would lose a late, small exposure.
        cuts = np.union1d(starts[starts < ends[-1]], ends)
        pieces = at_risk[np.searchsorted(starts, cuts[:-1], side="right") - 1] * np.diff(cuts)
        return np.bincount(np.searchsorted(ends, cuts[1:]), pieces, len(ends)).astype(float)

    def hazard_shares(self, ratio: Floats) -> Floats:
        """Each patient's share of the baseline hazard up to time 1 that they were at risk of, given hazard ratios.

        A score records only the whole of that hazard, so its shape is estimated here.
        """
        if not len(ratio):
            return ratio
        cuts = np.linspace(0, 1, _MONITORED_INTERVALS + 1)
        interval = np.minimum(self.time * _MONITORED_INTERVALS, _MONITORED_INTERVALS - 1).astype(int)
        events = np.bincount(interval, self.weights * (self.event & (self.time <= 1)), _MONITORED_INTERVALS)
        exposure, even = (
            self.exposure(ratio, cuts[1:]) + 1e-9 / _MONITORED_INTERVALS,
            _EVEN_EVENTS / _MONITORED_INTERVALS,
        )
        rates = (events + even) / (exposure + even * exposure.sum() / max(events.sum(), 1))
        return self.shares(np.interp(self.times, cuts, np.append(0, rates.cumsum()) / rates.sum()))

    def shares(self, passed: Floats) -> Floats:
        """Each patient's share of a baseline hazard, given the share that has passed by each of `times`."""
        onward = (np.diff(passed, append=1) * self._uncensored[1:])[::-1].cumsum()[::-1]
        return np.asarray(passed[self._place] + self._competing_weight * onward[self._place])

    def events_within(self, ends: Floats) -> Floats:
        """The events in each interval."""
        interval = np.searchsorted(ends, self.time[self.event])
        return np.bincount(interval, self.weights[self.event], len(ends))[: len(ends)].astype(float)

    def ratios(self, eta: Floats, own_slope: bool = True) -> Floats:
        """Hazard ratios to the average patient. The site's own calibration slope, shrunk toward 1, suits any score."""
        mean = self.weights @ eta / max(self.weights.sum(), 1e-300)
        centred, slope = (eta - mean).clip(-_LOG_RATIO_LIMIT, _LOG_RATIO_LIMIT), 1.0
        for _ in range(_SLOPE_STEPS if own_slope and self.event.any() else 0):
            gradient, hessian = cox_terms(self.risk_sets, slope * centred).derivatives(centred[None])
            step = (gradient[0] - SITE_PRECISION * (slope - 1)) / (max(hessian[0, 0], 0) + SITE_PRECISION)
            slope += min(max(step, -_LONGEST_SLOPE_STEP), _LONGEST_SLOPE_STEP)
            if abs(step) < _SLOPE_TOLERANCE:
                break
        return np.asarray(np.exp((slope * centred).clip(-_LOG_RATIO_LIMIT, _LOG_RATIO_LIMIT)))

    def reaches(self, horizon: float) -> bool:
        """Whether enough patients are followed to the horizon to stand for the others."""
        return bool(self._uncensored[np.searchsorted(self.times, horizon)] * _HEAVIEST_WEIGHT >= 1)

    def completed(self, horizon: float, eta: Floats, shape: HazardShape | None) -> Completed:
        """`by`, but follow-up that stops short of the horizon is projected along the shape, if there is one."""
        if shape is None or self.reaches(horizon):
            return Completed(*self.by(horizon), np.zeros(len(eta)))
        last = min(self.times[self._uncensored[:-1] >= _STILL_FOLLOWED][-1], horizon)
        return project(*self.by(last), self.weights, self.ratios(eta), *shape.share(last, horizon))

    def by(self, horizon: float) -> Observed:
        """Who had the event by the horizon, weighted by the inverse chance of being uncensored."""
        reaching = self._uncensored[np.searchsorted(self.times, horizon)]
        events = (self.event & (self.time <= horizon)).astype(float)
        if not self.reaches(horizon):
            return Observed(events, np.zeros(len(events)))
        for_censoring = np.where(self.time < horizon, self._own * (self._status != CENSORED), 1 / reaching)
        return Observed(events, self.weights * for_censoring)

    def placements(self, eta: Floats) -> tuple[Floats, Floats]:
        """Harrell's pairs. Whoever had a competing event outlasts every event (Wolbers et al., Epidemiology 2009)."""
        passed = np.where(self._status == COMPETING, len(self.event_times), self.risk_sets.passed)
        return stage_placements(2 * passed + ~self.event, self.weights * self.event, self.weights, eta)

    def uno_placements(self, eta: Floats, horizon: float) -> tuple[Floats, Floats]:
        """The pairs whose event comes by the horizon, weighted for the censoring of both (Uno et al., Stat Med 2011).

        After a competing event a patient keeps the weight that they had then (Wolbers et al., Biostatistics 2014).
        """
        events, weights = self.by(horizon)
        stages, failed = 2 * self.risk_sets.passed + ~self.event, events * weights
        found = np.array(stage_placements(stages, failed**2 / self.weights, self.weights, eta))
        if self._competing_weight.any():
            found += stage_placements(-self._place, failed, self.weights * self._competing_weight, eta)
        return found[0], found[1]

    def _marks(self) -> Floats:
        """The times at which a risk set changes."""
        return self.time

    def _observing(self) -> tuple[Floats, Floats]:
        """The chance of being uncensored just before each of `times`, and after; and one over it at each row's time."""
        censored = self._count(self._status == CENSORED)
        outlasting = np.append(self._remaining(np.ones(len(self.time)))[1:], 0)
        # As in R's `finegray`, an event comes just before a censoring at the same time.
        uncensored = np.append(1, np.cumprod(1 - censored / np.maximum(outlasting + censored, 1e-300)))
        return uncensored, 1 / uncensored[self._place]

    def _at_risk(self, ratio: Floats) -> Floats:
        """The sum of the ratios in the risk set at each of `times`, and after the last."""
        competing = np.append(0, self._count(ratio * self._competing_weight).cumsum())
        return np.asarray(np.append(self._remaining(ratio), 0) + self._uncensored * competing)

    def _remaining(self, ratio: Floats) -> Floats:
        """The same without those who have had a competing event, and only at `times`."""
        return self._count(ratio)[::-1].cumsum()[::-1]

    def _count(self, values: Floats | Flags) -> Floats:
        return np.bincount(self._place, self.weights * values, len(self.times)).astype(float)
