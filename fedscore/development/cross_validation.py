"""Cross-validation of the front, with a check that no score is worse than its counterparts in the folds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from fedscore.development.gain_smoothing import Gains, relevant_share, smoothed_gains
from fedscore.development.imputing import refit_on_imputed
from fedscore.development.objectives import objectives
from fedscore.development.recommendation import NEGLIGIBLE_GAIN, members_of
from fedscore.development.searching import Found, finish
from fedscore.development.selection_error import with_selection_error
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, both
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.fitted import Fitted
from fedscore.fitting.scored import Predictions, Scored
from fedscore.fitting.slopes import evaluate, fit_scales
from fedscore.scores.front import Member
from fedscore.search.budgets import NULL, Budget
from fedscore.validation.measuring import assess

_ROUNDING_SHARE = 0.05
"""The share of its out-of-fold gain that a score may lack on its own patients, which covers its rounding."""


@dataclass(frozen=True)
class CrossValidated:
    """The members with their out-of-fold figures. The gains of cards and formulas are smoothed."""

    members: dict[Budget, Member]
    slopes: dict[Budget, float]
    """The out-of-fold calibration slopes."""
    unseen_gains: tuple[float, ...]
    """The out-of-fold gains of the cards and formulas, before smoothing."""
    worse_than_folds: bool
    """Whether some score does worse on its own patients than the folds' scores did on unseen ones."""


def held_out(repeats: Sequence[Found], budgets: Sequence[Budget]) -> Predictions:
    """Out-of-fold predictions: each repeat's scores for these budgets, on the patients whom it left out."""
    return tuple(
        Scored(subset=each.subset.rest, scores=tuple(each.scores[one].score for one in budgets)) for each in repeats
    )


def cross_validate(context: StudyContext, main: Found, by_fold: Sequence[Found]) -> Procedure[CrossValidated]:
    """The front, measured out of fold. Where the main search did worse than the folds', it takes their scores."""
    validated = yield from _measure(context, main, by_fold)
    if validated.worse_than_folds:
        validated = yield from _measure(context, (yield from _with_folds_best(context, main, by_fold)), by_fold)
    return validated


def _measure(context: StudyContext, main: Found, by_fold: Sequence[Found]) -> Procedure[CrossValidated]:
    members = members_of(context, main)
    null_loss = main.scores[NULL].loss
    measuring = both(
        assess(context, held_out(by_fold, list(members))),
        evaluate(context, EVERYONE, [member.score for member in members.values()]),
    )
    (assessed, own), relevant = yield from both(measuring, relevant_share(context))
    validated, slopes, gains = {}, {}, {}
    worse_than_folds = False
    for (budget, member), unseen, seen in zip(members.items(), assessed, own, strict=True):
        gain = max(0, context.outcome.gain(null_loss, unseen.loss, unseen.patients)) if unseen.multiplier > 0 else 0
        own_gain = max(0, context.outcome.gain(null_loss, seen.objective, seen.patients))
        # Neither side is recalibrated here, since a slope would undo the folds' ridge penalty and flatter them.
        if (
            own_gain
            < (1 - _ROUNDING_SHARE) * context.outcome.gain(null_loss, unseen.plain_loss, unseen.patients)
            - NEGLIGIBLE_GAIN
        ):
            gain = min(gain, own_gain)
            worse_than_folds = True
        figures, slopes[budget] = unseen.performance, unseen.multiplier
        if budget.is_searched:
            figures = with_selection_error(figures, unseen.multiplier)
            left, whole = (context.outcome.dispersion(loss, seen.patients) for loss in (seen.objective, null_loss))
            gains[budget] = Gains(own_gain, gain, len(member.score.variables), left / whole)
        validated[budget] = member.model_copy(update={"cross_validation": figures, "gain": float(gain)})
    for budget, smoothed in smoothed_gains(gains, relevant).items():
        validated[budget] = validated[budget].model_copy(update={"gain": smoothed})
    return CrossValidated(validated, slopes, tuple(each.unseen for each in gains.values()), worse_than_folds)


def _with_folds_best(context: StudyContext, main: Found, by_fold: Sequence[Found]) -> Procedure[Found]:
    """At each place on the front, the main score or a fold's: whichever fits all patients best once rescaled."""
    budgets = [budget for budget in main.scores if budget.is_searched]
    searches = main, *by_fold
    fitted = yield from fit_scales(context, EVERYONE, [each.scores[one].score for one in budgets for each in searches])
    rivals = (fitted[start : start + len(searches)] for start in range(0, len(fitted), len(searches)))
    best = [min(own, key=lambda each: each.loss) for own in rivals]
    # A fold's equations are only for the gaps that these patients have.
    best = yield from refit_on_imputed(context, EVERYONE, list(map(_without_equations, best)))
    scores = yield from finish(context, EVERYONE, [each.score for each in best])
    finished = [Fitted(score, each.loss) for score, each in zip(scores, best, strict=True)]
    figures = yield from objectives(context, EVERYONE, finished)
    return replace(
        main,
        scores=main.scores | dict(zip(budgets, finished, strict=True)),
        objectives=main.objectives | dict(zip(budgets, figures, strict=True)),
    )


def _without_equations(fitted: Fitted) -> Fitted:
    score = fitted.score
    return replace(fitted, score=score.model_copy(update={"imputation": None})) if not score.has_points else fitted
