"""The levels of text columns in a private fit. A score names them, and no noise hides them."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from fedscore.data.values.cells import Reading
from fedscore.data.values.levels import read_levels
from fedscore.errors import InputError
from fedscore.estimators.columns import reading_of
from fedscore.study.bins import SMALL_CELL
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import as_text, listed

_CATCH_ALL = "\0other"
"""No cell is spelt so."""


def with_common_levels(
    reading: Reading, described: Mapping[str, Predictor], declared: Mapping[str, Mapping[str, Any]]
) -> tuple[dict[str, Predictor], list[str]]:
    """The predictors without the rare levels that were read from the rows, and the columns that they were read in."""
    predictors, undeclared = dict(described), []
    for name, found in described.items():
        column = reading.column(name)
        typed = isinstance(column.cells.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column.cells)
        if typed:
            continue
        # A code for a missing value that was found in the rows is named in the score, as a level is.
        given = tuple(map(as_text, np.ravel(declared.get(name, {}).get("missing", ())).tolist()))
        shown = tuple(code for code in found.missing if code in given or column.holds([code]).sum() >= SMALL_CELL)
        predictors[name] = found = found.model_copy(update={"missing": shown})
        if not found.levels or "levels" in declared.get(name, {}):
            continue
        rows = pd.Series(column.counts).groupby(column.texts).sum()
        common = tuple(level for level in found.levels if rows.get(level, 0) >= SMALL_CELL)
        if not common:
            raise InputError(f"{column.place}: no level has {SMALL_CELL} rows; with `epsilon`, declare its `levels`")
        predictors[name] = found.model_copy(update={"levels": common})
        undeclared.append(name)
    return predictors, undeclared


def note_on_levels(names: Sequence[str]) -> str:
    """What a private fit says of the columns whose levels it read from the rows."""
    return (
        f"The levels of {listed(names)} that {SMALL_CELL} rows or more have were read without noise, and are taken as "
        "public; any other counts as a missing value. Declare them in `predictors`, or by a categorical type, and "
        "none is read."
    )


def without_other_levels(frame: pd.DataFrame, predictors: Mapping[str, Predictor]) -> tuple[pd.DataFrame, list[str]]:
    """The frame with a missing value for each cell that is none of its predictor's levels, and the columns with any."""
    if not predictors:
        return frame, []
    reading, masked = reading_of(frame), {}
    for name in filter(reading.has, predictors):
        column, open_ended = reading.column(name), predictors[name].model_copy(update={"other": _CATCH_ALL})
        if (others := read_levels(column, open_ended) == len(open_ended.all_levels) - 1).any():
            masked[column.name] = column.cells.mask(others)
    reading.finish()
    return frame.assign(**masked) if masked else frame, list(masked)
