"""What the repeated searches say of the front, and the calibration that follows from it."""

from collections.abc import Mapping, Sequence

from fedscore.development.searching import Found, finish
from fedscore.fitting.fits import fit_slopes, rescaled
from fedscore.queries.parts import EVERYONE, Predictions, Scored
from fedscore.queries.rounds import Procedure
from fedscore.queries.setting import Setting
from fedscore.scores.front import Member
from fedscore.search.budgets import COMPARATOR, NULL, Budget
from fedscore.validation.measuring import assess

_LEAST_SLOPE = 0.1


def held_out(repeats: Sequence[Found], budgets: Sequence[Budget]) -> Predictions:
    """What each repeat's scores for these budgets say of the patients whom it did not see."""
    return tuple(
        Scored(part=each.part.rest, scores=tuple(each.scores[one].score for one in budgets)) for each in repeats
    )


def cross_validate(
    setting: Setting, members: Mapping[Budget, Member], by_fold: Sequence[Found], null_loss: float
) -> Procedure[tuple[dict[Budget, Member], dict[Budget, float]]]:
    """The members with their out-of-fold figures, and their out-of-fold calibration slopes."""
    assessed = dict(zip(members, (yield from assess(setting, held_out(by_fold, list(members)))), strict=True))
    validated, slopes = {}, {}
    for budget, each in assessed.items():
        slopes[budget] = each.slope.value or 0
        gain = max(0, setting.outcome.gain(null_loss, each.loss, each.patients)) if slopes[budget] > 0 else 0
        validated[budget] = members[budget].model_copy(
            update={"cross_validation": each.performance, "gain": float(gain)}
        )
    return validated, slopes


def calibrate(
    setting: Setting, members: Mapping[Budget, Member], slopes: Mapping[Budget, float]
) -> Procedure[dict[Budget, Member]]:
    """Shrink each card and formula by its out-of-fold slope, and give every score its uncertainty."""
    scores = {budget: member.score for budget, member in members.items()}
    shrunk = {
        budget: rescaled(setting, scores[budget], max(slope, _LEAST_SLOPE))
        for budget, slope in slopes.items()
        if slope < 1 and budget not in (COMPARATOR, NULL)
    }
    if shrunk:
        scores.update(zip(shrunk, (yield from finish(setting, EVERYONE, list(shrunk.values()))), strict=True))
    lines = yield from fit_slopes(setting, (Scored(part=EVERYONE, scores=tuple(scores.values())),), 1, "common")
    calibrated = {}
    for (budget, score), line in zip(scores.items(), lines, strict=True):
        known = setting.outcome.uncertainty(line.hessian, setting.outcome.dispersion(line.objective, line.patients))
        # A regression's weights each have an error of their own, which a line through its predictions would understate.
        final = score if budget == COMPARATOR else score.model_copy(update={"uncertainty": known})
        calibrated[budget] = members[budget].model_copy(update={"score": final})
    return calibrated
