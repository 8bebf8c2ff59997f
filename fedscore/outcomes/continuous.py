"""A measured outcome, by least squares."""

import math

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.outcomes.likelihood_terms import SITE_PRECISION, Likelihood, LikelihoodTerms
from fedscore.outcomes.means import mean, root
from fedscore.outcomes.outcome import Outcome, Predicted
from fedscore.scores.links import Identity
from fedscore.scores.performance import Estimate, Performance
from fedscore.study.bins import Binning
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline

_LEAST_VARIANCE = 1e-8
"""Keeps a perfect fit's figures finite."""

_FOURTH = 1e4
"""Divides fourth powers, to keep their sums within what a message can hold."""


class Continuous(Outcome):
    """The loss is half the squared error of the standardised outcome, and the one nuisance parameter the intercept."""

    longest_step = math.inf

    def __init__(self, declared: Declaration, binning: Binning) -> None:
        super().__init__(declared, binning)
        if not binning.outcome.scale:
            raise InputError(f"every patient has the same {declared.column!r}, so nothing can be predicted")
        self.centre, self.unit, self.start = binning.outcome.centre, binning.outcome.scale, np.zeros(1)

    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        observed, weight = self._standard(cohort, rows), np.ones(len(rows))
        absorbed = 1 / (len(rows) + SITE_PRECISION) if baseline == "site" else 0.0

        def at(eta: Floats, nuisance: Floats) -> LikelihoodTerms:
            residual = observed - eta - nuisance[0]
            shift = absorbed * residual.sum()
            residual -= shift
            return LikelihoodTerms(
                float(residual @ residual + SITE_PRECISION * shift**2) / 2, residual, weight, absorbed
            )

        return at

    def link(self, nuisance: Floats) -> Identity:
        return Identity(unit=self.declared.unit, range=self.binning.outcome.range)

    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> Floats:
        return np.array([len(rows), np.sum(self._standard(cohort, rows) - eta)])

    def fit_intercept(self, sums: Floats) -> tuple[float, Identity]:
        return sums[1] / max(sums[0], 1), self.link(self.start)

    def dispersion(self, loss: float, patients: float) -> float:
        return max(2 * loss / max(patients, 1), _LEAST_VARIANCE)

    def gain(self, null_loss: float, loss: float, patients: float) -> float:
        # In proportion to the variance explained, so that a share of the gain is a share of R².
        return (null_loss - loss) / self.dispersion(null_loss, patients)

    def mean_loss(self, loss: float, patients: float) -> float:
        return self.unit**2 * 2 * max(loss, 0) / patients

    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> Floats:
        observed = self._standard(cohort, predicted.rows)
        error, patients = observed - (predicted.value - self.centre) / self.unit, max(len(observed), 1)
        within = _powers(error - error.sum() / patients, observed - observed.sum() / patients)
        return np.concatenate(
            [[len(error), observed.sum(), error.sum(), np.abs(error).sum()], _powers(error, observed), within]
        )

    def performance(self, sums: Floats) -> Performance:
        (patients, observed, bias, absolute), (overall, within) = sums[:4], np.split(sums[4:], 2)
        pooled = self._fit(overall, patients, observed**2 / max(patients, 1))
        for name, total in (("mae", absolute), ("mean_error", bias)):
            pooled[name] = mean(self.unit * total, self.unit**2 * overall[0], patients)
        return Performance(within_site=self._fit(within, patients), pooled=pooled)

    def _fit(self, powers: Floats, patients: float, off_centre: float = 0) -> dict[str, Estimate]:
        """The RMSE, and R² with the delta method's interval for a ratio of two sums that move together."""
        (squares, spread), (fourths, products, spread_fourths) = powers[:2], powers[2:] * _FOURTH
        r2, variation = Estimate(), spread - off_centre
        if variation > 1e-9 and patients > 1:
            ratio = squares / variation
            variance = fourths - 2 * ratio * products + ratio**2 * spread_fourths - (ratio * off_centre) ** 2 / patients
            r2 = Estimate.around(1 - ratio, variance / variation**2)
        return {"rmse": root(mean(squares, fourths, patients), self.unit), "r2": r2}

    def _standard(self, cohort: Cohort, rows: Integers) -> Floats:
        return (cohort.outcome[rows] - self.centre) / self.unit


def _powers(error: Floats, observed: Floats) -> Floats:
    squares, spread = error**2, observed**2
    fourths = np.array([squares @ squares, squares @ spread, spread @ spread]) / _FOURTH
    return np.concatenate([[squares.sum(), spread.sum()], fourths])
