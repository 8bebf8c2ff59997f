"""The sections for authors: the methods, and the TRIPOD+AI checklist (Collins et al., BMJ 2024)."""

import tomllib
from collections.abc import Collection
from pathlib import Path
from typing import Literal

from fedscore.records import Record
from fedscore.report.follow_up import on_follow_up
from fedscore.report.sampling import on_weights
from fedscore.report.subject import Section, Subject, without_empty_columns
from fedscore.study.predictor import Predictor
from fedscore.terms.grammar import digits

_MOST_PREDICTORS = 200
"""Rows in the table of predictors, so that a study of thousands leaves the page readable."""
_MOST_LEVELS = 12
"""Levels that one cell of that table lists."""
_SMALL_CELLS = "No count under ten is shown, or follows by subtraction."
_NOISED = "Each {}'s part in a sum is bounded, and the sum is given Gaussian noise, so no count is exact."
_SEARCHES = {
    "card": "Cards were found by beam search and their points rounded, on cut points that were agreed from counts on "
    "round numbers, without the outcome.",
    "formula": "Formulas' terms were found by genetic programming, and chosen by beam search to match a shrunken "
    "reference model. Tests of like effect could share a weight.",
    "linear": "An ordinary regression was fitted on all the predictors.",
}


class Item(Record):
    """One item of the checklist."""

    number: str
    topic: str
    sections: tuple[str, ...] = ()
    """The anchors of the sections that supply it."""
    authors: str = ""
    """What the authors must add, since no report can supply it."""
    only: Literal["development", "evaluation"] | None = None
    """The one kind of study that it is for. A development with internal validation is of both kinds."""


def checklist(subject: Subject, anchors: Collection[str]) -> list[Item]:
    """The items for this kind of study, each pointing only to sections that the report has."""
    items = map(Item.model_validate, tomllib.loads(Path(__file__).with_name("tripod.toml").read_text("utf-8"))["items"])
    applies = {None: True, "development": subject.front is not None, "evaluation": bool(subject.validation.performance)}
    return [
        item.model_copy(
            update={
                "sections": kept,
                "authors": item.authors or ("" if kept else "All of it: this run gives nothing for it."),
            }
        )
        for item in items
        if applies[item.only]
        for kept in [tuple(anchor for anchor in item.sections if anchor in anchors)]
    ]


def methods_section(subject: Subject) -> Section:
    """What was done, with the study's predictors and the run's notes."""
    study, search, declared = subject.study, subject.study.search, subject.study.outcome
    meanings = {
        "event": declared.event,
        "no event": declared.non_event,
        "competing event": declared.competing,
        "grades": declared.levels,
    }
    codes = "; ".join(f"{meaning}: {', '.join(values)}" for meaning, values in meanings.items() if values)
    horizon = (
        f" Times are in the column {declared.time}, and the horizon is {digits(subject.validation.horizon)}."
        if subject.validation.horizon
        else ""
    )
    noised = _NOISED.format("patient" if study.patient else "row")
    named = f"{declared.label}, in the column " if declared.label else ""
    paragraphs = [
        f"The outcome is {named}{declared.column} ({declared.kind}{'; ' * bool(codes)}{codes}).{horizon} "
        f"The score's figures come from sums over sites. {noised if subject.private else _SMALL_CELLS}"
    ]
    paragraphs += on_follow_up(subject) + on_weights(subject)
    if subject.private:
        paragraphs += _on_privacy(subject)
    if subject.front is not None:
        # Risk sets never span sites, whatever the study asks for.
        apart = search.baseline == "site" or (subject.validation.horizon and not subject.private)
        baseline = "beside each site's own baseline" if apart else "on one baseline for all sites"
        found = {member.score.form for member in subject.front.listed}
        searches = "".join(f"{_SEARCHES[form]} " for form in search.forms if form in found)
        balance = ", with no correction for class imbalance" * subject.has_events
        paragraphs.append(f"{searches}Terms were fitted {baseline}{balance}. {_on_missing_values(subject)}")
    elif subject.has_events:
        paragraphs.append("The score was tested as it stands, with no correction for class imbalance.")
    listed = list(study.predictors.items())[:_MOST_PREDICTORS]
    rows = [(name, each.label or "", each.unit or "", _values(each), each.direction or "") for name, each in listed]
    more = (
        [f"The study file lists {len(study.predictors) - len(listed):,} more."]
        if len(study.predictors) > len(listed)
        else []
    )
    table = without_empty_columns([("predictor", "label", "unit", "values", "direction"), *rows], "<<<<<")
    return Section("methods", "Methods", [*paragraphs, table, *more, *subject.validation.notes])


def _on_missing_values(subject: Subject) -> str:
    search = subject.study.search
    if not search.imputes:
        informative = ", and may earn points of its own" if search.missing == "informative" else ""
        return f"A missing value counts as the consortium's median or commonest level{informative}."
    marking = "unless missing values tell the sites apart, when it is what imputation expects"
    if subject.score.has_points:
        return (
            f"Each variable has a row for “not measured”. Its worth was fitted to the outcomes, {marking}. Where "
            "hardly any patient lacked the variable, it is what imputation expects too."
        )
    folds = ", anew in each fold" * bool(subject.validation.repeats)
    return (
        f"A missing term is imputed by its regression on the score's other terms, without the outcome{folds}. A shift "
        f"for “not measured” was fitted to the outcomes, {marking}."
    )


def _on_privacy(subject: Subject) -> list[str]:
    """The guarantee, and what it changes in the method."""
    guarantee = subject.validation.guarantee
    if subject.front is None:
        method = "A patient for whom a score cannot be worked out is left out, since no site may refuse on that ground."
    else:
        method = (
            "The search ran on synthetic patients, drawn from a model that was fitted to noised sums. The chosen score "
            "was then refitted on noised sums of all the patients."
        )
    tables = (
        "Metrics are worked out from noised tables of predictions by outcome, and their intervals from a parametric "
        "bootstrap of sampling error and noise together."
    )
    if subject.validation.horizon and not subject.study.outcome.is_delayed:
        tables += " Weights for censoring come from the same tables, over all sites."
    return [f"{guarantee} {method} {tables}"]


def _values(predictor: Predictor) -> str:
    if predictor.levels:
        return ", ".join(predictor.all_levels[:_MOST_LEVELS]) + (
            ", …" if len(predictor.all_levels) > _MOST_LEVELS else ""
        )
    return " to ".join(map(digits, predictor.range)) if predictor.range else "a number"
