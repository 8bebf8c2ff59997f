"""Shrinking the front's scores by their out-of-fold calibration slopes."""

from collections.abc import Mapping
from statistics import median

from fedscore.development.searching import finish
from fedscore.development.selection_error import slope_on_everyone
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.slopes import LEAST_SLOPE, rescaled
from fedscore.fitting.uncertainty import uncertainties
from fedscore.scores.front import Member
from fedscore.scores.score import Score
from fedscore.search.budgets import COMPARATOR, Budget
from fedscore.validation.prediction_intervals import with_scatter


def calibrate(
    context: StudyContext, members: Mapping[Budget, Member], slopes: Mapping[Budget, float]
) -> Procedure[dict[Budget, Member]]:
    """Shrink each card and formula by its out-of-fold slope, and give every score its uncertainty."""
    scores = {budget: member.score for budget, member in members.items()}
    shrunk = {
        budget: rescaled(context, scores[budget], max(slope_on_everyone(slope), LEAST_SLOPE))
        for budget, slope in slopes.items()
        if slope < 1 and budget.is_searched
    }
    if shrunk:
        scores.update(zip(shrunk, (yield from finish(context, EVERYONE, list(shrunk.values()))), strict=True))
    errors = yield from uncertainties(context, list(scores.values()))
    figures = [members[budget].cross_validation for budget in scores]
    scores.update(zip(list(scores), (yield from with_scatter(context, list(scores.values()), figures)), strict=True))
    calibrated = {}
    for (budget, score), known in zip(scores.items(), errors, strict=True):
        # A regression's weights each have an error of their own, which a line through its predictions would understate.
        final = score if budget.form == COMPARATOR.form else score.model_copy(update={"uncertainty": known})
        shrinkage = _shrinkage(members[budget].score, final)
        calibrated[budget] = members[budget].model_copy(update={"score": final, "shrinkage": shrinkage})
    return calibrated


def _shrinkage(before: Score, after: Score) -> float:
    """The factor between two scores' weights. Rounding moves each a little, and can undo a card's shrinkage whole."""
    ratios = [new.weight / old.weight for old, new in zip(before.terms, after.terms, strict=True) if old.weight]
    return round(median(ratios or [1]) * after.scale / before.scale, 3)
