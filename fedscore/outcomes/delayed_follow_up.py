"""A site's follow-up with delayed entry (left truncation): a row is at risk only after its time of entry."""

import math
from functools import cached_property

import numpy as np

from fedscore.arrays import Flags, Floats
from fedscore.outcomes.concordant_pairs import stage_placements
from fedscore.outcomes.cox_likelihood import RiskSets
from fedscore.outcomes.follow_up import CENSORED, COMPETING, FollowUp
from fedscore.outcomes.interval_sums import covering
from fedscore.outcomes.outcome import Observed
from fedscore.study.bins import FEWEST_AT_RISK

_GROWTH = 10
"""A risk set is small only beside a later one so many times its size. At a small site, all of them are alike."""
_MOST_UNSEEN = 0.1
"""The share of the time up to a horizon in which a site may have nobody at risk, and still tell the risk by then."""


class DelayedFollowUp(FollowUp):
    """After a competing event a patient's weight allows for entry as for censoring (Geskus, Biometrics 2011).

    An event among the first few to enter would move every later risk by a large step (Lai and Ying, Ann Stat 1991).
    So in a baseline, and in those weights, it counts as if it came in the largest risk set that follows.
    """

    def __init__(self, time: Floats, status: Floats, weights: Floats | None, entry: Floats) -> None:
        self.entry = entry
        self._parts: dict[tuple[float, float, float], DelayedFollowUp] = {}
        super().__init__(time, status, weights)

    def within(self, start: float, end: float = math.inf, unit: float = 1.0) -> "DelayedFollowUp":
        """The follow-up between two times, counted from the first in some unit. Other rows are never at risk."""
        if (start, end, unit) not in self._parts:
            status = np.where(((self.time > start) | (start == 0)) & (self.time <= end), self._status, CENSORED)
            time, entry = ((each.clip(start, end) - start) / unit for each in (self.time, self.entry))
            self._parts[start, end, unit] = DelayedFollowUp(time, status, self._sampling, entry)
        return self._parts[start, end, unit]

    @cached_property
    def risk_sets(self) -> RiskSets:
        return super().risk_sets._replace(entered=np.searchsorted(self.event_times, self.entry, "right") * self._late)

    def breslow_at_risk(self, ratio: Floats, ends: Floats) -> Floats:
        """For each interval, the summed ratios at risk over which its events give Breslow's cumulative hazard."""
        sums, events = self._at_risk(ratio)[:-1], self._count(self.event)
        steps = events / np.where(self._thin, _later_peak(sums), sums).clip(1e-300)
        hazards = np.bincount(np.searchsorted(ends, self.times), steps, len(ends))[: len(ends)]
        over_time = self.exposure(ratio, ends) / np.diff(ends, prepend=0)
        return np.where(hazards > 0, self.events_within(ends) / hazards.clip(1e-300), over_time)

    def shares(self, passed: Floats) -> Floats:
        return np.asarray(
            (super().shares(passed) - passed[np.searchsorted(self.times, self.entry)] * self._late).clip(0)
        )

    def reaches(self, horizon: float) -> bool:
        lengths = np.diff(self.times.clip(max=horizon), prepend=0)
        return bool(lengths @ (self._rows_at_risk > 0) >= (1 - _MOST_UNSEEN) * horizon)

    def by(self, horizon: float) -> Observed:
        """Who had the event by the horizon. No weights from follow-up alone make up for delayed entry."""
        return Observed((self.event & (self.time <= horizon)).astype(float), np.zeros(len(self.time)))

    def placements(self, eta: Floats) -> tuple[Floats, Floats]:
        """Harrell's pairs, less those whose second patient had not entered when the first had the event."""
        sets, nobody = self.risk_sets, np.zeros(len(eta))
        assert sets.entered is not None
        stages = np.append(2 * sets.passed, 2 * sets.entered + 1)
        first, second = np.append(self.weights * self.event, nobody), np.append(nobody, self.weights)
        early = np.array(stage_placements(stages, first, second, np.tile(eta, 2))).reshape(2, 2, -1).sum(axis=1)
        agreeing, pairs = super().placements(eta) - early
        return agreeing, pairs

    @cached_property
    def _late(self) -> Flags:
        """Whoever enters at 0 is at risk of an event at 0, as they are without delayed entry."""
        return self.entry > 0

    @cached_property
    def _rows_at_risk(self) -> Floats:
        return self._followed(np.ones(len(self.time)))

    @cached_property
    def _thin(self) -> Flags:
        """The times at which very few are at risk, or all of those leave by an event, and more are yet to come."""
        rows, later = self._rows_at_risk, _later_peak(np.append(self._rows_at_risk[1:], 0))
        ending = np.bincount(self._place, self._status != CENSORED, len(rows))
        return np.asarray(((rows < FEWEST_AT_RISK) & (later >= _GROWTH * rows)) | ((ending == rows) & (later > 0)))

    def _observing(self) -> tuple[Floats, Floats]:
        # Geskus's product of two Kaplan–Meier curves, for censoring and entry, is those at risk over those event-free.
        at_risk, ending = self._followed(self.weights), self._count(self._status != CENSORED)
        counted = np.where(self._thin, np.maximum(_later_peak(at_risk), at_risk + ending), at_risk).clip(1e-300)
        event_free = np.append(1, np.cumprod(1 - ending / counted)[:-1]).clip(1e-100) * max(self.weights.sum(), 1e-100)
        own = np.where(self._status == COMPETING, (event_free / counted.clip(1e-100))[self._place], 0)
        return np.append(at_risk / event_free, 0), own

    def _marks(self) -> Floats:
        return np.append(self.time, self.entry)

    def _remaining(self, ratio: Floats) -> Floats:
        return self._followed(self.weights * ratio)

    def _followed(self, values: Floats) -> Floats:
        """At each time, the sum over the rows that have entered and not left."""
        first = np.searchsorted(self.times, self.entry, "right") * self._late
        return covering(values, first, self._place + 1, len(self.times))


def _later_peak(values: Floats) -> Floats:
    return np.maximum.accumulate(values[::-1])[::-1]
