"""Outcomes a row at a time, as a private study needs them: a bounded residual that rests on no other patient.

Each residual has a mean of 0 under the true model, also once it is bounded, so that bounding costs no calibration.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from scipy.special import expit, logit, ndtri

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.outcomes.follow_up import CENSORED, COMPETING, EVENT
from fedscore.outcomes.time_intervals import exposure, follow_up_times
from fedscore.records import Record
from fedscore.study.bins import LifeCurves

_LEVEL_STEPS, _LONGEST_LEVEL_STEP = 25, 1.5
"""Newton's method for a baseline, whose steps are held as for any logistic intercept."""
_LEVEL_SAMPLE = 512
"""Quantiles of the linear predictor that stand for all of it."""
_CLIPS = (1.3, 4.0)
"""A measurement's residual is clipped at so many standard deviations: few if the noise is large, and else many."""
STOPS = (1.0, 3.0)
"""Likewise, the expected events at which a patient's follow-up stops counting."""
_LARGEST_LOG_HAZARD = 50.0
_LEAST_UNCENSORED = 0.02
"""The least chance of being uncensored that a weight is made from."""


class Nuisance(Record):
    """What turns a linear predictor into an outcome's distribution, and how far a residual may reach."""

    levels: tuple[float, ...]
    """Added to the linear predictor: an intercept, one for each grade, or a log cumulative hazard for each time."""
    limit: float = 1.0
    window: float = 0.0
    """With delayed entry, the log of the baseline hazard that a patient is usually followed through."""
    status: int = EVENT
    """With cause-specific hazards, the code of the event that is modelled."""

    def kept(self, name: str) -> str:
        """The name under which a site keeps one of its own figures for the event that is modelled."""
        return name if self.status == EVENT else f"competing {name}"


