"""The bounded queries from which a private study's models are fitted."""

import math

import numpy as np
from pydantic import Field

from fedscore.arrays import Columns, Floats
from fedscore.binning.noised_histogram import nearest_counts
from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.bounded import BoundedQuery, KeptQuery, Known, SummedQuery, Sums
from fedscore.federation.privacy.contributions import Cells, Products, Vectors, lengths
from fedscore.federation.query import Demands, Total
from fedscore.outcomes.residual_sizes import ResidualSizes
from fedscore.outcomes.row_models import Nuisance
from fedscore.synthesis.features import Features

RESIDUAL_SIZES = ResidualSizes(-7, 2.5)
"""In standard units."""
_USUAL_SHARE, _LARGEST_RESIDUAL = 0.8, 2.5
"""Noise in the outer cells would rule a mean square, so sizes count only up to a multiple of the usual ones."""
_SITE_VARIANCE, _SITE_DRIFT = 0.6**2, 0.3**2
"""Prior variances: of a site's intercept about the consortium's, and of its change when the model changes."""
_LONGEST_STEP = 1.5
"""Newton's method for a logistic intercept diverges with much longer ones."""
_WEIGHT_SHARE = 0.5
"""A row's information is scaled to about this, beside up to 1 for its residual, which must be known more exactly."""


class AtAdditiveModel(BoundedQuery[Total]):
    """A query about the residuals of a model. With `own_intercept`, a site adds the noised one that it has kept."""

    model: Features
    """The linear predictor, in standard units."""
    nuisance: Nuisance
    own_intercept: bool

    def eta(self, rows: Cohort, known: Known) -> Floats:
        """Each row's linear predictor at this site."""
        (eta,) = self.model.values(known.context.binning, rows.columns, len(rows))
        return np.asarray(eta + known.kept.get(self.nuisance.kept("model"), 0.0) * self.own_intercept)

    def demands(self) -> Demands:
        return Demands(self.model.all_terms, scores=1)


class NoisedGradient(AtAdditiveModel[Sums], SummedQuery):
    """For each of some features of the predictors: its sum with each patient's residual as the weight."""

    name = "noised gradient"

    features: Features

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        eta = self.eta(rows, known)
        residuals = known.context.outcome.rows.residuals(rows, eta, self.nuisance)
        return Vectors(self.loadings(known.context, rows.columns, eta, residuals))

    def loadings(self, context: StudyContext, columns: Columns, eta: Floats, times: Floats | float = 1.0) -> Floats:
        """The features, shortened so that no outcome could pass the bound. Clipping by outcome would bias a fit."""
        values = self.features.values(context.binning, columns, len(eta))
        values *= times / np.maximum(lengths(values) * context.outcome.rows.reach(eta, self.nuisance), 1)
        return values

    def demands(self) -> Demands:
        return Demands(self.model.all_terms + self.features.all_terms, scores=1)


class NoisedResidualSizes(AtAdditiveModel[Sums], SummedQuery):
    """For a measured outcome: how many patients' residuals are of each size."""

    name = "noised residual sizes"

    def contributions(self, rows: Cohort, known: Known) -> Cells:
        residuals = known.context.outcome.rows.residuals(rows, self.eta(rows, known), self.nuisance)
        return Cells((len(RESIDUAL_SIZES),), RESIDUAL_SIZES.cells(residuals)[None], np.ones(1))


class NoisedProducts(SummedQuery):
    """For each pair of some features of the predictors: the sum of their products. It does not touch the outcome."""

    name = "noised products"

    features: Features
    model: Features | None = None
    nuisance: Nuisance | None = None
    """With a model and these, each patient counts by their information, which makes the total a Hessian."""

    def contributions(self, rows: Cohort, known: Known) -> Products:
        return Products(self.weighted(known.context, rows.columns, len(rows)))

    def weighted(self, context: StudyContext, columns: Columns, rows: int) -> Floats:
        """The features, times the root of each row's weight."""
        values = self.features.values(context.binning, columns, rows)
        if self.model is None or self.nuisance is None:
            return values
        (eta,) = self.model.values(context.binning, columns, rows)
        return np.asarray(values * np.sqrt(context.outcome.rows.information(eta, self.nuisance)))

    def demands(self) -> Demands:
        return Demands(self.features.all_terms + (self.model.all_terms if self.model else ()), scores=1)


class OwnIntercept(AtAdditiveModel[Sums], KeptQuery):
    """Nothing is sent. The site moves its own intercept toward its patients' outcomes, with noise, and keeps it."""

    name = "own intercept"

    information: float = Field(gt=0)
    """A typical row's."""
    dispersion: float = Field(1.0, gt=0)

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        model, eta = known.context.outcome.rows, self.eta(rows, known)
        residuals, weights = model.residuals(rows, eta, self.nuisance), model.information(eta, self.nuisance)
        return Vectors(np.array([residuals, weights]) * self._scales[:, None])

    def keep(self, total: Floats, known: Known) -> dict[str, float]:
        """One step of a Kalman filter."""
        residual, weight = total / self._scales
        weight, noise = max(weight, 0), 1 / (2 * self.rho * self._scales[0] ** 2) if self.rho else 0
        before, variance, named = 0.0, _SITE_VARIANCE, self.nuisance.kept
        if self.own_intercept:
            before, variance = (
                known.kept.get(named("model"), 0.0),
                known.kept.get(named("variance"), variance) + _SITE_DRIFT,
            )
        gain = variance * weight / (variance * weight**2 + self.dispersion * weight + noise + 1e-9)
        found = {
            "model": before + np.clip(gain * residual, -_LONGEST_STEP, _LONGEST_STEP),
            "variance": variance * (1 - gain * weight),
        }
        return {named(name): value for name, value in found.items()}

    @property
    def _scales(self) -> Floats:
        return np.divide([1 / self.nuisance.limit, _WEIGHT_SHARE / self.information], math.hypot(1, _WEIGHT_SHARE))


def residual_spread(counts: Floats, limit: float) -> tuple[float, float]:
    """From a total of `NoisedResidualSizes`: the residuals' variance, and the share of them within the limit."""
    patients = max(counts.sum(), 1)
    shares = nearest_counts(counts, patients) / patients
    within = float(np.interp(limit, RESIDUAL_SIZES.edges, shares.cumsum()[:-1]))
    return RESIDUAL_SIZES.mean_square(shares, _USUAL_SHARE, _LARGEST_RESIDUAL), max(within, 1 - _USUAL_SHARE)
