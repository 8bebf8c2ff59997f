"""Developing a score: binning, search, cross-validation, recommendation and calibration."""

from collections.abc import Mapping

from fedscore.binning.agreement import agree_binning
from fedscore.development.between_sites import between_sites, with_spread
from fedscore.development.cross_validation import CrossValidated, cross_validate
from fedscore.development.directions import contradicted_directions
from fedscore.development.final_evaluation import Repeats, final_evaluation
from fedscore.development.forms import forms_to_search
from fedscore.development.recommendation import best_fitting, members_of, reason_for, recommend
from fedscore.development.result import Result
from fedscore.development.searching import Found, search
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.rounds import Consortium, both, together
from fedscore.federation.site import one_thread
from fedscore.federation.subsets import EVERYONE, FOLDS, Subset
from fedscore.scores.front import Front, Member
from fedscore.search.budgets import COMPARATOR, NULL, Budget
from fedscore.study.search import Form
from fedscore.study.study import Study
from fedscore.validation.evidence import Fields
from fedscore.validation.findings import Validation
from fedscore.validation.sites import SiteGroups, assign_slots


def develop(
    consortium: Consortium,
    study: Study,
    seed: int,
    *,
    leave_sites_out: bool = False,
    site_level: bool = True,
    compare: bool = True,
    pooled: bool = False,
) -> Result:
    """Search on all patients and again in each fold, recommend a score by the folds, and calibrate it.

    With `compare`, an ordinary regression stands beside the front and the report's evidence is gathered; with
    `site_level` too, that includes figures for single sites. `pooled` is for a user who holds every row.
    """
    with one_thread():
        agreement = consortium.run(agree_binning(study, pooled=pooled), "Agreeing on cut points")
        context = study_context(study, agreement.binning)
        site_groups = _ask_site_sizes(consortium, context, ask_sites=compare and site_level)
        forms, notes_on_forms = forms_to_search(context, compare)
        main, repeats = _search_with_folds(consortium, context, forms, seed, site_groups if leave_sites_out else None)
        validated = _cross_validate(consortium, context, main, repeats)
        chosen = _choose(consortium, context, validated.members)
        members, evidence, contradictions = _calibrate_and_evaluate(
            consortium, context, validated, chosen or NULL, repeats, site_groups if compare else None
        )

    members = {budget: _naming_rare_levels(each, agreement.rare_levels) for budget, each in members.items()}
    front = _front(members, chosen)
    validation = Validation(
        patients=agreement.binning.patients,
        sites=len(consortium.sites),
        rounds=consortium.rounds,
        recommended=front.recommended,
        notes=(*agreement.notes, *notes_on_forms, *main.notes, *contradictions),
        **evidence,
    )
    return Result(members[chosen or NULL].score, front, validation, study, agreement.binning, seed)


def _ask_site_sizes(consortium: Consortium, context: StudyContext, ask_sites: bool) -> SiteGroups:
    """The sites and, if they are asked, which of them are large enough for figures of their own."""
    if not ask_sites:
        return SiteGroups(consortium.sites)
    return consortium.run(assign_slots(consortium.sites), "Sizing up the sites", context.binning)


def _search_with_folds(
    consortium: Consortium, context: StudyContext, forms: tuple[Form, ...], seed: int, site_groups: SiteGroups | None
) -> tuple[Found, Repeats]:
    """Search on all patients and, in the same rounds, without each fold of patients and of sites."""
    folds = [Subset(fold=fold) for fold in range(FOLDS)] if context.study.search.select == "validated" else []
    site_folds = site_groups.folds if folds and site_groups else []
    searches = together(search(context, subset, forms, seed) for subset in (EVERYONE, *folds, *site_folds))
    main, *others = consortium.run(searches, "Searching", context.binning)
    return main, Repeats(by_fold=others[: len(folds)], by_sites=others[len(folds) :])


def _cross_validate(consortium: Consortium, context: StudyContext, main: Found, repeats: Repeats) -> CrossValidated:
    """The front's members, with their out-of-fold figures if there are folds."""
    if not repeats.by_fold:
        return CrossValidated(members_of(context, main), slopes={}, worse_than_folds=False)
    return consortium.run(cross_validate(context, main, repeats.by_fold), "Validating", context.binning)


def _choose(consortium: Consortium, context: StudyContext, members: Mapping[Budget, Member]) -> Budget | None:
    """The score to recommend; None if none is useful."""
    if context.study.search.regression_only:
        return COMPARATOR
    searched = {budget: member for budget, member in members.items() if budget.is_searched}
    if context.study.search.select == "best":
        return best_fitting(searched)
    return consortium.run(recommend(context, searched), "Validating", context.binning)


def _calibrate_and_evaluate(
    consortium: Consortium,
    context: StudyContext,
    validated: CrossValidated,
    final: Budget,
    repeats: Repeats,
    site_groups: SiteGroups | None,
) -> tuple[dict[Budget, Member], Fields, list[str]]:
    """The calibrated members, the evidence on the final score, and notes on directions that the data contradict."""
    evaluating = final_evaluation(context, validated.members, validated.slopes, final, repeats, site_groups)
    score = validated.members[final].score
    checking = contradicted_directions(context, score)
    comparing = between_sites(context, len(consortium.sites), score, final, repeats, site_groups)
    ((members, evidence), (spread, on_own_scores)), contradictions = consortium.run(
        both(both(evaluating, comparing), checking), "Calibrating", context.binning
    )
    return with_spread(members, spread), evidence | on_own_scores, contradictions


def _naming_rare_levels(member: Member, rare_levels: Mapping[str, tuple[str, ...]]) -> Member:
    """The member, whose score names the rare levels of the predictors that it does not ask for."""
    untested = {name: levels for name, levels in rare_levels.items() if name not in member.score.variables}
    return member.model_copy(update={"score": member.score.model_copy(update={"untested": untested})})


def _front(members: Mapping[Budget, Member], chosen: Budget | None) -> Front:
    """The front as it is published, with the reason for its recommendation."""
    searched = tuple(member for budget, member in members.items() if budget.is_searched)
    return Front(
        members=searched,
        recommended=members[chosen].label if chosen else None,
        reason=reason_for(members[chosen], searched) if chosen else None,
        comparator=members.get(COMPARATOR),
    )