class RowModel(ABC):
    """The distribution of one row's outcome, given its linear predictor in standard units."""

    has_dispersion = False
    """Whether the residuals' spread has to be measured, since the mean does not give it."""
    least_leniency = 0.0
    """For a fit that must be calibrated. It is above 0 only where a tight bound biases the fit."""

    def level_residuals(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        """Residuals that add up to 0 when a score's risks are right on average."""
        return self.residuals(rows, eta, nuisance)

    def level_information(self, eta: Floats, nuisance: Nuisance, patients: int) -> tuple[float, float]:
        """For so many patients like these: how fast that sum falls with the level, and the level's own precision."""
        information = patients * float(self.information(eta, nuisance).mean())
        return information, information

    @abstractmethod
    def nuisance(self, eta: Floats, leniency: float = 1.0, dispersion: float = 1.0) -> Nuisance:
        """Under which patients with these linear predictors have the census's outcomes.

        A `leniency` of 0 bounds residuals tightly, which needs less noise; one of 1 keeps nearly all information.
        """

    @abstractmethod
    def residuals(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        """Minus the slope of each row's loss in its linear predictor, bounded by `reach`."""

    @abstractmethod
    def reach(self, eta: Floats, nuisance: Nuisance) -> Floats:
        """The largest size that each row's residual could have, whatever its outcome."""

    @abstractmethod
    def information(self, eta: Floats, nuisance: Nuisance) -> Floats:
        """The expected curvature of each row's loss."""

    @abstractmethod
    def draw(
        self, eta: Floats, nuisance: Nuisance, uniforms: Floats, dispersion: float
    ) -> tuple[Floats, Floats | None]:
        """Outcomes and times, as a cohort holds them, from three lines of uniform numbers between 0 and 1."""


class GradedRows(RowModel):
    """Proportional odds, of which a yes/no outcome is the case of two grades."""

    def __init__(self, counts: tuple[int, ...]) -> None:
        self._reaching = np.cumsum(counts[::-1])[::-1][1:] / sum(counts)

    def nuisance(self, eta: Floats, leniency: float = 1.0, dispersion: float = 1.0) -> Nuisance:
        start = np.log(self._reaching / (1 - self._reaching))
        return Nuisance(levels=_levels(eta, self._reaching, start, lambda x: (risk := expit(x), risk - risk**2)))

    def residuals(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        if len(nuisance.levels) == 1:
            return np.asarray(rows.outcome - expit(eta + nuisance.levels[0]))
        levels, grade = np.array([np.inf, *nuisance.levels, -np.inf]), rows.outcome.astype(int)
        return np.asarray(1 - expit(eta + levels[grade]) - expit(eta + levels[grade + 1]))

    def reach(self, eta: Floats, nuisance: Nuisance) -> Floats:
        return np.asarray(np.maximum(expit(eta + nuisance.levels[0]), expit(-eta - nuisance.levels[-1])))

    def information(self, eta: Floats, nuisance: Nuisance) -> Floats:
        reaching = expit(np.add.outer([np.inf, *nuisance.levels, -np.inf], eta))
        return np.asarray(sum(-np.diff(reaching, axis=0) * (1 - reaching[:-1] - reaching[1:]) ** 2))

    def draw(self, eta: Floats, nuisance: Nuisance, uniforms: Floats, dispersion: float) -> tuple[Floats, None]:
        # Grades go by the rank of a latent value, so that each has its share of the patients, and at least one.
        ranks = np.argsort(np.argsort(-eta - logit(uniforms[0])))
        spare = len(eta) - len(self._reaching) - 1
        reaching = np.round(self._reaching * spare) + np.arange(len(self._reaching), 0, -1)
        return np.sum(ranks < reaching[:, None], axis=0, dtype=float), None


class MeasuredRows(RowModel):
    """Least squares, with residuals clipped as by Huber (Ann Math Stat 1964). That can shift a skewed mean."""

    has_dispersion = True
    least_leniency = 0.7

    def __init__(self, standardised: Callable[[Floats], Floats], in_own_units: Callable[[Floats], Floats]) -> None:
        self._standardised, self._in_own_units = standardised, in_own_units

    def nuisance(self, eta: Floats, leniency: float = 1.0, dispersion: float = 1.0) -> Nuisance:
        return Nuisance(levels=(-eta.mean(),), limit=np.interp(leniency, (0, 1), _CLIPS) * math.sqrt(dispersion))

    def residuals(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        errors = self._standardised(rows.outcome) - eta - nuisance.levels[0]
        return np.asarray(errors.clip(-nuisance.limit, nuisance.limit))

    def reach(self, eta: Floats, nuisance: Nuisance) -> Floats:
        return np.full(len(eta), nuisance.limit)

    def information(self, eta: Floats, nuisance: Nuisance) -> Floats:
        return np.ones(len(eta))

    def draw(self, eta: Floats, nuisance: Nuisance, uniforms: Floats, dispersion: float) -> tuple[Floats, None]:
        return self._in_own_units(eta + nuisance.levels[0] + math.sqrt(dispersion) * ndtri(uniforms[0])), None


class TimedRows(RowModel):
    """Proportional hazards, constant within the life table's intervals; Fine and Gray's with competing events.

    The residual is the martingale residual, stopped once a patient's expected events reach the limit. A stopped
    martingale still has a mean of 0.
    """

    def __init__(self, curves: LifeCurves, horizon: float) -> None:
        self._horizon, self._until_horizon = horizon, 1 + int(np.searchsorted(curves.ends, horizon))
        self._times, self._incidence = np.array([0, *curves.ends]), np.array(curves.incidence)
        self._competing, self._noise = np.array([0, *curves.competing]), curves.noise
        self._uncensored = np.array([1, *curves.uncensored]).clip(_LEAST_UNCENSORED)
        self._midway = (self._uncensored[:-1] + self._uncensored[1:]) / 2

    def nuisance(self, eta: Floats, leniency: float = 1.0, dispersion: float = 1.0) -> Nuisance:
        return Nuisance(levels=hazard_levels(eta, self._incidence), limit=np.interp(leniency, (0, 1), STOPS))

    def residuals(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        time, hazards = follow_up_times(rows), np.append(0, np.exp(nuisance.levels))
        expected = bounded_hazard(eta) * exposure(time, rows.outcome, self._times, hazards, self._uncensored)
        seen = (rows.outcome == EVENT) & (time <= self._times[-1]) & (expected <= nuisance.limit)
        return np.asarray(seen - np.minimum(expected, nuisance.limit))

    def level_residuals(self, rows: Cohort, eta: Floats, nuisance: Nuisance) -> Floats:
        # Observed events would lean toward the sites that follow their patients longest. The life table does not.
        observed = self._by_horizon(-np.log1p(-self._incidence))
        return np.asarray(np.exp(-bounded_hazard(eta) * self._by_horizon(np.exp(nuisance.levels))) - np.exp(-observed))

    def level_information(self, eta: Floats, nuisance: Nuisance, patients: int) -> tuple[float, float]:
        hazards = bounded_hazard(eta) * self._by_horizon(np.exp(nuisance.levels))
        early = Nuisance(levels=nuisance.levels[: self._until_horizon], limit=_LARGEST_LOG_HAZARD)
        events = patients * float(self.information(eta, early).mean())
        variance = events + self._until_horizon * self._noise**2
        return patients * float(np.mean(hazards * np.exp(-hazards))), events**2 / variance

    def _by_horizon(self, hazards: Floats) -> float:
        return float(np.interp(self._horizon, self._times, np.append(0, hazards)))

    def reach(self, eta: Floats, nuisance: Nuisance) -> Floats:
        return np.asarray(bounded_hazard(eta + nuisance.levels[-1]).clip(1, nuisance.limit))

    def information(self, eta: Floats, nuisance: Nuisance) -> Floats:
        event_free = np.exp(-np.minimum(bounded_hazard(np.add.outer(nuisance.levels, eta)), nuisance.limit))
        return np.asarray(sum(map(np.multiply, self._midway, -np.diff(event_free, axis=0, prepend=1))))

    def draw(self, eta: Floats, nuisance: Nuisance, uniforms: Floats, dispersion: float) -> tuple[Floats, Floats]:
        times, hazards = self._times, np.append(0, np.exp(nuisance.levels))
        event = np.interp(-np.log(uniforms[0]) * bounded_hazard(-eta), hazards, times, right=np.inf)
        competing = np.interp(uniforms[1] * (1 - self._incidence[-1]), self._competing, times, right=np.inf)
        censored = np.interp(-uniforms[2], -self._uncensored, times)
        ending = np.where(np.isfinite(event), event, competing)
        status = np.where(censored < ending, CENSORED, np.where(np.isfinite(event), EVENT, COMPETING))
        return status.astype(float), np.minimum(censored, ending)


def hazard_levels(eta: Floats, incidence: Floats) -> tuple[float, ...]:
    """The log cumulative hazards of a baseline under which patients with these linear predictors have these risks."""

    def risks(log_hazard: Floats) -> tuple[Floats, Floats]:
        hazard = bounded_hazard(log_hazard)
        return -np.expm1(-hazard), hazard * np.exp(-hazard)

    return _levels(eta, incidence, np.log(-np.log1p(-incidence)), risks)


def bounded_hazard(logarithm: Floats) -> Floats:
    """The exponential, which does not overflow."""
    return np.asarray(np.exp(np.minimum(logarithm, _LARGEST_LOG_HAZARD)))


def _levels(
    eta: Floats, shares: Floats, start: Floats, risks: Callable[[Floats], tuple[Floats, Floats]]
) -> tuple[float, ...]:
    """For each share, the level at which it is the mean risk. `risks` gives risks with their slopes."""
    sample = np.sort(eta)[((np.arange(_LEVEL_SAMPLE) + 0.5) * len(eta) / _LEVEL_SAMPLE).astype(int)]
    levels = start - sample.mean()
    for _ in range(_LEVEL_STEPS):
        risk, slope = (each.mean(axis=1) for each in risks(np.add.outer(levels, sample)))
        step = ((shares - risk) / np.maximum(slope, 1e-12)).clip(-_LONGEST_LEVEL_STEP, _LONGEST_LEVEL_STEP)
        levels = levels + step
        if np.abs(step).max() < 1e-6:
            break
    return tuple(levels.tolist())
