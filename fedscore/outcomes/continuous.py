"""A measured outcome, by least squares on its own scale, or on that of its logarithm or square root."""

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
from fedscore.scores.links.transformed import SCALES
from fedscore.scores.performance import TRANSFORMED, Estimate, Performance
from fedscore.study.bins import BinCounts, Binning
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline
from fedscore.terms.grammar import significant

_LEAST_VARIANCE = 1e-8
"""Keeps a perfect fit's figures finite."""

_SQUARE_UNIT = 100.0
"""Divides squares, to keep the sums of their own squares within what a message can hold."""

_LARGEST_ERROR = 1000.0
"""In the outcome's standard deviations. The exponential of a wild prediction would overflow a sum."""

_WITHIN_BIN = (np.arange(8) + 0.5) / 8
"""The places in a bin that stand for its patients."""


class Continuous(Outcome):
    """The loss is half the squared error of the standardised outcome, and the one nuisance parameter the intercept."""

    link_type = Identity
    family = NORMAL
    longest_step = math.inf

    def __init__(self, declared: Declaration, binning: Binning) -> None:
        super().__init__(declared, binning)
        if not binning.outcome.scale:
            raise InputError(f"every patient has the same {declared.column!r}, so nothing can be predicted")
        ends = binning.outcome.range
        self._link = SCALES[binning.scale](unit=declared.unit, range=ends)
        self.centre, self.unit = binning.outcome.centre, binning.outcome.scale
        self.error_unit = binning.outcome.scale
        if binning.scale:
            if ends and not binning.noised and (ends[0] < 0 or (ends[0] == 0 and binning.scale == "log")):
                raise InputError(
                    f"{declared.column!r} has values that have no place on a {self._link.scale_name} scale"
                )
            self.centre, self.unit = _rough_moments(binning.outcome, self._link)
        self.start = np.zeros(1)
        self.scale = Measurements(self.centre, self.unit, self._link)

    def standardised(self, values: Floats) -> Floats:
        return super().standardised(self._link.on_scale(values))

    def in_own_units(self, standard: Floats) -> Floats:
        return self._link.off_scale(super().in_own_units(standard))

    def eta_of(self, link: Link, linear: Floats) -> Floats:
        # A score is set beside another on the other's scale.
        return super().eta_of(link, linear) if self._is_on_scale(link) else self.standardised(link.predict(linear))

    def predicted(self, link: Link, eta: Floats) -> Floats:
        return super().predicted(link, eta) if self._is_on_scale(link) else self.in_own_units(eta)

    def _is_on_scale(self, link: Link) -> bool:
        return link.scale_name == self._link.scale_name

    def errors(self, observed: Floats, predicted: Floats) -> Floats:
        if not self.binning.scale:
            return observed - predicted
        errors = (self.in_own_units(observed) - self.in_own_units(predicted)) / self.error_unit
        return errors.clip(-_LARGEST_ERROR, _LARGEST_ERROR)

    def figure(self, name: str) -> str:
        return TRANSFORMED * bool(self.binning.scale) + name

    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        observed, weights = self._standard(cohort, rows), self.fitting_weights(cohort, rows)
        zeros, own = np.zeros(len(rows)), baseline == "site"
        # The intercept is set against what the terms leave unexplained.
        return lambda eta, nuisance: NORMAL.terms(
            zeros + nuisance[0], observed - eta, own_intercept=own, weights=weights
        )

    def link(self, nuisance: Floats) -> Identity:
        return self._link

    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> NamedSums:
        weights = self.weights(cohort, rows)
        return {"patients": weights.sum(), "residuals": weights @ (self._standard(cohort, rows) - eta)}

    def fit_intercept(self, sums: NamedSums) -> tuple[float, Identity]:
        return sums["residuals"] / max(sums["patients"], 1e-9), self.link(self.start)

    @cached_property
    def rows(self) -> MeasuredRows:
        return MeasuredRows(self.standardised, self.in_own_units)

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

    @classmethod
    def can_validate(cls, link: Link) -> bool:
        return cls.is_predicted_by(link)

    @classmethod
    def with_events(cls, binning: Binning) -> Binning:
        return binning

    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        observed, weights = self._standard(cohort, predicted.rows), self.weights(cohort, predicted.rows)
        fitted = self.standardised(predicted.value)
        residual, error = observed - fitted, self.errors(observed, fitted)
        own = (cohort.outcome[predicted.rows] - self.binning.outcome.centre) / self.error_unit
        centred = (each - weights @ each / max(weights.sum(), 1e-300) for each in (error, own))
        lines = {
            "errors": [np.abs(error), residual, fitted],
            "pooled": _squares(error, own),
            "within_site": [*_squares(*centred), error],
        }
        if self.binning.scale:
            above = (1 + np.sign(residual.round(9))) / 2
            lines |= {"on_scale": _squares(residual, observed), "median": [np.abs(residual), above]}
        return {
            key: sums for name, each in lines.items() for key, sums in nested(name, mean_sums(each, weights)).items()
        }

    def performance(self, sums: NamedSums) -> Performance:
        errors, pooled, within = (Means(subsums(name, sums)) for name in ("errors", "pooled", "within_site"))
        figures = _fit(pooled, self.error_unit)
        figures |= {"mae": errors.estimate(0, self.error_unit), "mean_error": self._mean_error(errors)}
        if self.binning.scale:
            on_scale, median = (Means(subsums(name, sums)) for name in ("on_scale", "median"))
            transformed = _fit(on_scale, self.unit) | {"mae": median.estimate(0, self.unit)}
            figures["above_prediction"] = median.estimate(1)
            figures |= {self.figure(name): each for name, each in transformed.items()}
        return Performance(within_site=_fit(within, self.error_unit), pooled=figures)

    def _mean_error(self, errors: Means) -> Estimate:
        """The mean outcome less the mean prediction. Both are taken on the fitted scale, and then turned back."""
        ends = (None if end is None else np.array([end, 0]) + errors.values[2] for _, end in errors.estimate(1))
        value, low, high = (None if end is None else float(np.subtract(*self.in_own_units(end))) for end in ends)
        return Estimate(value=value, low=low, high=high)

    def _standard(self, cohort: Cohort, rows: Integers) -> Floats:
        return self.standardised(cohort.outcome[rows])


