"""Reading cells as lengths of time: numbers, timedeltas, or dates less the dates that they count from."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedscore.arrays import Flags, Floats
from fedscore.data.values.cells import Column
from fedscore.data.values.dates import read_dates, with_offset
from fedscore.data.values.numbers import read_numbers
from fedscore.study.predictor import Predictor
from fedscore.study.time_units import SECONDS

_WRITTEN = r"-?\d+ days?(?:,? \+?\d\d?:\d\d:\d\d(?:\.\d+)?)?"
"""A timedelta as pandas, R and PostgreSQL write it."""
_SAMPLED = 5
"""The first cells, which show whether a column holds timedeltas."""


def holds_timedeltas(column: Column) -> bool:
    """Whether a column's cells carry their own unit of time."""
    if column.cells.dtype.kind in "iuf":
        return False
    first = column.texts[~column.is_missing][:_SAMPLED]
    typed = column.cells.dtype.kind == "m" or pd.api.types.infer_dtype(column.cells) == "timedelta"
    return typed or bool(len(first) and first.str.fullmatch(_WRITTEN).all())


def read_durations(column: Column, unit: str | None, origin: Column | None = None) -> Floats:
    """Each row's length of time in `unit`. With an `origin`, the column holds the dates on which they end."""
    if origin is not None:
        if unit is None:
            column.reading.faults.append(f"{column.place}: declare the `unit` under [outcome] in which to count these")
        return _counted(_between(origin, column), unit)
    # Where faulty rows are passed over, one of them must not decide how the others are read.
    by_cell = column.reading.passed_over and column.cells.dtype.kind not in "iuf"
    written = _name_a_unit(column)[column.codes] if by_cell else np.full(len(column.cells), holds_timedeltas(column))
    times, number = np.empty(len(written)), Predictor(missing=column.reading.table.layout.missing)
    times[~written] = read_numbers(column.where(~written), number, required=True)
    if written.any():
        times[written] = _counted(_timedeltas(column.where(written)), unit)
        column.refuse(written & (unit is None), "is a timedelta; declare the `unit` under [outcome] to count it in")
    return times


def _name_a_unit(column: Column) -> Flags:
    """Which of `texts` may be timedeltas. pandas takes a bare number for nanoseconds, and fails on a huge hour."""
    texts = column.texts
    return np.asarray((texts.str.contains("day|:|second") & ~texts.str.contains(r"\d{10}:|:\d{10}")).to_numpy(bool))


def _timedeltas(column: Column) -> NDArray[np.timedelta64]:
    texts = column.texts.where(_name_a_unit(column), "")
    lengths = pd.to_timedelta(texts.to_numpy(object), errors="coerce").to_numpy()[column.codes]
    column.refuse(np.isnat(lengths), "is not a length of time, and every row needs one here")
    return np.asarray(lengths)


def _between(origin: Column, column: Column) -> NDArray[np.timedelta64]:
    ends, starts = read_dates(column), read_dates(origin)
    unlike = (with_offset(column) != with_offset(origin)) & ~np.isnat(ends - starts)
    column.refuse(unlike, f"cannot be set against {origin.name!r}; give a time zone in both, or in neither")
    # An end that has only a date is no earlier than a start at some hour of that day.
    return np.asarray(np.where(ends == starts.astype("datetime64[D]"), starts, ends) - starts)


def _counted(lengths: NDArray[np.timedelta64], unit: str | None) -> Floats:
    return np.asarray(lengths / np.timedelta64(1, "s") / SECONDS[unit or "days"], float)
