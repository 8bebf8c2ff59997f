"""External validation under a privacy guarantee, from top to bottom. No site's answer depends on its patients."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fedscore.binning.agreement import agree_binning
from fedscore.binning.noised_histogram import PLAIN_COUNT
from fedscore.errors import InputError
from fedscore.federation.context import StudyContext, study_context
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Consortium, Procedure, both, together
from fedscore.outcomes import Outcome
from fedscore.scores.score import Score
from fedscore.study.search import Search
from fedscore.study.study import Study
from fedscore.validation.evidence import Fields
from fedscore.validation.external.adapting import adapted
from fedscore.validation.external.external_models import ExternalModel, external_model
from fedscore.validation.external.procedure import declared_for
from fedscore.validation.external.queries import MOST_WILD, absurd_predictions
from fedscore.validation.findings import Validation, guarantee_of
from fedscore.validation.private.bands import Marks
from fedscore.validation.private.columns import clear_profiles, profiles
from fedscore.validation.private.comparison import Existing, compared, paired_errors
from fedscore.validation.private.patients import described
from fedscore.validation.private.score import Measured, measure_tables
from fedscore.validation.private.site_levels import adjusted_for_site
from fedscore.validation.private.splits import ByScore
from fedscore.validation.private.survey import patients_scored, survey
from fedscore.validation.private.table import Measuring
from fedscore.validation.private.table_one import by_outcome, clear_characteristics, private_table_one
from fedscore.validation.queries import HISTOGRAM_EDGES

_CENSUS_SHARE, _SURVEY_SHARE, _COUNTING_SHARE = 0.16, 0.12, 0.02
"""Of the allowance. They only prepare the tables, which have the rest."""
_PROFILE_SHARE, _TABLE_ONE_SHARE, _PAIRING_SHARE = 0.1, 0.05, 0.12
"""Of the tables' allowance, where they are asked for. The scores share the rest equally."""
_ADJUSTED_SHARE = 0.55
"""Of a score's allowance, for its figures within sites, if there are several."""
_LEAST_SCORED = 0.5
"""Figures on a smaller share of the patients would not be about this cohort."""


def validate_privately(
    consortium: Consortium, study: Study, scores: Sequence[Score], allowance: Allowance
) -> Validation:
    """Measure the first score in full, and any second beside it, on the patients for whom both can be worked out."""
    notes: list[str] = []
    scores = [adapted(score, study, notes.append) for score in scores]
    study = _only_needed(study, scores).model_copy(
        update={"outcome": declared_for(study.outcome, scores, notes.append)}
    )
    binning = consortium.run(
        agree_binning(study, allowance=allowance * _CENSUS_SHARE), "Agreeing on cut points"
    ).binning
    context = study_context(study, binning)
    models = [external_model(context, score) for score in scores]

    notes += consortium.run(_unscored(models, allowance * _COUNTING_SHARE), "Checking the scores", binning)
    surveys = together(_survey(context, allowance * (_SURVEY_SHARE / len(models)), each) for each in models)
    measurings = consortium.run(surveys, "Counting predictions", binning)
    if models[1:]:
        # A row that falls in no stratum of the other score adds nothing.
        others = zip(measurings, models[::-1], strict=True)
        measurings = [replace(each, strata=ByScore(score=other.score)) for each, other in others]

    for_tables = allowance * (1 - _CENSUS_SHARE - _SURVEY_SHARE - _COUNTING_SHARE)
    fields = consortium.run(_measure(models, measurings, for_tables, len(consortium.sites) > 1), "Measuring", binning)
    validation = Validation(
        patients=fields["overall"].patients,
        weighted_by=study.weight,
        sites=len(consortium.sites),
        rounds=consortium.rounds,
        **guarantee_of(study, consortium.simulated),
        notes=tuple(dict.fromkeys(notes)),
        **fields,
    )
    return models[0].trimmed(validation)


def _only_needed(study: Study, scores: Sequence[Score]) -> Study:
    """The study without the predictors that nothing here uses, since each would take a share of the census."""
    needed = {*study.subgroups, *(name for score in scores for name in score.variables)}
    predictors = {name: each for name, each in study.predictors.items() if name in needed}
    return study.model_copy(update={"predictors": predictors or study.predictors, "search": Search()})


def _unscored(models: Sequence[ExternalModel], allowance: Allowance) -> Procedure[list[str]]:
    """Notes on the patients for whom a score cannot be worked out, where they stand out from the noise."""
    constant = models[0].score.model_copy(update={"terms": (), "predictors": {}})
    each = allowance * (1 / (len(models) + 1))
    everyone, *scored = yield from patients_scored([constant, *(model.score for model in models)], each)
    return list(_notes_on_unscored(models, everyone, scored, PLAIN_COUNT * math.sqrt(2) * each.sd))


