"""Everything that a report shows, gathered in shared rounds. Each procedure gives some fields of a `Validation`."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both, together
from fedscore.fitting.baseline_hazard import hazard_shapes
from fedscore.fitting.scored import Predictions
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Score
from fedscore.validation.calibration_curve import calibration_groups
from fedscore.validation.distribution import on_everyone
from fedscore.validation.findings import Calibration
from fedscore.validation.grouping import groups, showable
from fedscore.validation.measuring import measure
from fedscore.validation.missing_values import by_missing
from fedscore.validation.sites import SiteGroups, cohorts, forest
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import ByPrediction
from fedscore.validation.subgroups import profile, subgroup
from fedscore.validation.table_one import table_one

Fields: TypeAlias = dict[str, Any]

MOST_PROFILES = 16
"""So many of a score's variables get a figure in the report; a full regression would fill pages."""
_FEWEST_SLOPE_ROUNDS = 3
"""Newton's method needs about so many for a subgroup's calibration slope."""


def gathered(procedures: Iterable[Procedure[Fields]]) -> Procedure[Fields]:
    """The fields of procedures that run side by side."""
    return {name: value for fields in (yield from together(procedures)) for name, value in fields.items()}


def field(name: str, procedure: Procedure[Any]) -> Procedure[Fields]:
    """A procedure's result, as one field."""
    return {name: (yield from procedure)}


def measure_with_calibration(
    context: StudyContext, predictions: Predictions, rounds: int
) -> Procedure[tuple[Performance, Calibration | None]]:
    """`measure`, with the calibration curve and the figures that come from it."""
    performance, fine_groups = yield from both(
        measure(context, predictions, rounds), calibration_groups(context, predictions)
    )
    pooled = performance.pooled | fine_groups.errors()
    if auc := pooled.get("auc"):
        pooled["dxy"] = Estimate(**{end: None if value is None else 2 * value - 1 for end, value in auc})
    return performance.model_copy(update={"pooled": pooled}), fine_groups.calibration()


def by_stratum(
    context: StudyContext,
    site_groups: SiteGroups,
    score: Score,
    predictions: Predictions,
    sites_left_out: Predictions,
    rounds: int,
) -> Procedure[Fields]:
    """The figures of `predictions` by subgroup and by gaps in the score's variables; of `sites_left_out`, by site."""
    names = list(context.study.subgroups)
    # Two rounds go to finding subgroups that are large enough.
    left = max(_FEWEST_SLOPE_ROUNDS, rounds - 2)
    subgroups = together(subgroup(context, predictions, name, left) for name in names)
    forests = together([forest(context, site_groups.slots, sites_left_out, rounds)] if site_groups.slots else [])
    (strata, by_site), gaps = yield from both(both(subgroups, forests), by_missing(context, predictions, score, left))
    return {
        "subgroups": dict(zip(names, strata, strict=True)),
        "by_site": next(iter(by_site), None),
        "by_missing": gaps,
    }


def describe(context: StudyContext, site_groups: SiteGroups, score: Score) -> Procedure[Fields]:
    """The patients: in all, at each site, by each of the score's variables, and in Table 1."""
    shaped = yield from hazard_shapes(context, on_everyone(score))
    outcome, predictions = context.outcome, shaped.given_to(on_everyone(score))

    def overall() -> Procedure[Fields]:
        totals = yield from ask(StratumSums(predictions=predictions, split=ByPrediction(edges=())))
        (group,) = groups(outcome, totals, ["All sites"])
        return {"overall": group.model_copy(update={"predicted": None}) if showable(outcome, totals) else None}

    def profiles() -> Procedure[Fields]:
        names = [name for name in score.variables if name in context.binning.predictors][:MOST_PROFILES]
        found = yield from together(profile(context, predictions, name) for name in names)
        return {"profiles": tuple(filter(None, found))}

    def sites() -> Procedure[Fields]:
        return dict(
            zip(("cohort", "mostly_missing"), (yield from cohorts(context, site_groups, predictions)), strict=True)
        )

    fields = yield from gathered(
        [overall(), profiles(), table_one(context, score, site_groups.slots), *([sites()] if site_groups.sized else [])]
    )
    return fields | {"short_sites": shaped.short_sites or None}
