"""Developing a score, from top to bottom."""

from collections.abc import Mapping, Sequence

from fedscore.development.recommending import best_fitting, members_of, recommend
from fedscore.development.result import Result, Validation
from fedscore.development.searching import Found, finish, search
from fedscore.fitting.fits import fit_slopes, rescaled
from fedscore.queries.parts import EVERYONE, FOLDS, Part, Predictions, Scored
from fedscore.queries.rounds import Consortium, Procedure, both, together
from fedscore.queries.setting import Setting, setting_of
from fedscore.queries.site import one_thread
from fedscore.scores.front import Front, Member
from fedscore.search.agreeing import agree_grid
from fedscore.search.budgets import COMPARATOR, NULL, Budget
from fedscore.search.regression import plain_terms
from fedscore.study.grid import SMALL_CELL
from fedscore.study.search import Form
from fedscore.study.study import Study
from fedscore.validation.measuring import assess, measure

MOST_SITE_FOLDS = 8
_LEAST_SLOPE = 0.1
_WIDEST_COMPARATOR = 200


def develop(
    consortium: Consortium,
    study: Study,
    seed: int,
    *,
    leave_sites_out: bool = False,
    compare: bool = True,
    fewest: int = SMALL_CELL,
) -> Result:
    """Search on all patients and again in each fold, recommend a score by the folds, and calibrate it.

    With `compare`, an ordinary regression stands beside the front. `fewest` patients make a bin.
    """
    with one_thread():
        agreement = consortium.run(agree_grid(study, fewest), "Agreeing on cut points")
        setting, grid = setting_of(study, agreement.grid), agreement.grid
        forms, notes = _forms(setting, compare)
        validating = study.search.select == "validated"
        folds = [Part(fold=fold) for fold in range(FOLDS)] if validating else []
        site_folds = _site_folds(consortium.sites) if validating and leave_sites_out else []
        searches = together(search(setting, part, forms, seed) for part in (EVERYONE, *folds, *site_folds))
        main, *repeats = consortium.run(searches, "Searching", grid)
        by_fold, by_sites = repeats[: len(folds)], repeats[len(folds) :]

        members, slopes = members_of(setting, main), dict[Budget, float]()
        for budget, label in ((COMPARATOR, "linear"), (NULL, "none")):
            if fitted := main.scores.get(budget):
                members[budget] = Member(
                    label=label, score=fitted.score, loss=setting.outcome.mean_loss(fitted.loss, grid.patients)
                )
        if validating:
            validating_all = _cross_validate(setting, members, by_fold, main.scores[NULL].loss)
            members, slopes = consortium.run(validating_all, "Validating", grid)
        front = [budget for budget in members if budget not in (COMPARATOR, NULL)]
        choose = recommend if validating else best_fitting
        chosen = COMPARATOR if forms == ("linear",) else choose({budget: members[budget] for budget in front})

        final = chosen or NULL
        measuring = together(measure(setting, _held_out(each, [final])) for each in (by_fold, by_sites) if each)
        members, measured = consortium.run(both(_calibrate(setting, members, slopes), measuring), "Calibrating", grid)

    recommended = members[chosen].label if chosen else None
    validation = Validation(
        patients=grid.patients,
        sites=len(consortium.sites),
        rounds=consortium.rounds,
        recommended=recommended,
        cross_validation=measured[0] if by_fold else None,
        leaving_sites_out=measured[1] if by_sites else None,
        notes=(*agreement.notes, *notes, *main.notes),
    )
    listed = tuple(members[budget] for budget in front)
    return Result(
        members[final].score,
        Front(members=listed, recommended=recommended, comparator=members.get(COMPARATOR)),
        validation,
    )


def _forms(setting: Setting, compare: bool) -> tuple[tuple[Form, ...], list[str]]:
    """The forms to search, with a note if the comparator cannot be among them."""
    forms, terms = tuple(dict.fromkeys(setting.study.search.forms)), len(plain_terms(setting.grid))
    if "linear" in forms or not compare:
        return forms, []
    if terms > min(_WIDEST_COMPARATOR, setting.grid.patients / 3):
        return forms, [f"No ordinary regression stands beside the front: {terms} terms are too many for it."]
    return (*forms, "linear"), []


def _site_folds(sites: Sequence[str]) -> list[Part]:
    count = min(MOST_SITE_FOLDS, len(sites)) if len(sites) >= 3 else 0
    return [Part(sites=tuple(sites[start::count])) for start in range(count)]


def _held_out(repeats: Sequence[Found], budgets: Sequence[Budget]) -> Predictions:
    """What each repeat's scores for these budgets say of the patients whom it did not see."""
    return tuple(
        Scored(part=each.part.rest, scores=tuple(each.scores[one].score for one in budgets)) for each in repeats
    )


def _cross_validate(
    setting: Setting, members: Mapping[Budget, Member], by_fold: Sequence[Found], null_loss: float
) -> Procedure[tuple[dict[Budget, Member], dict[Budget, float]]]:
    """The members with their out-of-fold figures, and their out-of-fold calibration slopes."""
    assessed = dict(zip(members, (yield from assess(setting, _held_out(by_fold, list(members)))), strict=True))
    validated, slopes = {}, {}
    for budget, each in assessed.items():
        slopes[budget] = each.slope.value or 0
        gain = max(0, setting.outcome.gain(null_loss, each.loss, each.patients)) if slopes[budget] > 0 else 0
        validated[budget] = members[budget].model_copy(
            update={"cross_validation": each.performance, "gain": float(gain)}
        )
    return validated, slopes


def _calibrate(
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
