"""The bounded queries that the shadow asks of each batch.

A row that would be too long is given less weight, by its predictors alone. Clipping it by its outcome as well would
take more from events than from the rest, and bias the shadow.
"""

import math
from typing import Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.bounded import Known, SummedQuery, Sums
from fedscore.federation.privacy.contributions import Products, Vectors, lengths, row_product
from fedscore.federation.query import Demands
from fedscore.fitting.row_predictions import row_totals
from fedscore.monitoring.batches import BatchQuery
from fedscore.outcomes.row_likelihoods import row_likelihood
from fedscore.scores.score import Score


class AboutShadow(BatchQuery[Sums]):
    """A query about how a batch's outcomes compare with the shadow's predictions."""

    score: Score
    """The shadow, as a regression."""
    nuisance: tuple[float, ...]

    def demands(self) -> Demands:
        return Demands(self.score.all_terms, scores=1)

    def eta(self, rows: Cohort) -> Floats:
        """Each row's linear predictor; NaN, so that it adds nothing, where that cannot be worked out."""
        return self.score.linear_predictor(row_totals(self.score, rows))

    def residuals(self, rows: Cohort, known: Known) -> tuple[Floats, Floats, Floats]:
        """In standard units: each row's residual, its weight, and the largest residual that it could have."""
        likelihood = row_likelihood(known.study.outcome)
        stream = likelihood.stream(self.score, rows, self.eta(rows), np.array(self.nuisance))
        return stream.observed - stream.expected, likelihood.weights(stream), likelihood.reach(stream)


class BatchSummary(AboutShadow, SummedQuery):
    """A batch's patients; and the sizes of its residuals, or its life table, where the outcome needs those."""

    name = "batch summary"

    count_scale: float = Field(gt=0, le=1)
    """What a patient adds to the count. The rest of their bound goes to the rest of the summary."""

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        eta = self.eta(rows)
        summary = row_likelihood(known.study.outcome).summary(self.score, rows, eta, np.array(self.nuisance))
        return Vectors(np.vstack([self.count_scale + 0 * eta, summary * math.sqrt(1 - self.count_scale**2)]))


class _OnFeatures(AboutShadow):
    loadings: tuple[tuple[float, ...], ...]
    """A line for each feature: a constant, and then its share of each of the shadow's terms."""
    longest: PositiveFloat
    """A row counts in full while its features' length, times its largest possible residual, is within this."""

    @model_validator(mode="after")
    def _has_few_features(self) -> Self:
        if not 0 < len(self.loadings) <= len(self.score.terms) + 1:
            raise ValueError("there must be a feature, and no more than the terms and a constant")
        return self

    def weighted(self, rows: Cohort, known: Known) -> tuple[Floats, Floats, Floats]:
        """The rows' features, and their residuals and weights times how much each counts."""
        program = self.score.program(each.term for each in self.score.terms)
        values = np.vstack([np.ones(len(rows)), program.run(rows.columns, np.arange(len(rows)))])
        features = row_product(np.array(self.loadings), values)
        residuals, weights, reach = self.residuals(rows, known)
        counts = np.minimum(1, self.longest / (lengths(features) * reach))
        return features, counts * residuals, counts * weights


class ShadowGradient(_OnFeatures, SummedQuery):
    """The gradient of a batch's log likelihood at the shadow: residuals, summed against the score or its terms."""

    name = "drift evidence"

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        features, residuals, _ = self.weighted(rows, known)
        return Vectors(features * (residuals / self.longest))


class ShadowHessian(_OnFeatures, SummedQuery):
    """The Hessian of a batch's log likelihood at the shadow: weighted products of the score, or of its terms."""

    name = "shadow hessian"

    bound: PositiveFloat

    def contributions(self, rows: Cohort, known: Known) -> Products:
        features, _, weights = self.weighted(rows, known)
        return Products(features * np.sqrt(weights / self.bound))
