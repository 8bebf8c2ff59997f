"""Smoothing the out-of-fold gains along the front, so that the luck of the folds does not choose the score's size.

Each out-of-fold gain is out by about 5 in log likelihood, which is more than neighbouring scores differ by. Their gains
on their own patients have no such error, and are flattered by an amount that grows with the variables chosen.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc

from fedscore.arrays import Floats, Integers
from fedscore.binning.bin_terms import bin_terms_of
from fedscore.development.recommendation import best_few
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.subsets import EVERYONE
from fedscore.search.budgets import Budget
from fedscore.search.mrmr_queries import Relevance

_LEAST_CHARGE = 0.5
"""What a variable that was named beforehand gains by chance."""

_RARITY_CHARGE = 1.5
"""Times the logarithm of the predictors for each that bears on the outcome. Over 1, since cuts are chosen too."""

_MOST_CHARGE = 0.25
"""As a share of the best gain for each variable, so that a weak front is not cut down to its first variable."""

_WIDEST_GAP = 15.0
"""A smoothed gain stays within three standard errors of the folds' own, so that they prevail where they are plain."""


class Gains(NamedTuple):
    """What one score gains over using no predictor."""

    own: float
    """On the patients whom it was fitted on."""
    unseen: float
    """Out of fold."""
    variables: int
    dispersion: float
    """The share of the outcome's variance that it leaves, or 1. What it gains by chance is in proportion."""


def relevant_share(context: StudyContext) -> Procedure[float]:
    """The share of the predictors that bear on the outcome, each by itself: at least one of them.

    A useless predictor's p-value is a half on average, and a useful one's near 0.
    """
    sums, bins, p_values = (yield from ask(Relevance(subset=EVERYONE))), bin_terms_of(context), []
    for name, binned in context.binning.predictors.items():
        strip = bins.strips({name})[0]
        own = slice(bins.starts[strip], bins.starts[strip + 1])
        ordered = not binned.groups or binned.ranked_bins > 0
        statistic, freedom = _score_test(sums.residuals[own], sums.weights[own].clip(1e-9), ordered)
        p_values.append(float(chdtrc(freedom, statistic)) if freedom else 0.5)
    return max(1 - 2 * float(np.mean(p_values)), 1 / len(p_values)) if p_values else 1.0


def _score_test(residuals: Floats, weights: Floats, ordered: bool) -> tuple[float, int]:
    """The chi-square and its degrees of freedom: for a trend over ordered bins, and else for any difference."""
    residuals = residuals - weights * residuals.sum() / weights.sum()
    if not ordered or len(weights) == 1:
        return float(np.sum(residuals**2 / weights)), len(weights) - 1
    ranks = np.arange(len(weights)) - np.average(np.arange(len(weights)), weights=weights)
    return float((ranks @ residuals) ** 2 / (ranks**2 @ weights)), 1


def smoothed_gains(gains: Mapping[Budget, Gains], relevant: float) -> dict[Budget, float]:
    """Each score's own gain less a charge for each variable, scaled to the out-of-fold gains of its form.

    The charge is greater the smaller the `relevant` share of the predictors, since a chosen one is then likelier noise.
    """
    charge = _LEAST_CHARGE - _RARITY_CHARGE * math.log(relevant)
    smoothed: dict[Budget, float] = {}
    for form in dict.fromkeys(budget.form for budget in gains):
        budgets = [budget for budget in gains if budget.form == form]
        own, unseen, variables, dispersion = np.array([gains[budget] for budget in budgets]).T
        costs = (variables * dispersion).clip(1e-12)
        charged = (own - min(charge, _MOST_CHARGE * (own / costs).max()) * costs).clip(0)
        scaled = charged * _level(charged, unseen, best_few(charged))
        smoothed.update(zip(budgets, scaled.clip(unseen - _WIDEST_GAP, unseen + _WIDEST_GAP).tolist(), strict=True))
    return smoothed


def _level(charged: Floats, unseen: Floats, best: Integers) -> float:
    """The factor that takes the best few scores' charged gains to their out-of-fold ones."""
    return float(max(unseen[best].mean(), unseen.mean()) / max(charged[best].mean(), 1e-12))
