"""Reading an estimator's `X`, and refusing the columns that may not mean what they would be taken for."""

from collections.abc import Iterator, Mapping
from typing import Any

import pandas as pd

from fedscore.arrays import Floats
from fedscore.data.columns import read_predictor
from fedscore.data.meaning.declared import undeclared_numbers
from fedscore.data.meaning.doubt import Doubt
from fedscore.data.meaning.numbers import is_id, number_doubts
from fedscore.data.meaning.rows import start_doubts
from fedscore.data.meaning.standards import standard_reason
from fedscore.data.readers.tables import read_table
from fedscore.data.values.cells import Column, Reading
from fedscore.study.bins import SMALL_CELL
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import listed


def reading_of(frame: pd.DataFrame) -> Reading:
    """The start of a reading of `X`."""
    return Reading(read_table(frame, name="X"))


def read_frame(
    reading: Reading,
    predictors: Mapping[str, Predictor],
    declared: Mapping[str, Mapping[str, Any]],
    follow_up: Floats | None,
    *,
    is_regression: bool = False,
) -> dict[str, Floats]:
    """Each predictor's values. `follow_up` is each row's time, if it is followed from 0. One error lists all faults."""
    columns = {name: read_predictor(reading, name, each) for name, each in predictors.items()}
    doubts: list[Doubt] = []
    for name, each in predictors.items():
        if not each.levels:
            doubts += number_doubts(name, reading.column(name), each, columns[name])
        elif "levels" not in declared.get(name, {}):
            doubts += _text_doubts(reading.column(name))
    if follow_up is not None:
        bare = undeclared_numbers(predictors, reading, columns)
        doubts += start_doubts("X", "time", follow_up, bare, bare, None)
    reading.faults.extend(doubt.for_estimator for doubt in doubts if is_regression or not doubt.is_lone)
    reading.finish()
    return columns


def notes_on_codes(predictors: Mapping[str, Predictor], declared: Mapping[str, Mapping[str, Any]]) -> Iterator[str]:
    """A note on each column in which codes for a missing value were found, and not declared."""
    for name, each in predictors.items():
        if each.missing and "missing" not in declared.get(name, {}):
            yield f"In {name!r}, {listed(each.missing)} counts as a missing value."


def _text_doubts(column: Column) -> Iterator[Doubt]:
    if isinstance(column.cells.dtype, pd.CategoricalDtype):
        return
    reason = standard_reason(column.name, column.reading.table)
    if not reason and len(column.distinct) > SMALL_CELL and is_id(column.name, column.texts):
        reason = "it is an id"
    if reason:
        remedy = "take it out of X. If it is a category, give it a categorical type"
        yield Doubt(f"{column.place}: is not a predictor, since {reason}", in_estimator=remedy)
