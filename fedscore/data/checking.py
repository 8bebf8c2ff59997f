"""Checking one table against the study."""

import numpy as np
import pandas as pd

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.data.columns import read_predictor
from fedscore.data.delayed_entry import check_entry, check_intervals, check_same_clock
from fedscore.data.meaning.declared import check_meaning
from fedscore.data.patient_ids import hashed_column
from fedscore.data.repeated_measurements import read_history
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.dates import read_dates
from fedscore.data.values.durations import read_durations
from fedscore.data.values.levels import read_codes
from fedscore.data.values.numbers import read_numbers
from fedscore.errors import InputError
from fedscore.study.outcome import Declaration
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import MISSING_MARKERS
from fedscore.study.study import Study
from fedscore.study.weight_bounds import ClassBounds, bounds_text, row_bounds


def check_cohort(study: Study, reading: Reading, measured: Reading | None = None) -> Cohort:
    """A whole table as one cohort, with its repeated measurements if it has any. One error lists every fault."""
    if not len(reading.table):
        raise InputError(f"{reading.table.name}: there are no rows")
    columns = read_predictors(study, reading, measured)
    outcome, time = read_outcome(reading, study.outcome)
    entry = read_entry(reading, study.outcome, outcome, time)
    date = read_dates(reading.column(study.date)) if study.date else None
    patient = read_patients(reading.column(study.patient)) if study.patient else None
    weight = read_weights(reading.column(study.weight), study.max_weight, outcome) if study.weight else None
    cohort = Cohort(columns, outcome, time, patient, date, weight, entry)
    check_meaning(study, reading, cohort)
    reading.finish()
    check_intervals(study, reading, cohort)
    return cohort


def read_predictors(study: Study, reading: Reading, measured: Reading | None = None) -> dict[str, Floats]:
    """The study's predictors as a cohort holds them. Faults go to the reading."""
    history = read_history(study, reading, measured) if measured else None
    return {name: read_predictor(reading, name, each, history) for name, each in study.predictors.items()}


def read_outcome(reading: Reading, declared: Declaration) -> tuple[Floats, Floats | None]:
    """The outcome as a cohort holds it, and the time if there is one. Faults go to the reading."""
    column = reading.column(declared.column)
    outcome = read_codes(column, declared) if declared.codes else _read_required(column)
    if declared.scale:
        column.refuse(outcome < 0, "is negative, so the outcome can have no `scale`")
        column.refuse((outcome == 0) & (declared.scale == "log"), 'has no logarithm; `scale = "sqrt"` allows 0')
    time = None
    if declared.time:
        column = reading.column(declared.time)
        time = _read_time(column, declared)
        column.refuse(time < 0, "is a negative time")
    return outcome, time


def read_entry(reading: Reading, declared: Declaration, status: Floats, time: Floats | None) -> Floats | None:
    """Each row's time of entry, if the study has delayed entry. Faults go to the reading."""
    if not declared.entry or time is None:
        return None
    column = reading.column(declared.entry)
    entry = _read_time(column, declared)
    check_entry(column, entry, time, status)
    check_same_clock(reading, declared.time or "", declared.entry)
    return entry


def read_weights(column: Column, most: float | ClassBounds | None, outcome: Floats) -> Floats:
    """Each row's sampling weight, trimmed at `most`. Faults go to the column's reading."""
    weights = _read_required(column)
    column.refuse(weights < 0, "is a negative weight")
    if most is None:
        return weights
    bounds = row_bounds(most, outcome)
    if trimmed := np.count_nonzero(weights > bounds):
        column.reading.note(f"{column.place}: `max_weight` trims {trimmed:,} of the weights, to {bounds_text(most)}")
    return np.minimum(weights, bounds)


def _read_time(column: Column, declared: Declaration) -> Floats:
    origin = column.reading.column(declared.origin) if declared.origin else None
    return read_durations(column, declared.time_unit, origin)


def _read_required(column: Column) -> Floats:
    return read_numbers(column, Predictor(missing=column.reading.table.layout.missing), required=True)


def read_patients(column: Column) -> Integers:
    """A hash of each row's id. A patient may have several rows, but not the same row twice."""
    table = column.reading.table
    unnamed = (column.texts.str.lower().isin(MISSING_MARKERS).to_numpy(bool) | column.errors)[column.codes]
    column.refuse(unnamed, "does not name a patient")
    patients = hashed_column(column)
    again = pd.Index(patients).duplicated(keep=False) & ~unnamed
    if again.any():
        twice = again.copy()
        twice[again] = table.cells[again].duplicated(keep=False)
        column.refuse(twice, "is a duplicate patient: these rows are the same in every column")
        count = len(np.unique(patients[again]))
        who = "one patient has" if count == 1 else f"{count:,} patients have"
        column.reading.note(f"{column.place}: {who} several rows, which stay in one fold")
    return patients
