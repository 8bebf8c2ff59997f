"""External validation, from top to bottom."""

from collections.abc import Sequence
from functools import reduce

from fedscore.binning.agreement import agree_binning
from fedscore.data.values.cells import Note
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.rounds import Consortium, Procedure, ask, both, together
from fedscore.fitting.baseline_hazard import projecting
from fedscore.outcomes import outcome_class
from fedscore.outcomes.concordance import share_of_pairs
from fedscore.outcomes.means import Means
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Score
from fedscore.study.bins import SMALL_CELL
from fedscore.study.outcome import Declaration
from fedscore.study.study import Study
from fedscore.terms.grammar import digits
from fedscore.validation.calibration_curve import net_benefit, thresholds
from fedscore.validation.distribution import distribute, on_everyone
from fedscore.validation.evidence import Fields, by_stratum, describe, gathered, measure_with_calibration
from fedscore.validation.external.adapting import adapted
from fedscore.validation.external.external_models import ExternalModel, external_model
from fedscore.validation.external.queries import CONTRAST_UNIT, Applicability, Contrast
from fedscore.validation.findings import Calibration, Rival, Validation
from fedscore.validation.proportional_hazards import proportional_hazards
from fedscore.validation.sites import SiteGroups, assign_slots

_SLOPE_ROUNDS = 12
"""A score from elsewhere may be far from calibrated. Fits that settle sooner stop sooner."""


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
        by_stratum(context, site_groups, predictions, predictions, _SLOPE_ROUNDS),
        describe(context, site_groups, first.score),
        *(_compare(context, first, other) for other in others),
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
    score, card = external.score, external.card
    distributing = both(distribute(context, score, card), proportional_hazards(context, card or score))
    (performance, calibration), (spread, hazards) = yield from both(
        measure_with_calibration(context, on_everyone(score), _SLOPE_ROUNDS), distributing
    )
    # Every table is of the same groups, so that no two differ by a few patients.
    shown: Fields = {"groups": spread.groups}
    if card and len(context.outcome.scale.thresholds):
        labels, risks = zip(*map(external.threshold, spread.lowest[1:]), strict=True) if spread.lowest[1:] else ((), ())
        shown["thresholds"] = thresholds(spread.totals, labels, risks)
        # A table's risks may fall as the total rises, and then a threshold of risk is no threshold of totals.
        rising = external.predicts and list(risks) == sorted(set(risks))
        starts = [(risk, start) for start, risk in enumerate(risks, 1) if rising]
        shown["net_benefit"] = net_benefit(spread.totals.observed, spread.totals.weight, starts)
    return {
        "external": performance,
        "calibration": calibration and calibration.model_copy(update=shown),
        "distribution": spread.groups,
        "incidence": spread.incidence,
        "proportional_hazards": hazards,
    }


def _compare(context: StudyContext, first: ExternalModel, second: ExternalModel) -> Procedure[Fields]:
    projected = yield from projecting(context, on_everyone(first.score, second.score))
    contrasting = ask(Contrast(predictions=projected))
    (performance, calibration), totals = yield from both(
        measure_with_calibration(context, on_everyone(second.score), _SLOPE_ROUNDS), contrasting
    )
    difference = {}
    if totals.concordance["pairs"] > 1e-8:
        value, error = share_of_pairs(totals.concordance)
        difference[performance.headline[0]] = Estimate.around(value, error**2)
    if first.predicts and second.predicts:
        unit = CONTRAST_UNIT * context.outcome.error_unit**2
        difference[context.outcome.scale.squared_error] = Means(totals.squared_error).estimate(0, unit)
    curves = (
        Calibration(curve=calibration.curve, net_benefit=calibration.net_benefit)
        if calibration and second.predicts
        else None
    )
    return {
        "rival": Rival(
            name=second.score.name, external=second.figures(performance), calibration=curves, difference=difference
        )
    }


def _not_estimable(validation: Validation) -> Validation:
    """With under ten events, or under ten others, nearly any figure would give their number away."""
    assert validation.external
    blank = Performance(**{side: dict.fromkeys(figures, Estimate()) for side, figures in validation.external})
    kept = validation.model_dump(include={"patients", "sites", "rounds", "horizon"})
    why = f"Nothing is estimable: fewer than {SMALL_CELL} patients had the event, or fewer than {SMALL_CELL} did not."
    return Validation(**kept, external=blank, notes=(*validation.notes, why))
