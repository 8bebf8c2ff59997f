"""A time to an event in a noised table: a life table for each group, from which the weights for censoring come too."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Literal

import numpy as np
from pydantic import Field
from scipy.special import softmax

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.outcomes import Outcome
from fedscore.outcomes.follow_up import CENSORED, COMPETING, EVENT
from fedscore.outcomes.time_intervals import exit_intervals, follow_up_times
from fedscore.scores.performance import Estimate
from fedscore.study.bins import Rising
from fedscore.validation.private.bootstrap import Bootstrap, Figures, Noised, ratio, share, shrunk_mean
from fedscore.validation.private.calibration_line import POISSON, Line, fit_line
from fedscore.validation.private.cells.cells import Entries, Histogram, MeasuringCells, Outcomes
from fedscore.validation.private.pairs import grouped_concordance
from fedscore.validation.private.risk_figures import led_by, risk_figures

_TIMING_SHARE = 0.12
"""Buys the mean time of each status within each interval. Follow-up that ends on a set day is far from uniform."""
_TIMING_PRIOR = 0.4
"""How far that mean is expected to lie from the middle, in half-lengths of the interval."""
_BORROWED = 3.0
"""Patients' worth, and as many again for each unit of the noise, of everyone's rates that a group's start from."""
_MOST_LEAVING, _MOST_HAZARD = 0.98, 4.0
"""No larger share leaves in one interval, so that noise cannot make a weight infinite."""


class Lifetimes(MeasuringCells):
    """A row counts in its group, by its status and the interval in which its follow-up ends, or as outlasting all."""

    kind: Literal["lifetimes"] = "lifetimes"
    ends: Annotated[Rising, Field(min_length=1, max_length=64)]
    """Of the intervals. The horizon is among them."""
    statuses: int = Field(ge=2, le=3)

    @property
    def _exits(self) -> int:
        return self.statuses * len(self.ends)

    def histograms(self, groups: int) -> list[Histogram]:
        return [Histogram(groups * (self._exits + 1), 1), Histogram(self._exits, _TIMING_SHARE)]

    def entries(self, rows: Cohort, group: Integers, residual: Floats) -> Entries:
        ends, status = np.array(self.ends), rows.outcome.clip(0, self.statuses - 1).astype(np.intp)
        time = follow_up_times(rows)
        passed = exit_intervals(time, rows.outcome, ends)
        outlasts, interval = passed == len(ends), passed.clip(max=len(ends) - 1)
        cell, lengths = np.where(outlasts, self._exits, status * len(ends) + interval), np.diff(ends, prepend=0)
        timing = np.nan_to_num(1 - 2 * (ends[interval] - time) / lengths[interval]).clip(-1, 1)
        return [(group * (self._exits + 1) + cell, 1.0), (cell, timing * ~outlasts)]

    def outcomes(self, noised: Sequence[Noised], bootstrap: Bootstrap, outcome: Outcome) -> "LifeTables":
        counts = bootstrap.counts(noised[0])
        counts = counts.reshape(len(counts), -1, self._exits + 1)
        exits = np.zeros((3, *counts.shape[:2], len(self.ends)))
        exits[: self.statuses] = np.split(counts[..., :-1], self.statuses, axis=2)
        timing = shrunk_mean(noised[1], counts[0, :, :-1].sum(axis=0), _TIMING_PRIOR, bootstrap)
        censoring, events = np.split(timing[:, None], self.statuses, axis=2)[:2]
        earlier = (0.5 + (events - censoring) / 2).clip(0, 1)
        return LifeTables(
            self.ends, outcome.horizon or 0, counts.sum(axis=2), exits, earlier, noised[0].sd, not outcome.has_causes
        )


