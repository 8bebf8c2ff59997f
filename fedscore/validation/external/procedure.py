"""External validation, from top to bottom."""

from collections.abc import Sequence
from functools import reduce

from fedscore.binning.agreement import agree_binning
from fedscore.data.values.cells import Note
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.rounds import Consortium, Procedure, ask, both, together
from fedscore.outcomes import outcome_class
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Score
from fedscore.study.bins import SMALL_CELL
from fedscore.study.outcome import Declaration
from fedscore.study.study import Study
from fedscore.terms.grammar import digits
from fedscore.validation.distribution import on_everyone
from fedscore.validation.evidence import Fields, by_stratum, describe, gathered
from fedscore.validation.external.adapting import adapted
from fedscore.validation.external.comparison import SLOPE_ROUNDS, measure_external, weigh_up
from fedscore.validation.external.external_models import ExternalModel, external_model
from fedscore.validation.external.queries import Applicability
from fedscore.validation.findings import Validation
from fedscore.validation.proportional_hazards import proportional_hazards
from fedscore.validation.sites import SiteGroups, assign_slots


def validate_externally(consortium: Consortium, study: Study, scores: Sequence[Score], site_level: bool) -> Validation:
    """Measure the first score in full, and any second beside it. Nothing is fitted that changes either."""
    notes: list[str] = []
    scores = [adapted(score, study, notes.append) for score in scores]
    study = study.model_copy(update={"outcome": declared_for(study.outcome, scores, notes.append)})
    binning = outcome_class(study.outcome).with_events(
        consortium.run(agree_binning(study), "Agreeing on cut points").binning
    )
    if binning.patients < SMALL_CELL:
        raise InputError(f"a validation needs at least {SMALL_CELL} patients")
    context = study_context(study, binning)
    first, *others = (external_model(context, score) for score in scores)

    checking = ask(Applicability(predictions=on_everyone(*scores)))
    sizing = together([assign_slots(consortium.sites)] if site_level else [])
    _, sized = consortium.run(both(checking, sizing), "Checking the sites", binning)
    site_groups, predictions = next(iter(sized), SiteGroups(consortium.sites)), on_everyone(first.score)

    procedures = [
        _measure(context, first),
        by_stratum(context, site_groups, first.score, predictions, predictions, SLOPE_ROUNDS),
        describe(context, site_groups, first.score),
        weigh_up(context, predictions, next(iter(others), None), predicts=first.predicts),
    ]
    fields = consortium.run(gathered(procedures), "Measuring", binning)
    counts = {"patients": binning.patients, "sites": len(consortium.sites), "rounds": consortium.rounds}
    validation = Validation(
        **counts, **fields, weighted_by=study.weight, horizon=context.outcome.horizon, notes=tuple(dict.fromkeys(notes))
    )
    return first.trimmed(validation) if validation.overall else _not_estimable(validation)


def declared_for(outcome: Declaration, scores: Sequence[Score], note: Note) -> Declaration:
    """The outcome at the horizon, or from the grade, for which the scores give their risks."""
    declared = reduce(lambda so_far, score: score.link.declaring(so_far), scores, outcome)
    for own in (score.link.declaring(declared) for score in scores):
        if (own.horizon[:1], own.main) != (declared.horizon[:1], declared.main):
            raise InputError("the two scores give risks for different horizons or grades, so they cannot be compared")
    # A measurement is taken on the first score's scale.
    declared = scores[0].link.declaring(declared)
    if outcome.horizon[:1] == declared.horizon[:1]:
        return declared.model_copy(update={"horizon": outcome.horizon})
    if outcome.horizon:
        note(f"The horizon is the score's, {digits(declared.horizon[0])}, and not the study's.")
    return declared


def _measure(context: StudyContext, external: ExternalModel) -> Procedure[Fields]:
    (performance, calibration, spread), hazards = yield from both(
        measure_external(context, external), proportional_hazards(context, external.card or external.score)
    )
    return {
        "external": performance,
        "calibration": calibration,
        "distribution": spread.groups,
        "incidence": spread.incidence,
        "proportional_hazards": hazards,
    }


def _not_estimable(validation: Validation) -> Validation:
    """With under ten events, or under ten others, nearly any figure would give their number away."""
    assert validation.external
    blank = Performance(**{side: dict.fromkeys(figures, Estimate()) for side, figures in validation.external})
    kept = validation.model_dump(include={"patients", "sites", "rounds", "horizon"})
    why = f"Nothing is estimable: fewer than {SMALL_CELL} patients had the event, or fewer than {SMALL_CELL} did not."
    return Validation(**kept, external=blank, notes=(*validation.notes, why))
