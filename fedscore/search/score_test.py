"""The score test: what a term would add to a fitted score, found without fitting it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.compiled import compiled
from fedscore.fitting.design import Design
from fedscore.outcomes.likelihood_terms import LikelihoodTerms

RIDGE = 1.0
"""A light penalty on standardised weights, as from a normal prior with a standard deviation of one."""

_MOMENT_UNITS = np.array([1, 1, 1e2, 1e4])


class Screening(NamedTuple):
    """Sums at the current score. The anchors are an intercept and then the terms of some scores."""

    active_gradient: Floats
    active_hessian: Floats
    gradient: Floats
    """For each candidate, Σ residual × term."""
    curvature: Floats
    """Σ weight × term²."""
    cross: Floats
    """Σ weight × term × anchor."""
    moments: Floats
    """Sums of the first four powers of each candidate that is not a bin."""

    def effective_patients(self, patients: float) -> Floats:
        """How many patients each candidate's variation rests on: (Σ d²)² / Σ d⁴, with d its distance from its mean."""
        first, second, third, fourth = (self.moments * _MOMENT_UNITS / patients).T
        variance = second - first**2
        kurtosis = fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4
        effective: Floats = np.where(variance > 1e-5 * second, patients * variance**2 / np.maximum(kurtosis, 1e-12), 0)
        return effective


def loadings(likelihood: LikelihoodTerms, active_terms: Floats, dtype: type[np.floating]) -> Floats:
    """What a candidate is multiplied by, a row a patient: the residual, the weight, and the weight × each anchor."""
    loaded = np.empty((len(likelihood.weight), len(active_terms) + 2), dtype)
    loaded[:, 0], loaded[:, 1] = likelihood.residual, likelihood.weight
    np.multiply(active_terms.T, likelihood.weight[:, None], out=loaded[:, 2:], casting="same_kind")
    return loaded


def screening(
    likelihood: LikelihoodTerms, active_terms: Floats, products: Floats, squares: Floats, moments: Floats
) -> Screening:
    """A site's sums from each candidate's products with `loadings`, less what the site's own intercept takes up."""
    level = products[:, 1]
    anchored = likelihood.absorbed * np.concatenate([[likelihood.weight.sum()], active_terms @ likelihood.weight])
    curvature, cross = squares - likelihood.absorbed * level**2, products[:, 1:] - level[:, None] * anchored
    return Screening(*likelihood.working_derivatives(active_terms), products[:, 0], curvature, cross, moments)


def screen_terms(
    likelihood: LikelihoodTerms, active_terms: Floats, candidates: Design, columns: Columns, rows: Integers
) -> Screening:
    """One site's sums for any terms: a matrix product for each stretch of rows, in single precision."""
    loaded, weight = loadings(likelihood, active_terms, np.float32), likelihood.weight.astype(np.float32)
    products, powers = np.zeros((len(candidates.centre), loaded.shape[1])), np.zeros((len(candidates.centre), 5))
    for span, block in candidates.blocks(columns, rows, np.float32):
        products += block @ loaded[span]
        _add_powers(block, weight[span], powers)
    return screening(likelihood, active_terms, products, powers[:, 0], powers[:, 1:] / _MOMENT_UNITS)


@compiled
def _add_powers(block: Floats, weight: Floats, powers: Floats) -> None:
    for line in range(block.shape[0]):
        weighted = first = second = third = fourth = np.float32(0)
        for row in range(block.shape[1]):
            value = block[line, row]
            square = value * value
            weighted += weight[row] * square
            first += value
            second += square
            third += square * value
            fourth += square * square
        for power, total in enumerate((weighted, first, second, third, fourth)):
            powers[line, power] += total


class Offers(NamedTuple):
    """For each candidate, the outcome of letting it into a score."""

    worth: Floats
    """The fall in loss, less the charges, once up to two terms that it outdoes have left."""
    weight: Floats


def offers(
    sums: Screening, weights: Floats, support: Sequence[int], refunds: Floats, charges: Floats, ridge: float
) -> Offers:
    """What each candidate offers the score made of the anchors at `support`.

    The sums were taken with these `weights` on the anchors. Each candidate is charged for its place, and each anchor
    that leaves brings a refund.
    """
    chosen = [0, *(index + 1 for index in support)]
    penalty = np.diag([1e-9, *[ridge] * len(support)])
    inverse = np.linalg.inv(sums.active_hessian[np.ix_(chosen, chosen)] + penalty)
    fitted = inverse @ (sums.active_gradient + sums.active_hessian[:, 1:] @ weights)[chosen]
    cross = sums.cross[:, chosen]
    overlap = cross @ inverse
    # The small share of the curvature covers rounding in single precision.
    left = np.maximum(sums.curvature - (overlap * cross).sum(axis=1), 0) + ridge + 1e-5 * np.abs(sums.curvature)
    weight = (sums.gradient + sums.cross[:, 1:] @ weights - cross @ fitted) / left
    worth = weight**2 * left / 2 - charges

    overlap, inverse, lines = overlap[:, 1:], inverse[1:, 1:], np.arange(len(left))
    kept = fitted[1:] - overlap * weight[:, None]
    variance = inverse.diagonal() + overlap**2 / left[:, None]
    refund = np.tile(refunds[list(support)], (len(left), 1))
    saved, best = np.zeros(len(left)), np.zeros(len(left))
    for _ in range(min(2, len(support))):
        saving = refund - kept**2 / (2 * np.maximum(variance, 1e-300))
        gone = saving.argmax(axis=1)
        saved += saving[lines, gone]
        best = np.maximum(best, saved)
        covariance = inverse[gone] + overlap * (overlap[lines, gone] / left)[:, None]
        share = covariance / variance[lines, gone, None]
        kept, variance = kept - share * kept[lines, gone, None], variance - share * covariance
        refund[lines, gone] = -np.inf
    return Offers(worth + best, weight)