def _notes_on_unscored(
    models: Sequence[ExternalModel], everyone: float, scored: Sequence[float], least: float
) -> Iterator[str]:
    for model, count in zip(models, scored, strict=True):
        if everyone - count > max(least, 0.5):
            text = (
                f"{model.given.name!r} cannot be worked out for about {min(1 - count / everyone, 1):.0%} of the "
                "patients: a value is outside its `range`, or is missing and has no `typical` value, or a term is not "
                "finite"
            )
            if count < _LEAST_SCORED * everyone:
                raise InputError(text)
            yield f"{text}. They are left out."


def _survey(context: StudyContext, allowance: Allowance, model: ExternalModel) -> Procedure[Measuring]:
    reference = yield from survey(
        context, allowance, model.score, sorted(set(model.card_eta(context.outcome).tolist()))
    )
    if model.given.link.from_regression and np.mean(np.abs(reference.eta) > HISTOGRAM_EDGES[-1]) > MOST_WILD:
        raise InputError(absurd_predictions(model.given))
    return Measuring(context, model.score, reference, "all")


def _measure(
    models: Sequence[ExternalModel], measurings: Sequence[Measuring], allowance: Allowance, adjusted: bool
) -> Procedure[Fields]:
    """Two rounds at most: the pooled tables, and then those within sites."""
    first = measurings[0]
    clear = clear_profiles(first, allowance * _PROFILE_SHARE)
    for_table = allowance * _TABLE_ONE_SHARE
    characteristics = clear_characteristics(first.context, models[0].given, for_table)
    describing = _PROFILE_SHARE * bool(clear) + _TABLE_ONE_SHARE * bool(characteristics)
    # A measurement's noise outweighs its sampling error, so pairing would not earn its share.
    with_pairing = len(models) > 1 and not first.context.outcome.link_type.has_scatter
    each = allowance * ((1 - describing - _PAIRING_SHARE * with_pairing) / len(models))
    scoring = (
        _measure_one(*own, each, place, adjusted) for place, own in enumerate(zip(models, measurings, strict=True))
    )
    profiling = both(
        profiles(first, allowance * _PROFILE_SHARE, clear),
        by_outcome(first.context, first.score, for_table, characteristics),
    )
    pairing = [paired_errors(first, measurings[1], allowance * _PAIRING_SHARE)] if with_pairing else []
    (measured, *rivals), ((found, tables), paired) = yield from both(
        together(scoring), both(profiling, together(pairing))
    )

    fields: Fields = described(measured.pooled) | measured.fields() | {"profiles": found}
    fields["external"] = fields.pop("cross_validation")
    if models[0].given.has_points and not measured.pooled.marks.totals:
        fields |= {"distribution": (), "incidence": ()}
    for model, rival in zip(models[1:], rivals, strict=True):
        fields |= compared(measured, rival, next(iter(paired), None), predict=all(each.predicts for each in models))
        fields["rival"] = model.shown(fields["rival"])
    return fields | {"table_1": private_table_one(first.context, models[0].given, for_table, tables, fields["overall"])}


def _marks(model: ExternalModel, outcome: Outcome) -> Marks:
    eta = model.card_eta(outcome)
    # A table's risks may fall as the total rises, and then a band of risk is no band of totals.
    by_total = model.card and (np.diff(eta) > 0).all()
    return Marks.of_totals(outcome, model.given, eta) if by_total else Marks.of_predictions(outcome, model.score)


def survey_existing(
    context: StudyContext, allowance: Allowance, model: ExternalModel
) -> Procedure[tuple[Existing, list[str]]]:
    """Two rounds, to make a score ready to be measured in a development; with notes on whom it cannot score."""
    share = _COUNTING_SHARE / (_COUNTING_SHARE + _SURVEY_SHARE)
    notes, measuring = yield from both(
        _unscored([model], allowance * share), _survey(context, allowance * (1 - share), model)
    )
    return Existing(measuring, _marks(model, context.outcome), model.predicts), notes


def _measure_one(
    model: ExternalModel, measuring: Measuring, allowance: Allowance, place: int, adjusted: bool
) -> Procedure[Measured]:
    marks = _marks(model, measuring.context.outcome)
    pooling = allowance * (1 - _ADJUSTED_SHARE * adjusted)
    measured = yield from measure_tables(measuring, pooling, marks, None, brief=place > 0)
    if not adjusted:
        return measured
    within = yield from adjusted_for_site(measured.pooled.table, allowance * _ADJUSTED_SHARE, f"validation {place}")
    return replace(measured, within_site=within)
