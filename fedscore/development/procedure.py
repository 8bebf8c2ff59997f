"""Developing a score: binning, search, cross-validation, recommendation and calibration."""

from collections.abc import Mapping

from fedscore.development.exact_steps import ExactSteps
from fedscore.development.forms import forms_to_search
from fedscore.development.private_steps import PrivateSteps, for_development
from fedscore.development.recommendation import best_fitting, reason_for
from fedscore.development.result import Result
from fedscore.development.steps import Steps
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.rounds import Consortium
from fedscore.federation.site import one_thread
from fedscore.scores.front import Front, Member
from fedscore.scores.score import Score
from fedscore.search.budgets import COMPARATOR, NULL, SPLINES, Budget
from fedscore.study.study import Study
from fedscore.validation.external.adapting import adapted
from fedscore.validation.external.external_models import external_model
from fedscore.validation.findings import Validation, guarantee_of


def develop(
    consortium: Consortium,
    study: Study,
    seed: int,
    *,
    leave_sites_out: bool = False,
    site_level: bool = True,
    compare: bool = True,
    pooled: bool = False,
    against: Score | None = None,
) -> Result:
    """Develop a score: with noise if the study is private, and else exactly.

    With `compare`, an ordinary regression stands beside the front and the report's evidence is gathered. A score to
    set it `against` needs the study that `study_against` gives. The other options are for exact studies: `site_level`
    adds figures for single sites, and `pooled` is for a user who holds every row.
    """
    if study.is_private:
        steps: Steps = PrivateSteps(
            consortium, study, seed, compare, for_development(consortium.allowance(study), study)
        )
    else:
        steps = ExactSteps(
            consortium, study, seed, compare, leave_sites_out=leave_sites_out, site_level=site_level, pooled=pooled
        )
    return take_steps(steps, against)


def take_steps(steps: Steps, against: Score | None = None) -> Result:
    """The whole method."""
    study = steps.study
    if against and against.name in (study.name, Score.model_fields["name"].default):
        against = against.model_copy(update={"name": "the existing score"})
    with one_thread():
        agreement = steps.agree_binning()
        context = study_context(study, agreement.binning)
        notes_on_rival = _take_up(steps, context, against) if against else []
        forms, notes_on_forms = forms_to_search(context, steps.compare)
        members = steps.search(context, forms)
        chosen = _choose(steps, context, members)
        members, evidence, notes = steps.finish(context, members, chosen or NULL)

    members = {budget: _naming_rare_levels(each, agreement.rare_levels) for budget, each in members.items()}
    if against and not chosen:
        notes_on_rival.append(
            f"There is no useful score to set against {against.name!r}; `fedscore validate` measures it."
        )
    front = _front(members, chosen, study.is_private)
    validation = Validation(
        patients=agreement.binning.patients,
        weighted_by=study.weight,
        sites=len(steps.consortium.sites),
        rounds=steps.consortium.rounds,
        recommended=front.recommended,
        notes=(*agreement.notes, *notes_on_forms, *notes_on_rival, *notes),
        **guarantee_of(study, steps.consortium.simulated),
        **evidence,
    )
    score = members[chosen or NULL].score
    return Result(
        score,
        front,
        validation,
        study,
        agreement.binning,
        steps.seed,
        against=against,
        synthetic_model=steps.synthetic_model,
        without_predictors=members[NULL].score,
    )


def _take_up(steps: Steps, context: StudyContext, against: Score) -> list[str]:
    notes: list[str] = []
    rival = external_model(context, adapted(against, context.study, notes.append))
    return notes + steps.take_up(context, rival)


def _choose(steps: Steps, context: StudyContext, members: Mapping[Budget, Member]) -> Budget | None:
    """The score to recommend; None if none is useful."""
    if context.study.search.regression_only:
        return COMPARATOR
    searched = {budget: member for budget, member in members.items() if budget.is_searched}
    return best_fitting(searched) if context.study.search.select == "best" else steps.recommend(context, searched)


def _naming_rare_levels(member: Member, rare_levels: Mapping[str, tuple[str, ...]]) -> Member:
    """The member, whose score names the rare levels of the predictors that it does not ask for."""
    untested = {name: levels for name, levels in rare_levels.items() if name not in member.score.variables}
    return member.model_copy(update={"score": member.score.model_copy(update={"untested": untested})})


def _front(members: Mapping[Budget, Member], chosen: Budget | None, private: bool) -> Front:
    """The front as it is published, with the reason for its recommendation."""
    searched = tuple(member for budget, member in members.items() if budget.is_searched)
    return Front(
        members=searched,
        recommended=members[chosen].label if chosen else None,
        reason=reason_for(members[chosen], searched, private) if chosen else None,
        private=private or None,
        comparator=members.get(COMPARATOR),
        splines=members.get(SPLINES),
    )
