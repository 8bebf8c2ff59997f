"""Reading one export of a site's new patients. A faulty row is passed over, and takes no other row with it."""

import hashlib
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from fedscore.arrays import Flags, Integers
from fedscore.data.checking import read_outcome, read_patients, read_predictors
from fedscore.data.cohort import Cohort
from fedscore.data.readers.tables import MOST_RAGGED_SHOWN, Source, Table, is_path, read_table
from fedscore.data.sites import read_measurements
from fedscore.data.values.cells import Column, FaultyRows, Reading
from fedscore.data.values.dates import read_dates
from fedscore.monitoring.outcome_windows import days
from fedscore.records import explained
from fedscore.study.mapping import SiteMapping, is_query
from fedscore.study.spelling import fold
from fedscore.study.study import Study

_TIME_ZONES = days(1)
"""A date names no zone, so it may lie this far after the moment at which its export was written."""


@dataclass(frozen=True, eq=False)
class Export:
    """The sound rows of one export. An outcome that is still blank is NaN."""

    name: str
    """Its path. An export with the name of an earlier one has overwritten it."""
    modified: np.datetime64
    patients: Cohort
    content: bytes
    faulty: int = 0
    faults: tuple[str, ...] = ()
    """How many rows were passed over, and why. The texts quote cells, so they stay at the site."""
    unended: bool = False
    """Whether its last line has no line break, and so may have been cut short."""
    conventions: dict[str, str] = field(default_factory=dict)

    @property
    def digest(self) -> str:
        return hashlib.sha256(self.content).hexdigest()


def read_export(
    study: Study,
    source: Source,
    modified: np.datetime64,
    mapping: SiteMapping | None = None,
    conventions: Mapping[str, str] | None = None,
    *,
    finished: bool = True,
) -> Export:
    """Read an export by the `conventions` of earlier ones. Unless it is `finished`, an unended line is held back.

    Only a fault of the whole file, such as a missing column, is raised.
    """
    mapping, passed_over = mapping or SiteMapping(), FaultyRows()
    expected = mapping.local_names(study.columns)
    layout = study.table.under(mapping.table)
    table = read_table(source, layout, expected=expected, strict=False, database=mapping.database)
    if is_query(source):
        # A database may give the same rows in another order.
        content = np.sort(pd.util.hash_pandas_object(table.cells, index=False)).tobytes()
    elif is_path(source):
        with explained(source):
            content = Path(source).read_bytes()
    else:
        content = pd.util.hash_pandas_object(table.cells).to_numpy().tobytes()
        table = replace(table, rows=pd.RangeIndex(1, len(table) + 1))
    if table.unended and not finished:
        table = table.where(table.rows != table.unended)
    if study.patient:
        table = table.where(~table.cells.duplicated().to_numpy())
    reading = _with_decimal_mark(Reading(table, mapping, passed_over=passed_over, conventions=dict(conventions or {})))
    if measured := read_measurements(study, table, mapping, strict=False):
        # A faulty measurement is left out of its patient's summaries. The patient stays.
        apart = FaultyRows(faults=passed_over.faults)
        measured = _with_decimal_mark(replace(measured, passed_over=apart, conventions=reading.conventions))
    patients = _patients(study, reading, measured if len(table) else None, modified)
    faults = (*table.ragged[:MOST_RAGGED_SHOWN], *dict.fromkeys(passed_over.faults))
    faulty = len(table.ragged) + len(passed_over.rows)
    return Export(table.name, modified, patients, content, faulty, faults, bool(table.unended), reading.conventions)


def _patients(study: Study, reading: Reading, measured: Reading | None, modified: np.datetime64) -> Cohort:
    columns = read_predictors(study, reading, measured)
    dates = read_dates(dated := reading.column(study.date or ""))
    written = modified.astype("datetime64[D]")
    dated.refuse(dates > modified + _TIME_ZONES, f"is in the future: the export was written on {written}")
    ids = read_patients(reading.column(study.patient)) if study.patient else None
    known = ~np.any([_blank(reading.column(name)) for name in (study.outcome.column, study.outcome.time) if name], 0)
    reading.finish()
    outcome, time = np.full((2, len(known)), np.nan)
    outcome[known], given = read_outcome(replace(reading, table=reading.table.where(known)), study.outcome)
    time[known] = given
    reading.finish()
    return Cohort(columns, outcome, time if study.outcome.time else None, ids, dates).take(reading.is_sound)


def _with_decimal_mark(reading: Reading) -> Reading:
    table: Table = reading.table
    if table.separator is None or table.layout.decimal:
        return reading
    mark = reading.convention(f"decimals between {table.separator!r}", table.decimal)
    return replace(reading, table=replace(table, layout=table.layout.model_copy(update={"decimal": mark})))


def _blank(column: Column) -> Flags:
    declared = {fold(code) for code in (*column.reading.table.layout.missing, *column.local.missing)}
    blank = column.is_missing | np.array([fold(text) in declared for text in column.texts])
    return np.asarray(blank[column.codes])


def patient_keys(patients: Cohort) -> Integers:
    """What each row's patient is known by in every table: their id, or without ids their date and predictors."""
    if patients.patient is not None:
        return patients.patient
    assert patients.date is not None
    return row_hashes(patients.date.astype("datetime64[s]"), *patients.columns.values())


def row_hashes(*columns: np.ndarray) -> Integers:
    """A hash of each row's values in these columns."""
    # Adding 0 makes one number of 0 and -0.
    plain = [np.where(np.isnan(each), np.inf, each + 0.0) if each.dtype.kind == "f" else each for each in columns]
    return pd.util.hash_pandas_object(pd.DataFrame(dict(enumerate(plain))), index=False).to_numpy().view(np.int64)
