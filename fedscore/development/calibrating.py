"""Shrinking the front's scores by their out-of-fold calibration slopes."""

from collections.abc import Mapping

from fedscore.development.searching import finish
from fedscore.fitting.fits import LEAST_SLOPE, evaluate, rescaled
from fedscore.queries.parts import EVERYONE
from fedscore.queries.rounds import Procedure
from fedscore.queries.setting import Setting
from fedscore.scores.front import Member
from fedscore.search.budgets import COMPARATOR, NULL, Budget


def calibrate(
    setting: Setting, members: Mapping[Budget, Member], slopes: Mapping[Budget, float]
) -> Procedure[dict[Budget, Member]]:
    """Shrink each card and formula by its out-of-fold slope, and give every score its uncertainty."""
    scores = {budget: member.score for budget, member in members.items()}
    shrunk = {
        budget: rescaled(setting, scores[budget], max(slope, LEAST_SLOPE))
        for budget, slope in slopes.items()
        if slope < 1 and budget not in (COMPARATOR, NULL)
    }
    if shrunk:
        scores.update(zip(shrunk, (yield from finish(setting, EVERYONE, list(shrunk.values()))), strict=True))
    lines = yield from evaluate(setting, EVERYONE, list(scores.values()), "common")
    calibrated = {}
    for (budget, score), line in zip(scores.items(), lines, strict=True):
        known = setting.outcome.uncertainty(line.hessian, setting.outcome.dispersion(line.objective, line.patients))
        # A regression's weights each have an error of their own, which a line through its predictions would understate.
        final = score if budget == COMPARATOR else score.model_copy(update={"uncertainty": known})
        calibrated[budget] = members[budget].model_copy(update={"score": final})
    return calibrated
