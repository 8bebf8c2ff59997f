"""A measured outcome, by least squares."""

import math
from functools import cached_property

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums, nested, subsums
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.outcomes.families import NORMAL
from fedscore.outcomes.likelihood_terms import Likelihood
from fedscore.outcomes.means import mean, root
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

_FOURTH_POWER_UNIT = 1e4
"""Divides fourth powers, to keep their sums within what a message can hold."""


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
        observed = self._standard(cohort, rows)
        zeros, own = np.zeros(len(rows)), baseline == "site"
        # The intercept is set against what the terms leave unexplained.
        return lambda eta, nuisance: NORMAL.terms(zeros + nuisance[0], observed - eta, own_intercept=own)

    def link(self, nuisance: Floats) -> Identity:
        return Identity(unit=self.declared.unit, range=self.binning.outcome.range)

    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> NamedSums:
        return {"patients": len(rows), "residuals": np.sum(self._standard(cohort, rows) - eta)}

    def fit_intercept(self, sums: NamedSums) -> tuple[float, Identity]:
        return sums["residuals"] / max(sums["patients"], 1), self.link(self.start)

    @cached_property
    def rows(self) -> MeasuredRows:
        return MeasuredRows(self.centre, self.unit)

    def dispersion(self, loss: float, patients: float) -> float:
        return max(2 * loss / max(patients, 1), _LEAST_VARIANCE)

    def gain(self, null_loss: float, loss: float, patients: float) -> float:
        # In proportion to the variance explained, so that a share of the gain is a share of R².
        return (null_loss - loss) / self.dispersion(null_loss, patients)

    def mean_loss(self, loss: float, patients: float) -> float:
        return self.unit**2 * 2 * max(loss, 0) / patients

    def sample_size(self, parameters: int, deviance: float, risk: float | None) -> SampleSize | None:
        # The gain is already in proportion to the variance explained.
        return for_measurement(parameters, deviance)

    def can_validate(self, link: Link) -> bool:
        return self.is_predicted_by(link)

    @classmethod
    def with_events(cls, binning: Binning) -> Binning:
        return binning

    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        observed = self._standard(cohort, predicted.rows)
        error, patients = observed - (predicted.value - self.centre) / self.unit, max(len(observed), 1)
        within = _powers(error - error.sum() / patients, observed - observed.sum() / patients)
        totals = {
            "patients": len(error),
            "observed": observed.sum(),
            "mean_error": error.sum(),
            "mae": np.abs(error).sum(),
        }
        return totals | nested("pooled", _powers(error, observed)) | nested("within_site", within)

    def performance(self, sums: NamedSums) -> Performance:
        patients, overall = sums["patients"], subsums("pooled", sums)
        pooled = self._fit(overall, patients, sums["observed"] ** 2 / max(patients, 1))
        for name in ("mae", "mean_error"):
            pooled[name] = mean(self.unit * sums[name], self.unit**2 * overall["error_squares"], patients)
        return Performance(within_site=self._fit(subsums("within_site", sums), patients), pooled=pooled)

    def _fit(self, powers: NamedSums, patients: float, off_centre: float = 0) -> dict[str, Estimate]:
        """The RMSE, and R² with the delta method's interval for a ratio of two sums that move together."""
        squares, spread = powers["error_squares"], powers["outcome_squares"]
        fourths, products, spread_fourths = (
            powers[name] * _FOURTH_POWER_UNIT for name in ("error_fourths", "products", "outcome_fourths")
        )
        r2, variation = Estimate(), spread - off_centre
        if variation > 1e-9 and patients > 1:
            ratio = squares / variation
            variance = fourths - 2 * ratio * products + ratio**2 * spread_fourths - (ratio * off_centre) ** 2 / patients
            r2 = Estimate.around(1 - ratio, variance / variation**2)
        return {"rmse": root(mean(squares, fourths, patients), self.unit), "r2": r2}

    def _standard(self, cohort: Cohort, rows: Integers) -> Floats:
        return (cohort.outcome[rows] - self.centre) / self.unit


def _powers(error: Floats, observed: Floats) -> NamedSums:
    squares, spread = error**2, observed**2
    return {
        "error_squares": squares.sum(),
        "outcome_squares": spread.sum(),
        "error_fourths": squares @ squares / _FOURTH_POWER_UNIT,
        "products": squares @ spread / _FOURTH_POWER_UNIT,
        "outcome_fourths": spread @ spread / _FOURTH_POWER_UNIT,
    }
