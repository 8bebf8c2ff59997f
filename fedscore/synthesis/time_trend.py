"""Refitting weights together with the baseline hazard's trend, under delayed entry or by cause.

A private refit holds the baseline as it was measured. Where a predictor goes with time, as blood pressure does with
age, that baseline has taken up part of its effect. One more total tells how much, and gives it back.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.bounded import Known
from fedscore.federation.privacy.contributions import Vectors, row_product
from fedscore.outcomes.time_intervals import ending_in
from fedscore.study.bins import Edges, RiskCurve
from fedscore.synthesis.queries import NoisedGradient

_MOST_EXPLAINED = 0.7
"""Of the variance of the events' times, that the terms are taken to explain, however the noise has fallen."""
_LATENESS_VARIANCE = 1 / 3
"""That of a uniform distribution from −1 to 1."""
_TREND_ERROR = 0.25
"""How far the measured baseline's logarithm may be out, between the middle event and the last."""


class NoisedTimeTrend(NoisedGradient):
    """For each of some features of the predictors: its sum over the events, with how early or late each came."""

    name = "noised time trend"

    edges: Edges
    lateness: tuple[float, ...]
    """For each interval between the edges, from −1 to 1."""

    @classmethod
    def beside(cls, gradient: NoisedGradient, curve: RiskCurve, rho: float) -> Self:
        """The query on a gradient's features. An interval's lateness is the rank of its events."""
        events = np.array(curve.events)
        lateness = (2 * events.cumsum() - events) / events.sum() - 1
        return cls(**dict(gradient) | {"rho": rho}, edges=curve.edges, lateness=tuple(lateness.tolist()))

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        late = row_product(np.array(self.lateness), ending_in(rows, np.array(self.edges), self.nuisance.status))
        return Vectors(self.loadings(known.context, rows.columns, self.eta(rows, known)) * late)


@dataclass(frozen=True, eq=False)
class FreeTrend:
    """What changes in a refit's step when the baseline's trend is fitted too."""

    slopes: Floats
    """Of the events' lateness, regressed on the features."""
    slope_noise: Floats
    """Their covariance."""
    hessian: Floats
    """In the features."""
    information: float
    """In the trend, beyond what the features explain."""
    trend_noise: float
    """The variance that noise left in the gradient of the trend, when the baseline was measured."""

    @classmethod
    def of(cls, total: Floats, noise: float, inverse: Floats, hessian: Floats, events: float, curve: RiskCurve) -> Self:
        """From a total of `NoisedTimeTrend` with its variance, and the matrix that turns such a total into a step."""
        slopes, slope_noise, whole = inverse @ total, noise * inverse @ inverse.T, events * _LATENESS_VARIANCE
        explained = max(float(slopes @ hessian @ slopes), 1e-12)
        signal = min(max(explained - float(np.sum(hessian * slope_noise)), 0), _MOST_EXPLAINED * whole)
        trend_noise = (curve.noise * events / sum(curve.events)) ** 2 * len(curve.events) * _LATENESS_VARIANCE
        return cls(slopes * np.sqrt(signal / explained), slope_noise, hessian, whole - signal, trend_noise)

    @property
    def turn(self) -> Floats:
        """The matrix that gives the joint step from the one under a fixed baseline."""
        return np.eye(len(self.slopes)) + np.outer(self.slopes, self.hessian @ self.slopes) / self.information

    @property
    def doubt(self) -> Floats:
        """The covariance that an error in the trend adds to how far the estimate may lie from the start."""
        return _TREND_ERROR**2 * np.outer(self.slopes, self.slopes)

    def noise(self, step: Floats) -> Floats:
        """The covariance that this correction adds to a step under a fixed baseline, by the delta method."""
        change, along = self.slopes @ self.hessian @ step / self.information, self.slopes / self.information
        response = change * np.eye(len(step)) + np.outer(along, self.hessian @ (step + 2 * change * self.slopes))
        return np.asarray(response @ self.slope_noise @ response.T + self.trend_noise * np.outer(along, along))
