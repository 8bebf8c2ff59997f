"""Drafting a study from a table."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.data.checking import read_outcome
from fedscore.data.columns import read_predictor
from fedscore.data.drafting.column_options import ColumnOptions, header_names
from fedscore.data.drafting.doubts import column_doubts, encoding_doubts, follow_up_doubts, limit_doubts
from fedscore.data.drafting.labels import with_labels
from fedscore.data.drafting.outcome import OutcomeOptions, draft_outcome
from fedscore.data.drafting.predictor import draft_columns
from fedscore.data.meaning.events import reverses_adam
from fedscore.data.meaning.rows import mixed_row_doubts, patient_numbers, repeated_id
from fedscore.data.readers.tables import Source, is_path, read_table
from fedscore.data.sites import read_sites
from fedscore.data.values.cells import Note, Reading, ignore_note
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.study.layout import Layout
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import listed
from fedscore.study.study import Study, save_study, study_text

LEAKAGE_AGREEMENT = 0.95
"""An AUC or a rank correlation that one predictor hardly ever reaches unless it leaks the outcome."""
_FEWEST_ROWS, _FEWEST_PER_CLASS = 20, 5
"""With fewer, a predictor may agree that well with the outcome by chance."""


def draft_study(
    source: Source,
    options: OutcomeOptions,
    *,
    site: str | None = None,
    patient: str | None = None,
    date: str | None = None,
    weight: str | None = None,
    ignore: Sequence[str] = (),
    said: ColumnOptions | None = None,
    layout: Layout | None = None,
    note: Note = ignore_note,
) -> Study:
    """A study with no range or observed extreme, and few rare levels. A note reports each choice.

    Where the table does not make a column's meaning plain, one error lists every doubt with the option that settles it.
    """
    follow_up = (options.time, options.entry, options.origin)
    roles = [name for name in (options.column, *follow_up, site, patient, date, weight) if name]
    table = read_table(source, layout, expected=[*roles, *ignore])
    said, ignored = (said or ColumnOptions()).spelt_as(table), header_names(table, ignore)
    settled = {"numbers": tuple(said.numbers), "not_missing": said.not_missing or None}
    table = replace(table, layout=table.layout.under(Layout.model_validate(settled)))
    notes: list[str] = []
    reading = Reading(table, note=notes.append)
    spelt = {name: reading.column(name).name.strip() for name in roles}
    reading.finish()
    _refuse_idle_names(said, [*ignored, *spelt.values()])
    others = [column for at, column in reading.table_columns().items() if at not in reading.taken]
    sites = reading.column(site).spellings()[0] if site else None
    ids = (
        reading.column(patient)
        if patient
        else repeated_id([each for each in others if not said.names(each.name)], sites)
    )

    outcome = draft_outcome(reading, options, said.missing.get(spelt[options.column], ()))
    drafts = draft_columns(
        [each for each in others if each is not ids and each.name.strip() not in ignored], sites, said
    )
    doubts = [] if isinstance(outcome, Declaration) else outcome
    patients = patient_numbers(ids, sites) if ids else None
    doubts += mixed_row_doubts(others, patients)
    doubts += follow_up_doubts(reading, options, outcome, patients, drafts, others)
    doubts += column_doubts(table, drafts, said, is_weighted=bool(weight))
    doubts += encoding_doubts(table, drafts, outcome)
    if doubts or not isinstance(outcome, Declaration):
        lines = [doubt.for_init for doubt in (*doubts, *limit_doubts(table, drafts))]
        raise InputError(
            "\n".join([f"{table.name}: no study is written, since not all of its meaning is plain", *lines])
        )

    if ids and not patient:
        patient = ids.name.strip()
        notes.append(f"{patient!r} is taken for the patient's id, so that a patient's rows stay in one fold")
    layout = table.layout
    if reverses_adam(outcome.column, outcome):
        layout = layout.under(Layout(adam=False))
        notes.append(
            f"in ADaM's CNSR 0 is the event, so this score would be for being censored if {table.name} is ADaM"
        )
    for text in dict.fromkeys(notes):
        note(text)
    if not drafts.predictors:
        raise InputError(f"{table.name}: no column is fit to be a predictor")
    with explained(table.name):
        study = Study(
            name=Path(source).name.lstrip(".").split(".")[0] if is_path(source) else "study",
            site=site,
            patient=patient,
            date=date,
            weight=weight,
            table=layout,
            outcome=outcome,
            predictors=drafts.predictors,
        )
    study = with_labels(study, table, options.label, note)
    for name in _leaking_predictors(study, Reading(table)):
        note(f"{name!r} gives the outcome away; unless it is known before the outcome, leave it out with --ignore")
    note(_outside_guarantee(study))
    return study


def _refuse_idle_names(said: ColumnOptions, no_predictors: Sequence[str]) -> None:
    if idle := [name for name in said.categories if name in no_predictors]:
        raise InputError(f"{listed(idle)} is no predictor here, so --category has no effect")


def _outside_guarantee(study: Study) -> str:
    read = [name for name, each in study.predictors.items() if each.levels]
    read += [study.outcome.column] * bool(study.outcome.codes)
    levels = f", and the levels of {listed(read)}," if read else ""
    return (
        f"the choice and types of columns{levels} come from this table without noise. A study file is outside the "
        "privacy guarantee, so read it before you share it"
    )


def save_draft(study: Study, path: Path, table: Path, *, force: bool = False) -> None:
    """Write a draft, and then check its table: most faults are put right in the file that has been written."""
    with explained(path):
        if path.exists() and path.samefile(table):
            raise ValueError("this is the table; name another file for the study")
        if path.exists() and not force and path.read_bytes() != study_text(study).encode():
            raise ValueError("exists and differs from this draft; give --force to replace it")
    save_study(study, path)
    try:
        read_sites(study, table)
    except InputError as error:
        raise InputError(
            f"{error}\n{path} is written; put these right there or in the table, then run `fedscore check`"
        ) from None


def _leaking_predictors(study: Study, reading: Reading) -> list[str]:
    status, time = read_outcome(reading, study.outcome)
    outcomes = [status] if time is None else [(status == 1) * 1.0, time]
    columns = {name: read_predictor(reading, name, predictor) for name, predictor in study.predictors.items()}
    return [
        name
        for name, values in columns.items()
        if any(_leaks_outcome(values, bool(study.predictors[name].levels), outcome) for outcome in outcomes)
    ]


def _leaks_outcome(values: Floats, category: bool, outcome: Floats) -> bool:
    """Whether the values, or merely which of them are missing, all but determine the outcome."""
    groups = np.nan_to_num(values, nan=-1) if category else np.isnan(values)
    if _only_with_the_event(groups, outcome):
        return True
    means = pd.Series(outcome).groupby(groups).transform("mean")
    return any(
        _agreement(pd.DataFrame({"x": each, "y": outcome}).dropna()) >= LEAKAGE_AGREEMENT for each in (values, means)
    )


def _only_with_the_event(groups: Floats, outcome: Floats) -> bool:
    """Whether all of a sizeable group had a minority's event, as those with a grade of its severity do."""
    if set(np.unique(outcome)) != {0, 1} or outcome.mean() > 0.5:
        return False
    found = pd.Series(outcome).groupby(groups).agg(["size", "min"])
    return bool(((found["size"] >= _FEWEST_ROWS) & (found["min"] == 1)).any())


def _agreement(pairs: pd.DataFrame) -> float:
    """The AUC for an outcome with two values, and Spearman's correlation for any other."""
    if len(pairs) < _FEWEST_ROWS or pairs.nunique().min() < 2:
        return 0
    ranks = pairs.rank()
    if pairs["y"].nunique() > 2:
        return abs(ranks["x"].corr(ranks["y"]))
    groups = ranks["x"].groupby(pairs["y"])
    return 0.5 + float(np.ptp(groups.mean())) / len(pairs) if groups.size().min() >= _FEWEST_PER_CLASS else 0
