"""Applying a score to a table of patients."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from fedscore.arrays import Columns, Flags, Integers
from fedscore.data.columns import identifiers, read_columns
from fedscore.data.readers.tables import Source, Table, read_table
from fedscore.errors import InputError
from fedscore.scores.predicting.scale import Scale
from fedscore.scores.printing.layout import NOT_MEASURED
from fedscore.scores.printing.text import counted
from fedscore.scores.score import NOTHING_KNOWN, Score
from fedscore.scores.structure.rare_levels import unscored_patients
from fedscore.study.layout import Layout
from fedscore.terms.grammar import digits


@dataclass(frozen=True)
class Tabulated:
    """The predictions, with notes on values that the score did not take as they stood."""

    frame: pd.DataFrame
    notes: tuple[str, ...]
    unscored: tuple[str, ...] = ()
    """Those of the notes that name rows with no prediction."""


@dataclass(frozen=True)
class Patients:
    """A table, read as a score's predictors."""

    table: Table
    columns: Columns
    notes: tuple[str, ...]


def read_patients(score: Score, patients: Source, layout: Layout | None = None) -> Patients:
    """Read the columns that the score asks for. A missing value that it cannot score is an error."""
    asked, notes = {name: score.predictors[name] for name in score.variables}, list[str]()
    table = read_table(patients, layout, expected=[*asked, *(name for each in asked.values() for name in each.sources)])
    columns = read_columns(table, asked, note=notes.append)
    return Patients(table, columns, (*notes, *_imputation_notes(score, table, columns)))


def tabulate(
    score: Score, patients: Source, layout: Layout | None = None, keep: tuple[str, ...] = (), scale: Scale | None = None
) -> Tabulated:
    """A row a patient: the columns to `keep` and the study's patient id, as text, and then what the score gives."""
    read = read_patients(score, patients, layout)
    table, totals = read.table, score.totals(read.columns, np.arange(len(read.table)))
    _refuse(table, ~np.isfinite(totals), "the formula has no finite value here")
    competing = score.competing_totals(read.columns, np.arange(len(table)))
    given: dict[str, Any] = score.results(totals, competing)
    if "competing_points" in given and not any((each.competing or 0) % 1 for each in score.terms):
        given["competing_points"] = given["competing_points"].round().astype(int)
    if "points" in given and not (score.points(np.array([each.weight for each in score.terms])) % 1).any():
        given["points"] = given["points"].round().astype(int)
    if score.bands:
        names = pd.Index([band.name for band in score.bands])
        given["band"] = pd.Categorical.from_codes(score.band_places(totals, competing), names, ordered=True)
    if scale:
        given["scale"] = scale.of(given[score.link.quantity], score.link.quantity)
    results = list(given)
    given["missing"] = gaps = count_missing(read.columns, len(table))
    kept = dict.fromkeys([score.patient, *keep] if score.patient and score.patient in table else keep)
    if clash := kept.keys() & given.keys():
        raise InputError(f"{table.name}: column {clash.pop()!r} cannot be kept, since the score gives one of that name")
    index = patients.index if isinstance(patients, pd.DataFrame) else None
    frame, unscored = pd.DataFrame({name: identifiers(table, name) for name in kept} | given, index), []
    blank = list(unscored_patients(score.predictors, read.columns))
    if score.needs_a_value and (empty := gaps == len(read.columns)).any():
        blank.append((NOTHING_KNOWN, empty))
    for cause, rows in blank:
        frame = frame.astype({name: "Int64" for name in results if pd.api.types.is_integer_dtype(frame[name])})
        frame.loc[rows, results] = np.nan
        unscored.append(_naming_rows(table, rows, cause))
    return Tabulated(frame, (*score.whose, *read.notes, *unscored), tuple(unscored))


def count_missing(columns: Columns, rows: int) -> Integers:
    """How many of the columns each row lacks."""
    return sum((np.isnan(values) for values in columns.values()), np.zeros(rows, np.int64))


def _imputation_notes(score: Score, table: Table, columns: Columns) -> list[str]:
    notes, imputed = [], score.used_imputation.variables if score.used_imputation else set()
    scored = (count_missing(columns, len(table)) < len(columns)) | (not score.needs_a_value)
    for name, values in columns.items():
        declared, missing = score.predictors[name], np.isnan(values)
        if name not in score.scored_when_missing and missing.any():
            if declared.typical is None:
                _refuse(table, missing, f"{name!r} is missing, and the score gives it no typical value")
            treated = "is imputed" if name in imputed else "counts as its typical value"
            if score.has_points and score.imputation:
                treated = f'gets the points for "{NOT_MEASURED}"'
            if count := int((missing & scored).sum()):
                notes.append(f"{name!r} is missing in {counted(count, 'row')}, and {treated}.")
        if declared.fitted and (beyond := int(((values < declared.fitted[0]) | (values > declared.fitted[1])).sum())):
            ends = " to ".join(map(digits, declared.fitted))
            notes.append(f"{name!r} is beyond {ends} in {counted(beyond, 'row')}, and counts as the nearer end.")
    return notes


def _refuse(table: Table, faulty: Flags, cause: str) -> None:
    if faulty.any():
        raise InputError(_naming_rows(table, faulty, cause))


def _naming_rows(table: Table, rows: Flags, cause: str) -> str:
    more = f" (and {counted(int(rows.sum()) - 1, 'other row')})" if rows.sum() > 1 else ""
    return f"{table.name}: row {table.rows[int(rows.argmax())]}{more}: {cause}"
