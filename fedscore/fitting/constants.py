"""Rounding a score's constants. The rounded score is the model."""

import math

import numpy as np

from fedscore.arrays import Floats
from fedscore.evolution.vocabulary import FIGURES
from fedscore.queries.setting import Setting
from fedscore.scores.score import Score, Weighted
from fedscore.terms.grammar import significant

_LEVEL_MATTERS = 10
"""How much more an error in the average prediction counts than an equal one in its spread."""


def with_round_weights(score: Score) -> Score:
    """A formula with each weight at three significant figures; any other score as it is."""
    return (
        _with(score, [significant(each.weight, FIGURES) for each in score.terms]) if score.form == "formula" else score
    )


def with_round_intercept(setting: Setting, score: Score) -> Score:
    """An anchored score with a short intercept.

    Three figures of −10.9 can be 5% out in the odds, so a formula's weights move a little to make up for it.
    """
    if score.form == "linear":
        return score
    if score.form == "card" or not score.terms:
        worth = score.scale if score.terms else setting.outcome.unit / 100
        return score.model_copy(
            update={"intercept": round(score.intercept, _decimals(worth, 2 if score.link.additive else 3))}
        )
    design = setting.designs.of(tuple(each.term for each in score.terms))
    means, weights = design.expected, np.array([each.weight for each in score.terms])
    variances = np.where(design.is_test, np.maximum(means * (1 - means), 1e-3), design.scale**2)
    nudge = 10.0 ** -_decimals(score.intercept, FIGURES)
    options = []
    for intercept in (significant(score.intercept + step * nudge, FIGURES) for step in (0, -1, 1, -2, 2, -3, 3)):
        rounded, miss = _making_up(intercept - score.intercept, weights, means, variances)
        options.append((_LEVEL_MATTERS * miss**2 + variances @ (rounded - weights) ** 2, intercept, rounded))
    _, intercept, rounded = min(options, key=lambda option: option[0])
    return _with(score, rounded.tolist()).model_copy(update={"intercept": intercept})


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
