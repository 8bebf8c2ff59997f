"""Predictors declared from a data frame's types."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from fedscore.data.drafting.predictor import is_numeric, unit_of
from fedscore.data.meaning.missing_codes import plain_codes, spelt_codes, without_codes
from fedscore.data.readers.tables import read_table
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.numbers import read_numbers
from fedscore.errors import InputError
from fedscore.study.level_order import plain_order
from fedscore.study.limits import MOST_LEVELS
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import UNKNOWN, as_text, fold

NUMERIC = ("floating", "integer", "mixed-integer-float", "decimal", "empty")
_NUMBER_KEYS = {"unit", "range", "cuts", "beyond_limit"}
"""The keys that only a number has."""
_MOST_NUMERIC_CODES = 10
"""Text with more distinct numerals than this holds measurements, and not a category's codes."""


def describe_predictors(
    frame: pd.DataFrame, declared: Mapping[str, Mapping[str, Any]] | None = None
) -> dict[str, Predictor]:
    """Every column of a data frame as a predictor, with every level that it holds. Some keys may be `declared`."""
    return describe_columns(Reading(read_table(frame, name="X")), declared or {})


def describe_columns(reading: Reading, declared: Mapping[str, Mapping[str, Any]]) -> dict[str, Predictor]:
    """The same in a reading that may go on, unless this finds a fault."""
    predictors = {name: _describe(reading.column(name), declared.get(name, {})) for name in reading.table.header}
    if reading.faults:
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


def _describe(column: Column, declared: Mapping[str, Any]) -> Predictor:
    cells = column.cells
    typed = isinstance(cells.dtype, pd.CategoricalDtype)
    held = pd.api.types.infer_dtype(cells)
    if held == "boolean":
        return Predictor(levels=("false", "true"))
    if held.startswith(("date", "time", "period", "complex")):
        raise InputError(f"{column.place}: {held} values cannot be a predictor; turn them into numbers")
    given, kept = (tuple(map(as_text, np.ravel(declared.get(key, ())).tolist())) for key in ("missing", "levels"))
    if held in NUMERIC:
        values = read_numbers(column, Predictor(missing=given))
        plain = () if kept or "range" in declared else plain_codes(column.name, values, column.reading.table)
        return Predictor(missing=(*given, *plain))
    codes = tuple(code for code in spelt_codes(column) if fold(code) not in map(fold, (*given, *kept)))
    column = without_codes(column, (*given, *codes))
    if not (typed or kept) and (_NUMBER_KEYS & declared.keys() or _spells_numbers(column)):
        return Predictor(missing=(*given, *codes), unit=unit_of(column))
    gaps = set(map(fold, ("", *given, *codes, *(() if typed else UNKNOWN))))
    levels = list(map(as_text, cells.cat.categories)) if typed else sorted(column.texts)
    levels = [level for level in dict.fromkeys(levels) if fold(level) not in gaps]
    if len(levels) > MOST_LEVELS:
        raise InputError(f"{column.place}: {len(levels):,} levels, but the limit is {MOST_LEVELS:,}; is it an id?")
    ordered = bool(typed and cells.cat.ordered and levels)
    return Predictor(levels=tuple(levels) or None, ordered=ordered, missing=(*given, *codes))


def _spells_numbers(column: Column) -> bool:
    """Whether text holds measurements, as it does where a "?" or a "> 89" kept a reader from seeing numbers."""
    measured = np.sum(~column.is_missing) > _MOST_NUMERIC_CODES or np.any(column.typed)
    return bool(measured and (is_numeric(column) or unit_of(column)))
