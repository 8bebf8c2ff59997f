"""The score test: what a term would add to a fitted score, found without fitting it."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.compiled import compiled
from fedscore.fitting.design import Design
from fedscore.outcomes.likelihood_terms import LikelihoodTerms

_CUBE_UNIT, _FOURTH_POWER_UNIT = 1e2, 1e4
"""Sums of higher powers are sent in these units, which keeps them within the bound on any answer's entries."""

_LEAST_RELATIVE_VARIANCE = 1e-5
"""As a share of a term's mean square. Less than this may be only rounding in single precision."""

_MOST_DISPLACED = 2
"""The terms that a candidate may displace. Two, since a product or a count stands in for a pair."""


class Screening(NamedTuple):
    """Sums at the current score. The active terms are an intercept and then the terms of the leading scores."""

    active_gradient: Floats
    active_hessian: Floats
    gradient: Floats
    """For each candidate, Σ residual × term."""
    curvature: Floats
    """Σ weight × term²."""
    cross: Floats
    """Σ weight × term × active term."""
    sum_of_values: Floats
    """Σ term. This and the other powers are empty where the candidates are bins."""
    sum_of_squares: Floats
    sum_of_cubes: Floats
    """In hundreds."""
    sum_of_fourth_powers: Floats
    """In tens of thousands."""

    def followed_by(self, other: "Screening") -> "Screening":
        """These sums, with those of further candidates at the same score."""
        by_candidate = [name for name in self._fields if name not in ("active_gradient", "active_hessian")]
        joined = {name: np.concatenate([getattr(self, name), getattr(other, name)]) for name in by_candidate}
        return self._replace(**joined)

    def effective_patients(self, patients: float) -> Floats:
        """How many patients each candidate's variation rests on: (Σ d²)² / Σ d⁴, with d its distance from its mean."""
        first = self.sum_of_values / patients
        second = self.sum_of_squares / patients
        third = self.sum_of_cubes * _CUBE_UNIT / patients
        fourth = self.sum_of_fourth_powers * _FOURTH_POWER_UNIT / patients
        variance = second - first**2
        central_fourth = fourth - 4 * first * third + 6 * first**2 * second - 3 * first**4
        effective: Floats = np.where(
            variance > _LEAST_RELATIVE_VARIANCE * second, patients * variance**2 / np.maximum(central_fourth, 1e-12), 0
        )
        return effective


def loadings(likelihood: LikelihoodTerms, active_terms: Floats, dtype: type[np.floating]) -> Floats:
    """What a candidate is multiplied by, a row a patient: the residual, the weight, the weight × each active term."""
    loaded = np.empty((len(likelihood.weight), len(active_terms) + 2), dtype)
    loaded[:, 0], loaded[:, 1] = likelihood.residual, likelihood.weight
    np.multiply(active_terms.T, likelihood.weight[:, None], out=loaded[:, 2:], casting="same_kind")
    return loaded


def screening(
    likelihood: LikelihoodTerms, active_terms: Floats, products: Floats, squares: Floats, powers: Floats
) -> Screening:
    """A site's sums from each candidate's products with `loadings`, less what the site's own intercept takes up."""
    weighted_sum = products[:, 1]
    active_sums = np.concatenate([[likelihood.weight.sum()], active_terms @ likelihood.weight])
    active_gradient, active_hessian = likelihood.working_derivatives(active_terms)
    first, second, third, fourth = powers.T
    return Screening(
        active_gradient=active_gradient,
        active_hessian=active_hessian,
        gradient=products[:, 0],
        curvature=squares - likelihood.intercept_variance * weighted_sum**2,
        cross=products[:, 1:] - weighted_sum[:, None] * (likelihood.intercept_variance * active_sums),
        sum_of_values=first,
        sum_of_squares=second,
        sum_of_cubes=third / _CUBE_UNIT,
        sum_of_fourth_powers=fourth / _FOURTH_POWER_UNIT,
    )


def screen_terms(
    likelihood: LikelihoodTerms, active_terms: Floats, candidates: Design, columns: Columns, rows: Integers
) -> Screening:
    """One site's sums for any terms: a matrix product for each stretch of rows, in single precision."""
    loaded = loadings(likelihood, active_terms, np.float32)
    weight = likelihood.weight.astype(np.float32)
    products = np.zeros((len(candidates.centre), loaded.shape[1]))
    powers = np.zeros((len(candidates.centre), 5))
    for span, block in candidates.blocks(columns, rows, np.float32):
        products += block @ loaded[span]
        _add_powers(block, weight[span], powers)
    return screening(likelihood, active_terms, products, powers[:, 0], powers[:, 1:])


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
    """For each candidate: what it would gain on joining a score, and the weight that it would take."""

    worth: Floats
    """The fall in loss, less the charges, once up to two terms that it outdoes have left."""
    weight: Floats


def offers(
    sums: Screening, weights: Floats, support: Sequence[int], refunds: Floats, charges: Floats, ridge: float
) -> Offers:
    """What each candidate offers the score made of the active terms at `support`.

    The sums were taken with these `weights` on the active terms. A candidate's selection penalty counts against it,
    and that of an active term that leaves counts for it.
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
    for _ in range(min(_MOST_DISPLACED, len(support))):
        saving = refund - kept**2 / (2 * np.maximum(variance, 1e-300))
        gone = saving.argmax(axis=1)
        saved += saving[lines, gone]
        best = np.maximum(best, saved)
        covariance = inverse[gone] + overlap * (overlap[lines, gone] / left)[:, None]
        share = covariance / variance[lines, gone, None]
        kept, variance = kept - share * kept[lines, gone, None], variance - share * covariance
        refund[lines, gone] = -np.inf
    return Offers(worth + best, weight)
