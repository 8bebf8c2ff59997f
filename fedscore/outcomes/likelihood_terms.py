"""The terms of one site's likelihood: its loss, and the residuals and weights that give its gradient and Hessian."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort

SITE_PRECISION = 1.0
"""Shrinks a site's intercept toward the consortium's: a normal prior with a standard deviation of one."""

_BLOCK_ROWS = 4096
"""The Hessian is summed this many patients at a time, which keeps their columns in the processor's cache."""


@dataclass(frozen=True, eq=False)
class LikelihoodTerms:
    """The loss, with the site's own intercept solved for, and each patient's part in its derivatives."""

    loss: float
    residual: Floats
    """Minus the slope of the loss in each patient's linear predictor."""
    weight: Floats
    """Its curvature there."""
    intercept_variance: float
    """One over the curvature in the site's own intercept; 0 where it has none."""

    def derivatives(self, columns: Floats) -> tuple[Floats, Floats]:
        """Minus the gradient, and the Hessian, in the nuisance parameters and then a weight for each column."""
        return self.working_derivatives(columns)

    def scores(self, columns: Floats) -> Floats:
        """Each patient's part in the gradient of `derivatives`, a line a parameter, for a sandwich variance."""
        design = np.vstack([np.ones(len(self.residual)), columns])
        return np.asarray((design - self.intercept_variance * (design @ self.weight)[:, None]) * self.residual)

    def working_derivatives(self, columns: Floats) -> tuple[Floats, Floats]:
        """The same for an intercept and the columns, from the working weights: exact for a generalised linear model."""
        gradient = np.concatenate([[self.residual.sum()], columns @ self.residual])
        hessian = np.zeros((len(gradient), len(gradient)))
        for start in range(0, len(self.weight), _BLOCK_ROWS):
            span = slice(start, start + _BLOCK_ROWS)
            scaled = np.empty((len(gradient), len(self.weight[span])))
            np.multiply(columns[:, span], np.sqrt(self.weight[span], out=scaled[0]), out=scaled[1:])
            hessian += scaled @ scaled.T
        if self.intercept_variance:
            hessian -= hessian[0, :, None] * (self.intercept_variance * hessian[0])
        return gradient, hessian


Likelihood: TypeAlias = Callable[[Floats, Floats], LikelihoodTerms]
"""Some rows' likelihood, given their linear predictor and the nuisance parameters."""


def score_products(scores: Floats, cohort: Cohort, rows: Integers) -> Floats:
    """Σ score × scoreᵀ over patients: the middle of a sandwich variance. The rows of one patient count together."""
    if cohort.patient is not None:
        numbers = np.unique(cohort.patient[rows], return_inverse=True)[1]
        scores = np.array([np.bincount(numbers, line) for line in scores], float).reshape(len(scores), -1)
    return scores @ scores.T
