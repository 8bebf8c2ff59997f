"""Developing a score, from top to bottom."""

from functools import partial

from fedscore.binning.agreement import agree_binning
from fedscore.development.cross_validation import cross_validate
from fedscore.development.directions import contradicted_directions
from fedscore.development.final_evaluation import Repeats, final_evaluation
from fedscore.development.forms import forms_to_search
from fedscore.development.recommendation import best_fitting, members_of, reason_for, recommend
from fedscore.development.result import Result
from fedscore.development.searching import search
from fedscore.federation.context import study_context
from fedscore.federation.rounds import Consortium, both, together
from fedscore.federation.site import one_thread
from fedscore.federation.subsets import EVERYONE, FOLDS, Subset
from fedscore.scores.front import Front
from fedscore.search.budgets import COMPARATOR, NULL, Budget
from fedscore.study.study import Study
from fedscore.validation.findings import Validation
from fedscore.validation.sites import Roster, size_up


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
        context, binning, roster = study_context(study, agreement.binning), agreement.binning, Roster(consortium.sites)
        if compare and site_level:
            roster = consortium.run(size_up(consortium.sites), "Sizing up the sites", binning)

        forms, notes = forms_to_search(context, compare)
        folds = [Subset(fold=fold) for fold in range(FOLDS)] if study.search.select == "validated" else []
        site_folds = roster.folds if folds and leave_sites_out else []
        searches = together(search(context, subset, forms, seed) for subset in (EVERYONE, *folds, *site_folds))
        main, *others = consortium.run(searches, "Searching", binning)
        repeats = Repeats(by_fold=others[: len(folds)], by_sites=others[len(folds) :])

        if folds:
            validated = consortium.run(cross_validate(context, main, repeats.by_fold), "Validating", binning)
            members, slopes = validated.members, validated.slopes
        else:
            members, slopes = members_of(context, main), dict[Budget, float]()
        searched = [budget for budget in members if budget not in (COMPARATOR, NULL)]
        choose = partial(recommend, context) if folds else best_fitting
        chosen = COMPARATOR if forms == ("linear",) else choose({budget: members[budget] for budget in searched})

        concluding = final_evaluation(context, members, slopes, chosen or NULL, repeats, roster if compare else None)
        checking = contradicted_directions(context, members[chosen or NULL].score)
        (members, evidence), contradictions = consortium.run(both(concluding, checking), "Calibrating", binning)

    label, notes = members[chosen].label if chosen else None, [*agreement.notes, *notes, *main.notes, *contradictions]
    counts = {"patients": binning.patients, "sites": len(consortium.sites), "rounds": consortium.rounds}
    validation = Validation(**counts, **evidence, recommended=label, notes=tuple(notes))
    listed = tuple(members[budget] for budget in searched)
    reason = reason_for(members[chosen], listed) if chosen else None
    front = Front(members=listed, recommended=label, reason=reason, comparator=members.get(COMPARATOR))
    return Result(members[chosen or NULL].score, front, validation, study, binning, seed)
