"""Reading cells as lengths of time: numbers, timedeltas, or dates less the dates that they count from."""

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.data.values.cells import Column
from fedscore.data.values.dates import have_offset, read_dates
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
    if origin is None and not holds_timedeltas(column):
        return read_numbers(column, Predictor(missing=column.reading.table.layout.missing), required=True)
    if origin is None:
        # A bare number would be taken for nanoseconds.
        texts = column.texts.where(column.texts.str.contains(r"day|:|second"), "")
        lengths = pd.to_timedelta(texts.to_numpy(object), errors="coerce").to_numpy()[column.codes]
        column.refuse(np.isnat(lengths), "is not a length of time, and every row needs one here")
    else:
        if len(have_offset(column) | have_offset(origin)) > 1:
            column.reading.faults.append(f"{column.place} and {origin.place}: give a time zone in both, or in neither")
        ends, starts = read_dates(column), read_dates(origin)
        # An end that has only a date is no earlier than a start at some hour of that day.
        lengths = np.where(ends == starts.astype("datetime64[D]"), starts, ends) - starts
    if unit is None:
        column.reading.faults.append(f"{column.place}: declare the `unit` under [outcome] in which to count these")
    return np.asarray(lengths / np.timedelta64(1, "s") / SECONDS[unit or "days"], float)
