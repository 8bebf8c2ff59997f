"""A first guess at the case mix: the mean products of the tracked terms, before any batch has shown them."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.monitoring.shadow.kalman import UNKNOWN_MIX
from fedscore.monitoring.shadow.tracked_terms import TrackedTerms
from fedscore.outcomes import outcome_class
from fedscore.outcomes.row_likelihoods import row_likelihood
from fedscore.outcomes.streams import Stream
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import evaluate
from fedscore.study.bins import BinCounts
from fedscore.study.outcome import Declaration

_MADE_UP = 4000
"""Patients, who are enough for a guess."""
_INDEPENDENT_MIX = 0.15
"""The standard error of products that come from the predictors' histograms, as if they were unrelated."""
_MISSING_SHARE = 0.1
"""A histogram does not count missing values, so this share is assumed."""
_USUAL_CONTRIBUTION = 0.5
"""In standard units: how much a numeric term adds in a standard deviation, where nothing else tells its spread."""


def guessed_case_mix(
    tracked: TrackedTerms, like: Score, coefficients: Floats, declared: Declaration, unit: float
) -> tuple[Floats, float]:
    """The mean products of a constant and the terms, weighted as in the Hessian, and their standard error."""
    if not tracked.predictors.keys() <= tracked.histograms.keys():
        return _from_imputed_values(tracked, coefficients, unit), UNKNOWN_MIX
    generator = np.random.default_rng(0)
    columns = {
        name: _drawn(tracked.histograms[name], bool(each.levels), generator)
        for name, each in tracked.predictors.items()
    }
    values = np.vstack([np.ones(_MADE_UP), evaluate(tracked.terms, tracked.predictors, columns)])
    values = values[:, np.isfinite(values).all(axis=0)]
    family, ones = outcome_class(declared).family, values[0]
    stream = Stream(family, family.bounded(coefficients @ values + like.link.offset), 0 * ones, ones)
    weights = row_likelihood(declared).weights(stream)
    if not len(ones) or not values[1:][~tracked.tests].std(axis=1).all():
        return _from_imputed_values(tracked, coefficients, unit), UNKNOWN_MIX
    return (values * weights) @ values.T / weights.sum(), _INDEPENDENT_MIX


def _drawn(histogram: BinCounts, is_category: bool, generator: np.random.Generator) -> Floats:
    counts, edges = np.maximum(histogram.counts, 1), np.array(histogram.edges)
    cells = generator.choice(len(counts), _MADE_UP, p=counts / counts.sum())
    values = edges[cells] if is_category else generator.uniform(edges[cells], edges[cells + 1])
    return np.where(generator.random(_MADE_UP) < _MISSING_SHARE, np.nan, values)


def _from_imputed_values(tracked: TrackedTerms, coefficients: Floats, unit: float) -> Floats:
    """Each yes or no is true of half of the patients, and each number lies about its imputed value."""
    imputed = evaluate(tracked.terms, tracked.predictors, {name: np.array([np.nan]) for name in tracked.predictors})
    centres = np.append(1, np.where(tracked.tests, 0.5, np.nan_to_num(imputed[:, 0], posinf=0, neginf=0)))
    spreads = _USUAL_CONTRIBUTION * unit / np.where(coefficients[1:], np.abs(coefficients[1:]), unit)
    return np.asarray(np.outer(centres, centres) + np.diag(np.append(0, np.where(tracked.tests, 0.5, spreads)) ** 2))
