"""Describing all the patients of a private study by the final score."""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, both
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import attainable
from fedscore.validation.distribution import with_interval
from fedscore.validation.evidence import Fields
from fedscore.validation.findings import Group, Incidence
from fedscore.validation.private.bands import Banded, Marks, banded
from fedscore.validation.private.bootstrap import variance
from fedscore.validation.private.columns import by_missing, clear_gaps, clear_profiles, profiles
from fedscore.validation.private.reference import Reference
from fedscore.validation.private.scatter import with_scatter
from fedscore.validation.private.table import Measuring
from fedscore.validation.private.table_one import by_outcome, clear_characteristics, private_table_one
from fedscore.validation.proportional_hazards import ProportionalHazards, Trend, trend_of

Counted = TypeVar("Counted", Group, Incidence)

_SCATTER_SHARE = 0.5
_GAPS_SHARE = 0.35
"""Of what the scatter leaves, if the patients with and without gaps would stand out from the noise."""
_TABLE_ONE_SHARE = 0.35
"""Of what those leave, if any predictor by outcome would stand out from the noise."""
_PROFILE_SHARE = 0.4
"""Of the rest, if any profile would stand out from the noise."""


def describe_patients(
    context: StudyContext, allowance: Allowance, synthetic: Cohort, score: Score
) -> Procedure[tuple[Score, Fields]]:
    """One round, for the score with its scatter if it needs one, and the fields of a `Validation` on all patients."""
    outcome = context.outcome
    measuring = Measuring(context, score, Reference.of(outcome, score, synthetic), "all")
    marks = Marks.of_predictions(outcome, score)
    if score.has_points and score.scale > 0 and not score.link.needs_competing:
        marks = Marks.of_totals(
            outcome, score, (score.linear_predictor(attainable(score)) - outcome.centre) / outcome.unit
        )
    rest = allowance * (1 - _SCATTER_SHARE * outcome.link_type.has_scatter)
    for_gaps = rest * _GAPS_SHARE
    with_gaps = clear_gaps(measuring, for_gaps)
    rest *= 1 - _GAPS_SHARE * with_gaps
    for_table = rest * _TABLE_ONE_SHARE
    characteristics = clear_characteristics(context, score, for_table)
    rest *= 1 - _TABLE_ONE_SHARE * bool(characteristics)
    clear = clear_profiles(measuring, rest * _PROFILE_SHARE)
    banding = banded(measuring, rest * (1 - _PROFILE_SHARE * bool(clear)), marks)
    (finished, tables), (bands, (found, gaps)) = yield from both(
        both(
            with_scatter(context, allowance * _SCATTER_SHARE, synthetic, score),
            by_outcome(context, score, for_table, characteristics),
        ),
        both(
            banding, both(profiles(measuring, rest * _PROFILE_SHARE, clear), by_missing(measuring, for_gaps, with_gaps))
        ),
    )
    fields = _with_total(described(bands), context.binning.patients)
    table = private_table_one(context, score, for_table, tables, fields["overall"])
    return finished, fields | {"profiles": found, "table_1": table, "by_missing": gaps}


def _with_total(fields: Fields, patients: int) -> Fields:
    """The counts, scaled to add up to the census's number of patients, which holds far less noise than their sum."""
    overall: Group = fields["overall"]
    events = overall.events and round(overall.events * patients / overall.patients)

    def scaled(parts: Sequence[Counted], key: str, total: int | None) -> list[Counted]:
        if total is None or not parts:
            return list(parts)
        reached = np.cumsum([0, *(getattr(each, key) for each in parts)])
        counts = np.diff((reached * total / max(reached[-1], 1)).round()).astype(int).tolist()
        return [each.model_copy(update={key: count}) for each, count in zip(parts, counts, strict=True)]

    groups = scaled(scaled(fields.get("distribution", ()), "patients", patients), "events", events)
    return fields | {
        "overall": overall.model_copy(update={"patients": patients, "events": events}),
        "distribution": tuple(
            each.model_copy(update={"events": each.events and min(each.events, each.patients)}) for each in groups
        ),
        "incidence": tuple(scaled(fields.get("incidence", ()), "patients", patients)),
    }


def described(bands: Banded) -> Fields:
    """The patients in all and by band, and for a time to an event their incidence and the test of their hazards."""
    measuring = bands.table.measuring
    fields: Fields = {"overall": bands.overall(), "horizon": measuring.context.outcome.horizon}
    if not measuring.score.terms:
        return fields
    hazards = None
    if (trend := bands.table.outcomes.trend(bands.table.points)) is not None:
        known = np.isfinite([trend[0], spread := variance(trend)]).all()
        hazards = ProportionalHazards(score=trend_of(trend[0], spread) if known else Trend(), terms={})
    groups = tuple(with_interval(measuring.score, group) for group in bands.groups())
    return fields | {"distribution": groups, "incidence": bands.incidence(), "proportional_hazards": hazards}
