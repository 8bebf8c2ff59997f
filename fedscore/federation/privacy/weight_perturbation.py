"""Perturbation of the patients' Hessian weights, by secret factors, in a fold's training sums.

Without them, a cross-table of everyone less the same table of a fold's training patients counts a fifth of the cohort,
whose empty cells give single patients away. The loss and the gradient stay exact,
and so does the optimum that a fit reaches.
"""

from dataclasses import replace

from fedscore.arrays import Floats
from fedscore.outcomes.likelihood_terms import Likelihood, LikelihoodTerms


def with_perturbed_weights(at: Likelihood, factors: Floats) -> Likelihood:
    """The likelihood with each patient's weight times their factor."""

    def perturbed_at(eta: Floats, nuisance: Floats) -> LikelihoodTerms:
        likelihood = at(eta, nuisance)
        if not likelihood.weights_reveal_counts:
            return likelihood
        weight = likelihood.weight * factors
        intercept_variance = likelihood.intercept_variance / (
            1 + likelihood.intercept_variance * (weight.sum() - likelihood.weight.sum())
        )
        return replace(likelihood, weight=weight, intercept_variance=intercept_variance)

    return perturbed_at
