"""A time to an event a row at a time, for a private study with delayed entry or cause-specific hazards."""

import numpy as np
import scipy

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.outcomes.follow_up import CENSORED
from fedscore.outcomes.row_models import STOPS, Nuisance, RowModel, bounded_hazard, hazard_levels
from fedscore.outcomes.time_intervals import ending_in, shares_at_risk
from fedscore.study.bins import RiskCurve

_WINDOWS = -np.log((np.arange(8) + 0.5) / 8)
"""Quantiles of an exponential distribution, which stands for how much baseline hazard patients are followed through."""
_WINDOW_BRACKET = 30.0
"""In the logarithm, on each side of the whole baseline hazard."""
_WINDOW_SAMPLE = 256
"""Quantiles of the linear predictor that stand for all of it."""


class DelayedRows(RowModel):
    """Proportional hazards, constant within intervals, for rows that are each at risk over a window of time.

    The residual is the stopped martingale residual, as in `TimedRows`. A patient is no sample of those who were there
    at the start, so the level too is judged by it, and not by a life table.
    """

    def __init__(self, curve: RiskCurve, horizon: float, patients: int) -> None:
        self._curve, self._edges = curve, np.array(curve.edges)
        self._until_horizon = 1 + int(np.searchsorted(curve.edges[1:], horizon))
        self._event_share = sum(curve.events) / patients

    def nuisance(self, eta: Floats, leniency: float = 1.0, dispersion: float = 1.0) -> Nuisance:
        levels = hazard_levels(eta, np.array(self._curve.incidence))
        sample = np.quantile(eta, (np.arange(_WINDOW_SAMPLE) + 0.5) / _WINDOW_SAMPLE)

        def surplus(window: float) -> float:
            return float(_event_chances(sample, levels[-1], window, np.inf).mean()) - self._event_share

        low, high = levels[-1] - _WINDOW_BRACKET, levels[-1] + _WINDOW_BRACKET
        window = (
            high
            if surplus(high) <= 0
            else low
            if surplus(low) >= 0
            else scipy.optimize.brentq(surplus, low, high, xtol=1e-3)
        )
        limit = np.interp(leniency, (0, 1), STOPS)
        return Nuisance(levels=levels, limit=limit, window=window, status=self._curve.status)

    def residuals_by_interval(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        """Each row's residual, split among the intervals for which there are levels."""
        edges = self._edges[: len(nuisance.levels) + 1]
        hazards = np.diff(np.exp(nuisance.levels), prepend=0)[:, None]
        expected = (bounded_hazard(eta) * hazards * shares_at_risk(rows, edges, self._curve.followed)).cumsum(axis=0)
        seen = ending_in(rows, edges, nuisance.status) * (expected[-1] <= nuisance.limit)
        return np.asarray(seen - np.diff(np.minimum(expected, nuisance.limit), axis=0, prepend=0))

    def residuals(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        return np.asarray(sum(self.residuals_by_interval(rows, eta, nuisance)))

    def level_residuals(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        return self.residuals(rows, eta, nuisance.model_copy(update={"levels": nuisance.levels[: self._until_horizon]}))

    def level_information(self, eta: Floats, nuisance: Nuisance, patients: int) -> tuple[float, float]:
        events = self._curve.events
        early = min(
            sum(events[: self._until_horizon]) / sum(events) * float(self.information(eta, nuisance).mean()),
            float(_event_chances(eta, nuisance.levels[: self._until_horizon][-1], np.inf, nuisance.limit).mean()),
        )
        return patients * early, self._curve.error**-2

    def reach(self, eta: Floats, nuisance: Nuisance) -> Floats:
        if self._curve.followed:
            return np.full(len(eta), nuisance.limit)
        return np.asarray(bounded_hazard(eta + nuisance.levels[-1]).clip(1, nuisance.limit))

    def information(self, eta: Floats, nuisance: Nuisance) -> Floats:
        return _event_chances(eta, nuisance.levels[-1], nuisance.window, nuisance.limit)

    def draw(self, eta: Floats, nuisance: Nuisance, uniforms: Floats, dispersion: float) -> tuple[Floats, Floats]:
        # Every window opens at the start. Where it lies in time changes nothing that a search can see.
        hazards, until_event = np.append(0, np.exp(nuisance.levels)), -np.log(uniforms[0]) * bounded_hazard(-eta)
        window = np.minimum(-np.log(uniforms[2]) * np.exp(nuisance.window), hazards[-1])
        status = np.where(until_event < window, nuisance.status, CENSORED)
        return status.astype(float), np.interp(np.minimum(until_event, window), hazards, self._edges)


def _event_chances(eta: Floats, whole: float, window: float, limit: float) -> Floats:
    """The chance that a row's event is seen, given the logs of the whole baseline hazard and of a usual window."""
    ratio, windows = bounded_hazard(eta), np.minimum(_WINDOWS * np.exp(window), np.exp(whole))
    return np.asarray(sum(-np.expm1(-np.minimum(ratio * each, limit)) for each in windows) / len(windows))