def _rough_moments(counted: BinCounts, link: Link) -> tuple[float, float]:
    """The outcome's mean and standard deviation on a link's scale, as far as its bins give them."""
    edges, weights = np.array(counted.edges), np.repeat(counted.counts, len(_WITHIN_BIN))
    values = (edges[:-1, None] + np.diff(edges)[:, None] * _WITHIN_BIN).ravel()
    # Whole numbers lie at the start of a bin and not all through it, which the census's own mean shows.
    moved = values + min(counted.centre - np.average(values, weights=weights), 0)
    values = link.on_scale(np.maximum(moved, np.minimum(values, max(edges[0], values[0] / 2))))
    centre = float(np.average(values, weights=weights))
    by_slope = np.subtract(*link.on_scale(counted.centre + np.array([counted.scale, 0])))
    unit = significant(max(math.sqrt(np.average((values - centre) ** 2, weights=weights)), by_slope / 2, 1e-9), 2)
    return round(centre, 2 - math.floor(math.log10(unit))), unit


def _squares(error: Floats, observed: Floats) -> list[Floats]:
    return [error**2 / _SQUARE_UNIT, observed**2 / _SQUARE_UNIT, observed]


def _fit(means: Means, unit: float) -> dict[str, Estimate]:
    """The RMSE and R², from the means of `_squares`.

    Errors that were centred at each site are followed by the errors themselves, whose mean over all sites is put back.
    So only the differences between sites are taken out, and a score that is too high everywhere still pays for it.
    """
    squared_error, square, mean, bias = means.values[0], means.values[1], means.values[2], means.values[3:]
    error, of_error = _SQUARE_UNIT * squared_error + bias @ bias, np.array([_SQUARE_UNIT, 0, 0, *(2 * bias)])
    variance, of_variance = _SQUARE_UNIT * square - mean**2, np.array([0, _SQUARE_UNIT, -2 * mean, *(0 * bias)])
    r2 = Estimate()
    if variance > 1e-9:
        r2 = means.around(1 - error / variance, (error / variance * of_variance - of_error) / variance)
    return {"rmse": root(means.around(error, of_error), unit), "r2": r2}
