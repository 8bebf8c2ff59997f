"""Rounding a score's constants. The rounded score is the model."""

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


def with_round_weights(score: Score) -> Score:
    """A formula with each weight at three significant figures; any other score as it is."""
    return (
        _with(score, [significant(each.weight, FIGURES) for each in score.terms]) if score.form == "formula" else score
    )


def with_round_weights_centred(context: StudyContext, score: Score) -> Score:
    """`with_round_weights`, with the intercept moved so that the average prediction stays about where it was."""
    rounded = with_round_weights(score)
    if rounded is score:
        return score
    moves = np.array([new.weight - old.weight for new, old in zip(rounded.terms, score.terms, strict=True)])
    means = designs_of(context).of(tuple(each.term for each in score.terms)).expected
    return rounded.model_copy(update={"intercept": score.intercept - float(moves @ means)})


def with_round_intercept(context: StudyContext, score: Score) -> Score:
    """An anchored score with a short intercept.

    Three figures of −10.9 can be 5% out in the odds, so a formula's weights move a little to make up for it. Where
    they cannot, as beside a predictor that is far from 0 for its spread, the intercept keeps more figures.
    """
    if score.form == "linear":
        return score
    if score.form == "card" or not score.terms:
        return _with_intercept_to(score, score.scale if score.terms else context.outcome.unit / 100)
    design = designs_of(context).of(tuple(each.term for each in score.terms))
    means, weights = design.expected, np.array([each.weight for each in score.terms])
    variances = np.where(design.is_test, np.maximum(means * (1 - means), 1e-3), design.scale**2)
    nudge = 10.0 ** -_decimals(score.intercept, FIGURES)
    options = []
    for intercept in (significant(score.intercept + step * nudge, FIGURES) for step in (0, -1, 1, -2, 2, -3, 3)):
        rounded, miss = _making_up(intercept - score.intercept, weights, means, variances)
        harm = _LEVEL_MATTERS * miss**2 + variances @ (rounded - weights) ** 2
        options.append((harm, miss, intercept, rounded))
    _, miss, intercept, rounded = min(options, key=lambda option: option[0])
    if abs(miss) > _MOST_MISS * context.outcome.unit:
        return _with_intercept_to(score, context.outcome.unit)
    return _with(score, rounded.tolist()).model_copy(update={"intercept": intercept})


def _with_intercept_to(score: Score, worth: float) -> Score:
    """The score with its intercept rounded to a small share of `worth`."""
    decimals = _decimals(worth, 2 if score.link.additive and score.form == "card" else 3)
    return score.model_copy(update={"intercept": round(score.intercept, decimals)})


def _making_up(miss: float, weights: Floats, means: Floats, variances: Floats) -> tuple[Floats, float]:
    """Round weights that undo a `miss` in the average prediction, the coarsest first, and what is left of it."""
    rounded, leverage = weights.copy(), means**2 / variances
    order = np.argsort(-np.abs(weights * means))
    for place, index in enumerate(order):
        change = -miss * means[index] / variances[index] / (leverage[order[place:]].sum() + 1 / _LEVEL_MATTERS)
        if abs(change) < abs(weights[index]) / 2:
            rounded[index] = significant(weights[index] + change, FIGURES)
        miss += (rounded[index] - weights[index]) * means[index]
    return rounded, miss


def _decimals(value: float, figures: int) -> int:
    return figures - 1 - math.floor(math.log10(abs(value) or 1))


def _with(score: Score, weights: list[float]) -> Score:
    terms = tuple(Weighted(term=each.term, weight=weight) for each, weight in zip(score.terms, weights, strict=True))
    return score.model_copy(update={"terms": terms})
