"""A time to an event with delayed entry, in a noised table: each group's events and time at risk, by interval."""

from collections.abc import Sequence
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.special import exprel

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.outcomes import Outcome
from fedscore.outcomes.follow_up import COMPETING, EVENT
from fedscore.outcomes.time_intervals import ending_in, entry_times, follow_up_times
from fedscore.scores.performance import Estimate
from fedscore.study.bins import Edges, Rising
from fedscore.validation.private.bootstrap import Bootstrap, Figures, Noised, ratio, share
from fedscore.validation.private.calibration_line import POISSON, Line, fit_line
from fedscore.validation.private.cells.cells import Entries, Histogram, MeasuringCells, Outcomes
from fedscore.validation.private.cells.lifetimes import incidence_curve, trend_over_time
from fedscore.validation.private.pairs import grouped_concordance
from fedscore.validation.private.risk_figures import led_by, risk_figures

_EXPOSURE_SHARE = 0.5
"""Beside the events' share of 1, for the time at risk in all intervals together."""
_BORROWED = 1.0
"""Events' worth, and as many again for each unit of the noise, that hold an interval's hazard to the census's shape."""
_FITTING_STEPS = 8
_MOST_HAZARD = 8.0
"""In one interval, so that noise cannot make a figure overflow."""


class Exposures(MeasuringCells):
    """A row counts once in its group, by its event and its interval, and adds its share of each interval at risk.

    Shares are of the census's cumulative hazard and not of time, so that a long interval does no harm.
    """

    kind: Literal["exposures"] = "exposures"
    edges: Edges
    """The start, and the ends of the intervals. The horizon is among them."""
    causes: int = Field(ge=1, le=2)
    times: Edges
    hazards: Rising
    """The census's cumulative hazard at each of the `times`."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.times) != len(self.hazards):
            raise ValueError("give each time a hazard")
        return self

    @property
    def _intervals(self) -> int:
        return len(self.edges) - 1

    def histograms(self, groups: int) -> list[Histogram]:
        exposure = Histogram(groups, _EXPOSURE_SHARE / self._intervals)
        return [Histogram(groups * (self.causes * self._intervals + 1), 1), *[exposure] * self._intervals]

    def entries(self, rows: Cohort, group: Integers, residual: Floats) -> Entries:
        edges = np.array(self.edges)
        ending = np.vstack([ending_in(rows, edges, status) for status in (EVENT, COMPETING)[: self.causes]])
        cell = np.where(ending.any(axis=0), ending.argmax(axis=0), len(ending))
        marks, entered, left = map(self._passed, (edges, entry_times(rows), follow_up_times(rows)))
        at_risk = np.minimum(left, marks[1:, None]) - np.maximum(entered, marks[:-1, None])
        shares = np.nan_to_num(at_risk / np.diff(marks).clip(1e-12)[:, None]).clip(0, 1)
        return [(group * (len(ending) + 1) + cell, 1.0), *((group, each) for each in shares)]

    def outcomes(self, noised: Sequence[Noised], bootstrap: Bootstrap, outcome: Outcome) -> "HazardTables":
        counts = bootstrap.counts(noised[0])
        counts = counts.reshape(len(counts), -1, self.causes * self._intervals + 1)
        ended = np.zeros((2, *counts.shape[:2], self._intervals))
        ended[: self.causes] = np.split(counts[..., :-1], self.causes, axis=2)
        # The events' own variance covers that of the time at risk, as in any Poisson regression.
        at_risk = [each.sums + bootstrap.errors(noise=np.full(len(each.sums), each.sd**2)) for each in noised[1:]]
        shape = np.diff(self._passed(np.array(self.edges))).clip(1e-12)
        tables = counts.sum(axis=2), ended, np.stack(at_risk, axis=2)
        # The census's shape is leant on, and the table cannot tell how far that is out.
        curve, horizon = outcome.binning.curve, outcome.horizon or 0
        events = np.interp(horizon, curve.edges, np.cumsum([0, *curve.events]))
        doubt = np.exp(bootstrap.errors(noise=max(curve.error**2 - 1 / max(events, 1), 0)))
        return HazardTables(self.edges[1:], horizon, *tables, shape, doubt, noised[0].sd, not outcome.has_causes)

    def _passed(self, time: Floats) -> Floats:
        return np.asarray(np.interp(time, self.times, self.hazards))


class HazardTables(Outcomes):
    """Replicates of each group's events and mean number at risk. Arrays are by replicate, group and interval.

    `doubt` multiplies each replicate's hazards. `is_hazard` is as in `LifeTables`.
    """

    def __init__(
        self,
        ends: Sequence[float],
        horizon: float,
        patients: Floats,
        ended: Floats,
        at_risk: Floats,
        shape: Floats,
        doubt: Floats,
        sd: float,
        is_hazard: bool,
    ) -> None:
        self._ends, self._by_horizon, self._sd = ends, sum(end <= horizon for end in ends), sd
        (self._failed, self._competing), self._at_risk = ended, at_risk
        own, competing = (self._hazards(each, shape) for each in ended)
        own = own * doubt[:, None, None]
        ending = own + competing
        event_free = np.exp(ending - ending.cumsum(axis=2)) * exprel(-ending)
        self._incidence = (event_free * own).cumsum(axis=2)
        gone = (event_free * competing).cumsum(axis=2) - event_free * competing / 2
        self._staying = at_risk * (1 + gone / event_free)
        """Fine and Gray's risk set, in which patients stay after a competing event."""
        self.patients, self._is_hazard = patients, is_hazard
        self.events = self._failed[0, :, : self._by_horizon].sum(axis=1)

    def observed(self, points: Floats) -> Floats:
        return np.asarray(self.patients * self._incidence[..., self._by_horizon - 1])

    def headline(self, points: Floats) -> tuple[str, Floats]:
        outlasting = self._at_risk + self._competing.cumsum(axis=2) - self._competing / 2
        return "c_index", grouped_concordance(self._failed @ outlasting.transpose(0, 2, 1), points)

    def figures(self, points: Floats, predicted: Floats) -> Figures:
        at_horizon = risk_figures(self.patients, self.observed(points), points, predicted, self._sd)
        slope = self._cox(points).slope if self._is_hazard else at_horizon["calibration_slope"]
        return led_by(self.headline(points)[1], slope, at_horizon)

    def mean(self, observed: Floats, patients: Floats) -> Estimate:
        return share(observed, patients)

    def incidence(self, groups: Sequence[int]) -> list[tuple[float, float]]:
        patients = self.patients[0, groups]
        risks = ratio(patients @ self._incidence[0, groups, : self._by_horizon], patients.sum())
        return incidence_curve(self._ends, risks)

    def trend(self, points: Floats) -> Floats | None:
        return trend_over_time(self._cox(points), self._failed[0]) if self._is_hazard else None

    def _cox(self, points: Floats) -> Line:
        """A group's patients of highest risk spend the least time at risk. Ignoring that would flatten the slope."""
        rough = fit_line(POISSON, self._failed[:1], self._staying[:1], points[:1], self._sd)
        slope, means = float(np.nan_to_num(rough.slope[0])) or 1e-6, points.mean(axis=2, keepdims=True)
        ratios = np.exp((slope * (points[0] - means[0])).clip(-5, 5))
        ended = np.nan_to_num(ratio(self._failed[0].sum(axis=1), self.patients[0])).clip(0, 1)[:, None]
        # It is exact where censoring is exponential.
        remaining = np.average(ratios, axis=1, weights=1 / (1 - ended + ended * ratios), keepdims=True)
        return fit_line(POISSON, self._failed, self._staying, means + np.log(remaining) / slope, self._sd)

    def _hazards(self, events: Floats, shape: Floats) -> Floats:
        """Each group's own multiple of a hazard that all share. The multiple is that of its events by the horizon."""
        early = np.arange(len(shape)) < self._by_horizon
        exposure, borrowed = self._at_risk * shape, _BORROWED * (1 + self._sd)
        rate = events.sum(axis=(1, 2)).clip(1e-6) / exposure.sum(axis=(1, 2)).clip(1e-6)
        exposure, shared = exposure * rate[:, None, None], np.ones((len(events), 1, len(shape)))
        multiples = np.ones((*events.shape[:2], 1))
        for _ in range(_FITTING_STEPS):
            expected = (exposure * multiples.clip(0)).sum(axis=1, keepdims=True).clip(0)
            shared = (events.sum(axis=1, keepdims=True).clip(0) + borrowed) / (expected + borrowed)
            expected = (exposure * shared * early).sum(axis=2, keepdims=True)
            multiples = (events * early).sum(axis=2, keepdims=True) / expected.clip(borrowed / 4)
        return np.asarray((multiples * shared * shape * rate[:, None, None]).clip(-1, _MOST_HAZARD))
