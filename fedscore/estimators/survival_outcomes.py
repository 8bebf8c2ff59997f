"""Reading `ScoreSurvival`'s y: a data frame of events, times and entries, or a scikit-survival structured array."""

import re
from collections.abc import Mapping
from typing import Any

import pandas as pd

from fedscore.data.checking import read_entry, read_outcome
from fedscore.data.cohort import Cohort
from fedscore.data.meaning.events import is_adam_flag
from fedscore.data.meaning.names import name_words
from fedscore.data.meaning.numbers import time_doubts
from fedscore.data.readers.data_frames import as_pandas
from fedscore.data.readers.tables import read_table
from fedscore.data.values.cells import Reading
from fedscore.data.values.durations import holds_timedeltas
from fedscore.errors import InputError
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import listed


def read_follow_up(y: Any, declared: Declaration) -> tuple[Declaration, Cohort]:
    """The outcome, which has delayed entry if y has; and the rows, without predictors. Every column must be used."""
    reading = Reading(read_table(_frame(as_pandas(y, "y")), name="y"))
    declared = declared.model_copy(update={"entry": "entry" if reading.has("entry") else None})
    column = reading.column("time")
    if holds_timedeltas(column):
        declared = declared.model_copy(update={"unit": declared.unit or "days"})
    doubts = time_doubts("time", column, has_entry=bool(declared.entry), has_unit=bool(declared.unit))
    reading.faults.extend(doubt.for_estimator for doubt in doubts)
    status, time = read_outcome(reading, declared)
    entry = read_entry(reading, declared, status, time)
    if unread := [name for place, name in enumerate(reading.table.header) if place not in reading.taken]:
        reading.faults.append(
            f"y: cannot use {listed(unread)}; give only 'time', 'event' and, for delayed entry or the start of a "
            "start-stop row, 'entry'. Sampling weights go in `sample_weight`"
        )
    reading.finish()
    return declared, Cohort({}, status, time, entry=entry)


def _frame(y: Any) -> pd.DataFrame:
    if isinstance(y, pd.DataFrame | Mapping):
        return pd.DataFrame(y)
    if len(names := getattr(getattr(y, "dtype", None), "names", None) or ()) < 2:
        raise InputError(
            'y should be a data frame with the columns "time" and "event", or a structured array of events and times'
        )
    # A first field that is true or false is the event whatever it is called. Otherwise names that say so come first.
    if y.dtype[0].kind != "b" and {"time", "event"} <= set(names):
        return pd.DataFrame(y)
    first: str = y.dtype.names[0]
    if is_adam_flag(first) or re.fullmatch(r"(is )?(censored|alive)", name_words(first)):
        raise InputError(f"y: {first!r} may be true for no event; make it true for the event, and name it 'event'")
    return pd.DataFrame(y).set_axis(["event", "time", *names[2:]], axis=1)
