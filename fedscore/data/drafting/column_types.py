"""Predictors declared from a data frame's types."""

import numpy as np
import pandas as pd

from fedscore.data.readers.tables import read_table
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.numbers import read_numbers
from fedscore.errors import InputError
from fedscore.study.level_order import plain_order
from fedscore.study.limits import MOST_LEVELS
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import as_text

NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
_MOST_NUMERIC_CODES = 10
"""Text with more distinct numerals than this holds measurements, and not a category's codes."""


def describe_predictors(frame: pd.DataFrame) -> dict[str, Predictor]:
    """Every column of a data frame as a predictor, with every level that it holds."""
    reading = Reading(read_table(frame, name="X"))
    predictors = {name: _describe(reading.column(name)) for name in reading.table.header}
    reading.finish()
    return predictors


def with_plain_order(name: str, predictor: Predictor) -> Predictor:
    """A column's predictor with its levels in their plain order, if they have one and the column declares none."""
    levels = list(predictor.levels or ())
    if predictor.ordered or not (rising := plain_order(name, levels)):
        return predictor
    # Categories that someone has listed from the highest down stay so, since a `direction` follows the list.
    falling = levels == rising[::-1] and levels != sorted(levels)
    return predictor.model_copy(update={"levels": tuple(levels if falling else rising), "ordered": True})


def _describe(column: Column) -> Predictor:
    cells = column.cells
    if isinstance(cells.dtype, pd.CategoricalDtype):
        levels = list(map(as_text, cells.cat.categories))
    elif (held := pd.api.types.infer_dtype(cells)) == "boolean":
        levels = ["false", "true"]
    elif held in NUMERIC or _spells_numbers(column):
        read_numbers(column, Predictor())
        return Predictor()
    elif held.startswith(("date", "time", "period", "complex")):
        raise InputError(f"{column.place}: {held} values cannot be a predictor; turn them into numbers")
    else:
        levels = sorted(column.texts)
    levels = [level for level in dict.fromkeys(levels) if level]
    if len(levels) > MOST_LEVELS:
        raise InputError(f"{column.place}: {len(levels):,} levels, but the limit is {MOST_LEVELS:,}; is it an id?")
    ordered = isinstance(cells.dtype, pd.CategoricalDtype) and cells.cat.ordered
    return Predictor(levels=tuple(levels) or None, ordered=bool(ordered and levels))


def _spells_numbers(column: Column) -> bool:
    """Whether text holds measurements, as it does where a "?" kept a reader from seeing numbers."""
    texts = column.texts[~column.is_missing]
    measured = len(texts) > _MOST_NUMERIC_CODES or np.any(column.typed)
    return bool(measured and pd.to_numeric(texts, errors="coerce").notna().all())
