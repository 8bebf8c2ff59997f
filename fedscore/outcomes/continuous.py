"""A measured outcome, by least squares."""

import math
from functools import cached_property

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums, nested, subsums
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.outcomes.families import NORMAL
from fedscore.outcomes.likelihood_terms import Likelihood
from fedscore.outcomes.means import Means, mean_sums, root
from fedscore.outcomes.outcome import Outcome, Predicted
from fedscore.outcomes.prediction_scales import Measurements
from fedscore.outcomes.row_models import MeasuredRows
from fedscore.outcomes.sample_size import SampleSize, for_measurement
from fedscore.scores.links import Identity, Link
from fedscore.scores.performance import Estimate, Performance
from fedscore.study.bins import Binning
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline

_LEAST_VARIANCE = 1e-8
"""Keeps a perfect fit's figures finite."""

_SQUARE_UNIT = 100.0
"""Divides squares, to keep the sums of their own squares within what a message can hold."""


class Continuous(Outcome):
    """The loss is half the squared error of the standardised outcome, and the one nuisance parameter the intercept."""

    link_type = Identity
    family = NORMAL
    longest_step = math.inf

    def __init__(self, declared: Declaration, binning: Binning) -> None:
        super().__init__(declared, binning)
        if not binning.outcome.scale:
            raise InputError(f"every patient has the same {declared.column!r}, so nothing can be predicted")
        self.centre, self.unit = binning.outcome.centre, binning.outcome.scale
        self.start = np.zeros(1)
        self.scale = Measurements(self.centre, self.unit)

    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        observed, weights = self._standard(cohort, rows), self.fitting_weights(cohort, rows)
        zeros, own = np.zeros(len(rows)), baseline == "site"
        # The intercept is set against what the terms leave unexplained.
        return lambda eta, nuisance: NORMAL.terms(
            zeros + nuisance[0], observed - eta, own_intercept=own, weights=weights
        )

    def link(self, nuisance: Floats) -> Identity:
        return Identity(unit=self.declared.unit, range=self.binning.outcome.range)

    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> NamedSums:
        weights = self.weights(cohort, rows)
        return {"patients": weights.sum(), "residuals": weights @ (self._standard(cohort, rows) - eta)}

    def fit_intercept(self, sums: NamedSums) -> tuple[float, Identity]:
        return sums["residuals"] / max(sums["patients"], 1e-9), self.link(self.start)

    @cached_property
    def rows(self) -> MeasuredRows:
        return MeasuredRows(self.centre, self.unit)

    def _null_residuals(self, shares: Floats) -> Floats:
        return np.ones(1)

    def dispersion(self, loss: float, patients: float) -> float:
        return max(2 * loss * self.design_effect / max(patients, 1), _LEAST_VARIANCE)

    def gain(self, null_loss: float, loss: float, patients: float) -> float:
        # In proportion to the variance explained, so that a share of the gain is a share of R².
        return (null_loss - loss) / self.dispersion(null_loss, patients)

    def mean_loss(self, loss: float, patients: float) -> float:
        return self.unit**2 * 2 * super().mean_loss(max(loss, 0), patients)

    def sample_size(self, parameters: int, deviance: float, risk: float | None) -> SampleSize | None:
        # The gain is already in proportion to the variance explained.
        return for_measurement(parameters, deviance)

    def can_validate(self, link: Link) -> bool:
        return self.is_predicted_by(link)

    @classmethod
    def with_events(cls, binning: Binning) -> Binning:
        return binning

    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        observed, weights = self._standard(cohort, predicted.rows), self.weights(cohort, predicted.rows)
        error = observed - (predicted.value - self.centre) / self.unit
        centred = (each - weights @ each / max(weights.sum(), 1e-300) for each in (error, observed))
        return (
            nested("errors", mean_sums([np.abs(error), error], weights))
            | nested("pooled", mean_sums(_squares(error, observed), weights))
            | nested("within_site", mean_sums(_squares(*centred), weights))
        )

    def performance(self, sums: NamedSums) -> Performance:
        errors, pooled, within = (Means(subsums(name, sums)) for name in ("errors", "pooled", "within_site"))
        sizes = {"mae": errors.estimate(0, self.unit), "mean_error": errors.estimate(1, self.unit)}
        return Performance(within_site=_fit(within, self.unit), pooled=_fit(pooled, self.unit) | sizes)

    def _standard(self, cohort: Cohort, rows: Integers) -> Floats:
        return (cohort.outcome[rows] - self.centre) / self.unit


def _squares(error: Floats, observed: Floats) -> list[Floats]:
    return [error**2 / _SQUARE_UNIT, observed**2 / _SQUARE_UNIT, observed]


def _fit(means: Means, unit: float) -> dict[str, Estimate]:
    """The RMSE and R², from the means of `_squares`."""
    error, square, mean = means.values * [_SQUARE_UNIT, _SQUARE_UNIT, 1]
    r2, variance = Estimate(), square - mean**2
    if variance > 1e-9:
        ratio = error / variance
        r2 = means.around(1 - ratio, np.array([-_SQUARE_UNIT, ratio * _SQUARE_UNIT, -2 * ratio * mean]) / variance)
    return {"rmse": root(means.estimate(0, _SQUARE_UNIT), unit), "r2": r2}