class LifeTables(Outcomes):
    """Replicates of each group's life table. Arrays are by replicate, group and interval.

    `earlier` is the chance that a censoring comes before an event of the same interval. Follow-up beyond the last
    interval, where few pairs are left to compare, does not count. Unless the linear predictor `is_hazard`, a log
    hazard ratio, its slope is that of the risks at the horizon, and hazards are not tested.
    """

    def __init__(
        self,
        ends: Sequence[float],
        horizon: float,
        patients: Floats,
        exits: Floats,
        earlier: Floats,
        sd: float,
        is_hazard: bool,
    ) -> None:
        self._ends, self._by_horizon = ends, sum(end <= horizon for end in ends)
        self._censored, self._failed, self._competing = exits[CENSORED], exits[EVENT], exits[COMPETING]
        self._earlier, self._sd, self._borrowed = earlier, sd, _BORROWED * (1 + sd)
        self._is_hazard = is_hazard
        leaving = exits.sum(axis=0)
        self._entering = patients[..., None] - leaving.cumsum(axis=2) + leaving

        ended = self._failed + self._competing
        hazard = -np.log1p(-self._rate(ended, self._entering - self._censored * earlier))
        # Nearly the mean of a truncated exponential, from the interval's middle.
        lateness, sizes = -hazard / np.sqrt(144 + 4 * hazard**2), self._failed.clip(0) + 1e-9
        self._lateness = lateness - np.average(lateness, axis=1, weights=sizes, keepdims=True)
        """How much later in an interval a group's events come than everyone's, as a share of it."""
        own = (earlier + self._lateness).clip(0, 1)
        lost = self._rate(self._censored, self._entering - ended * (1 - own))
        self._uncensored = np.cumprod(1 - lost, axis=2) / (1 - lost) * (1 - lost * own)
        """The chance of being uncensored at the time of a group's average event in an interval."""
        self._weighted = (self._failed / self._uncensored)[..., : self._by_horizon]
        self.patients = patients
        self.events = self._failed[0, :, : self._by_horizon].sum(axis=1)

    def observed(self, points: Floats) -> Floats:
        return np.asarray(self._weighted.sum(axis=2))

    def headline(self, points: Floats) -> tuple[str, Floats]:
        # Whoever had a competing event outlasts every event, as in the exact figure.
        outlasting = self._followed + self._competing.cumsum(axis=2) - self._competing
        early = self._failed * self._lateness
        pairs = self._failed @ (outlasting + early).transpose(0, 2, 1) - early @ self._failed.transpose(0, 2, 1)
        return "c_index", grouped_concordance(pairs, points)

    def figures(self, points: Floats, predicted: Floats) -> Figures:
        at_horizon = risk_figures(self.patients, self.observed(points), points, predicted, self._sd)
        slope = self._cox(points).slope if self._is_hazard else at_horizon["calibration_slope"]
        return led_by(self.headline(points)[1], slope, {"uno_c": self._uno(points), **at_horizon})

    def mean(self, observed: Floats, patients: Floats) -> Estimate:
        return share(observed, patients)

    def incidence(self, groups: Sequence[int]) -> list[tuple[float, float]]:
        risks = ratio(self._weighted[0, groups].sum(axis=0).cumsum(), self.patients[0, groups].sum())
        return incidence_curve(self._ends, risks)

    def trend(self, points: Floats) -> Floats | None:
        return trend_over_time(self._cox(points), self._failed[0]) if self._is_hazard else None

    @cached_property
    def _followed(self) -> Floats:
        """Who has been neither censored nor had the event, by the time of an interval's average event."""
        return np.asarray(self._entering - self._censored * self._earlier - self._failed / 2)

    def _uno(self, points: Floats) -> Floats:
        """The pairs of `headline` up to the horizon, with each patient weighted for censoring."""
        competing, early = self._competing / self._uncensored, self._failed * self._lateness / self._uncensored
        outlasting = self._followed / self._uncensored + competing.cumsum(axis=2) - competing
        outlasting, early = outlasting[..., : self._by_horizon], early[..., : self._by_horizon]
        pairs = self._weighted @ (outlasting + early).transpose(0, 2, 1) - early @ self._weighted.transpose(0, 2, 1)
        return grouped_concordance(pairs, points)

    def _cox(self, points: Floats) -> Line:
        """Breslow's fit. After a competing event a patient stays at risk, weighted for censoring (Fine and Gray)."""
        weighted = self._competing / self._uncensored
        staying = (weighted.cumsum(axis=2) - weighted) * self._uncensored
        at_risk = self._followed + self._failed * self._lateness + staying
        means = points.mean(axis=2)[:, :, None, None]
        rough = fit_line(POISSON, self._failed[:1], at_risk[:1], means[:1], self._sd)
        return fit_line(POISSON, self._failed, at_risk, means + _remaining(rough, points[0])[..., None], self._sd)

    def _rate(self, part: Floats, whole: Floats) -> Floats:
        """A share in each group and interval, drawn toward that of all groups where the noise is large for it."""
        overall = part.sum(axis=1, keepdims=True) / np.maximum(whole.sum(axis=1, keepdims=True), self._borrowed)
        own = (part + self._borrowed * overall) / (whole.clip(0) + self._borrowed)
        return np.asarray(own.clip(-_MOST_LEAVING, _MOST_LEAVING))


def incidence_curve(ends: Sequence[float], risks: Floats) -> list[tuple[float, float]]:
    """A curve through noised risks. Halfway between their running highest and lowest, it rises and is not lifted."""
    rising = ((np.maximum.accumulate(risks) + np.minimum.accumulate(risks[::-1])[::-1]) / 2).clip(0, 1)
    return [(end, round(risk, 4)) for end, risk in zip(ends, rising.tolist(), strict=False) if risk >= 0]


def trend_over_time(line: Line, failed: Floats) -> Floats:
    """Replicates of the score statistic for a slope that changes with time, given events by group and interval."""
    events = failed.sum(axis=0).clip(0)
    rank = events.cumsum() - events / 2
    middle = ratio(line.information @ rank, line.information.sum(axis=1))
    return np.asarray((line.gradient * (rank - middle[:, None])).sum(axis=1) * np.sign(line.slope[0]))


def _remaining(rough: Line, points: Floats) -> Floats:
    """By group and interval: the linear predictor that has the hazard of those still at risk, less the group's mean.

    A group's patients of highest risk leave it first. Without this, the slope would seem to fade with time.
    """
    slope, apart = float(np.nan_to_num(rough.slope[0])) or 1e-6, points - points.mean(axis=1, keepdims=True)
    ratios, hazards = np.exp((slope * apart).clip(-5, 5))[:, None], rough.fitted[0].clip(max=_MOST_HAZARD)
    hazards *= rough.information[0, :, None] > 0
    staying = softmax(-ratios * (hazards.cumsum(axis=1) - hazards / 2), axis=2)
    return np.asarray(np.log((staying * ratios).sum(axis=2)) / slope)
