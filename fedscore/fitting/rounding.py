"""Rounding a score's weights and intercept. It is the rounded score that is validated and published."""

import math

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.fitting.design import designs_of
from fedscore.scores.score import Score, Weighted
from fedscore.terms.grammar import FIGURES, significant

_LEVEL_MATTERS = 10
"""How much more an error in the average prediction counts than an equal one in its spread."""

_MOST_MISS = 0.02
"""In standard units: the most that a short intercept may put the average prediction out."""

_NUDGES = (0, -1, 1, -2, 2, -3, 3)
"""Changes to the intercept's last figure that are tried, since the weights may offset a neighbour more exactly."""

_FINER_WITHOUT_TERMS = 100
"""With no terms, the intercept is the whole prediction, so it keeps two figures more."""


def with_weights_rounded(score: Score) -> Score:
    """The score with each weight at three significant figures."""
    return _with_weights(score, [significant(each.weight, FIGURES) for each in score.terms])


def with_mean_kept(context: StudyContext, score: Score, rounded: Score) -> Score:
    """`rounded`, with the intercept moved so that its average prediction is about that of `score`."""
    moves = np.array([new.weight - old.weight for new, old in zip(rounded.terms, score.terms, strict=True)])
    if not moves.any():
        return rounded
    means = designs_of(context).of(tuple(each.term for each in score.terms)).expected
    return rounded.model_copy(update={"intercept": score.intercept - float(moves @ means)})


def with_intercept_rounded(context: StudyContext, score: Score, worth: float, figures: int = FIGURES) -> Score:
    """The score with its intercept rounded at the decimal place at which `worth` has so many significant figures."""
    decimals = _decimals(worth if score.terms else context.outcome.unit / _FINER_WITHOUT_TERMS, figures)
    return score.model_copy(update={"intercept": round(score.intercept, decimals)})


def with_intercept_rounded_and_offset(context: StudyContext, score: Score) -> Score:
    """The score with its intercept at three significant figures, and its weights moved a little to offset that.

    Three figures of −10.9 can be 5% out in the odds. Where the weights cannot make up for it, as beside a predictor
    that is far from 0 for its spread, the intercept keeps more figures.
    """
    if not score.terms:
        return with_intercept_rounded(context, score, context.outcome.unit)
    design = designs_of(context).of(tuple(each.term for each in score.terms))
    means = design.expected
    weights = np.array([each.weight for each in score.terms])
    variances = np.where(design.is_test, np.maximum(means * (1 - means), 1e-3), design.scale**2)
    nudge = 10.0 ** -_decimals(score.intercept, FIGURES)
    options = []
    for intercept in (significant(score.intercept + step * nudge, FIGURES) for step in _NUDGES):
        rounded, miss = _offsetting_weights(intercept - score.intercept, weights, means, variances)
        harm = _LEVEL_MATTERS * miss**2 + variances @ (rounded - weights) ** 2
        options.append((harm, miss, intercept, rounded))
    _, miss, intercept, rounded = min(options, key=lambda option: option[0])
    if abs(miss) > _MOST_MISS * context.outcome.unit:
        return with_intercept_rounded(context, score, context.outcome.unit)
    return _with_weights(score, rounded.tolist()).model_copy(update={"intercept": intercept})


def _offsetting_weights(miss: float, weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, float]:
    """Round weights that undo a `miss` in the average prediction, the coarsest first, and what is left of it."""
    rounded = weights.copy()
    leverage = means**2 / variances
    order = np.argsort(-np.abs(weights * means))
    for place, index in enumerate(order):
        change = -miss * means[index] / variances[index] / (leverage[order[place:]].sum() + 1 / _LEVEL_MATTERS)
        if abs(change) < abs(weights[index]) / 2:
            rounded[index] = significant(weights[index] + change, FIGURES)
        miss += (rounded[index] - weights[index]) * means[index]
    return rounded, miss


def _decimals(value: float, figures: int) -> int:
    return figures - 1 - math.floor(math.log10(abs(value) or 1))


def _with_weights(score: Score, weights: list[float]) -> Score:
    terms = tuple(Weighted(term=each.term, weight=weight) for each, weight in zip(score.terms, weights, strict=True))
    return score.model_copy(update={"terms": terms})
