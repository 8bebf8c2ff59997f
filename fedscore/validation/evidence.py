"""Everything that a report shows, gathered in shared rounds. Each procedure gives some fields of a `Validation`."""

from collections.abc import Iterable
from typing import Any, TypeAlias

from fedscore.fitting.baseline import hazard_shapes
from fedscore.queries.parts import Predictions
from fedscore.queries.rounds import Procedure, ask, both, together
from fedscore.queries.setting import Setting
from fedscore.queries.splits import ByPrediction
from fedscore.queries.strata import Tallying
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Score
from fedscore.validation.calibration import climb
from fedscore.validation.distribution import on_everyone
from fedscore.validation.findings import Calibration
from fedscore.validation.grouping import groups, showable
from fedscore.validation.measuring import measure
from fedscore.validation.predictors import profile, subgroup
from fedscore.validation.sites import Roster, cohorts, forest

Fields: TypeAlias = dict[str, Any]

_MOST_PROFILES = 16


def gathered(procedures: Iterable[Procedure[Fields]]) -> Procedure[Fields]:
    """The fields of procedures that run side by side."""
    return {name: value for fields in (yield from together(procedures)) for name, value in fields.items()}


def field(name: str, procedure: Procedure[Any]) -> Procedure[Fields]:
    """A procedure's result, as one field."""
    return {name: (yield from procedure)}


def examine(
    setting: Setting, predictions: Predictions, rounds: int
) -> Procedure[tuple[Performance, Calibration | None]]:
    """`measure`, with the calibration curve and the figures that come from it."""
    performance, ladder = yield from both(measure(setting, predictions, rounds), climb(setting, predictions))
    pooled = performance.pooled | ladder.errors()
    if auc := pooled.get("auc"):
        pooled["dxy"] = Estimate(**{end: None if value is None else 2 * value - 1 for end, value in auc})
    return performance.model_copy(update={"pooled": pooled}), ladder.calibration()


def by_stratum(
    setting: Setting, roster: Roster, predictions: Predictions, travelling: Predictions, rounds: int
) -> Procedure[Fields]:
    """The figures of `predictions` in the study's subgroups, and those of `travelling` at each site."""
    names = list(setting.study.subgroups)
    # Two rounds go to finding subgroups that are large enough.
    subgroups = together(subgroup(setting, predictions, name, max(3, rounds - 2)) for name in names)
    forests = together([forest(setting, roster.slots, travelling, rounds)] if roster.slots else [])
    strata, by_site = yield from both(subgroups, forests)
    return {"subgroups": dict(zip(names, strata, strict=True)), "by_site": next(iter(by_site), None)}


def describe(setting: Setting, roster: Roster, score: Score) -> Procedure[Fields]:
    """The patients: in all, at each site, and by each of the score's variables."""
    shaped = yield from hazard_shapes(setting, on_everyone(score))
    outcome, predictions = setting.outcome, shaped.given_to(on_everyone(score))

    def overall() -> Procedure[Fields]:
        tally = yield from ask(Tallying(predictions=predictions, split=ByPrediction(edges=())))
        (group,) = groups(outcome, tally, ["All sites"])
        return {"overall": group.model_copy(update={"predicted": None}) if showable(outcome, tally) else None}

    def profiles() -> Procedure[Fields]:
        names = [name for name in score.variables if name in setting.grid.axes][:_MOST_PROFILES]
        found = yield from together(profile(setting, predictions, name) for name in names)
        return {"profiles": tuple(filter(None, found))}

    def sites() -> Procedure[Fields]:
        return dict(zip(("cohort", "mostly_missing"), (yield from cohorts(setting, roster, predictions)), strict=True))

    fields = yield from gathered([overall(), profiles(), *([sites()] if roster.sized else [])])
    return fields | {"short_sites": shaped.short_sites or None}
