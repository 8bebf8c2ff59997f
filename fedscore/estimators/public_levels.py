"""The levels of text columns in a private fit. A score names them, and no noise hides them."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from fedscore.data.readers.tables import read_table
from fedscore.data.values.cells import Reading
from fedscore.errors import InputError
from fedscore.study.bins import SMALL_CELL
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import fold, listed

_CATCH_ALL = "other"


def with_common_levels(
    frame: pd.DataFrame, described: Mapping[str, Predictor], declared: Mapping[str, Mapping[str, Any]]
) -> tuple[dict[str, Predictor], list[str]]:
    """The predictors without the rare levels that were read from the rows, and a note on those that were kept.

    The catch-all is there whether or not a row falls under it, or it would show that one does.
    """
    reading, predictors, undeclared = Reading(read_table(frame, name="X")), dict(described), []
    for name, found in described.items():
        column = reading.column(name)
        typed = isinstance(column.cells.dtype, pd.CategoricalDtype) or pd.api.types.is_bool_dtype(column.cells)
        if typed or not found.levels or "levels" in declared.get(name, {}):
            continue
        rows = pd.Series(column.counts).groupby(column.texts).sum()
        common = tuple(level for level in found.levels if rows.get(level, 0) >= SMALL_CELL)
        if not common:
            raise InputError(f"{column.place}: no level has {SMALL_CELL} rows; with `epsilon`, declare its `levels`")
        other = next((level for level in common if fold(level) == _CATCH_ALL), _CATCH_ALL)
        predictors[name] = found.model_copy(update={"levels": common, "other": other})
        undeclared.append(name)
    note = (
        f"The levels of {listed(undeclared)} that {SMALL_CELL} rows or more have were read without noise, and are "
        "taken as public. Declare them in `predictors`, or by a categorical type, and none is read."
    )
    return predictors, [note] if undeclared else []
