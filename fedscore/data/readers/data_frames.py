"""Data frames of any library, such as polars or pyarrow, turned into pandas' by narwhals."""

import re
from typing import Any, Protocol

import pandas as pd

from fedscore.errors import InputError
from fedscore.records import explained

_UNNAMED_INDEX = re.compile(r"__index_level_\d+__")
"""The column in which Arrow keeps the row labels of a pandas frame. They say nothing of a patient."""


class Frame(Protocol):
    """A data frame of pandas, polars, pyarrow or any other library that narwhals knows, eager or lazy."""

    @property
    def columns(self) -> Any: ...


def as_pandas(given: Any, name: str) -> Any:
    """Turn a data frame or a column of any library into pandas', with its names and the order of its categories.

    Parameters
    ----------
    given : a data frame, a column, or anything else
    name : what messages call it

    Returns
    -------
    A pandas DataFrame or Series; or `given` itself, if it is pandas' already or is neither a frame nor a column.

    Examples
    --------
    >>> import pyarrow
    >>> as_pandas(pyarrow.table({"age": [70, 54]}), "X")["age"].tolist()
    [70, 54]
    """
    if isinstance(given, pd.DataFrame | pd.Series):
        return given
    import narwhals as nw

    with explained(name):
        wrapped = nw.from_native(given, pass_through=True, allow_series=True)
        if isinstance(wrapped, nw.Series):
            return _from_arrow(wrapped.to_frame().to_arrow()).iloc[:, 0]
        if isinstance(wrapped, nw.DataFrame | nw.LazyFrame):
            return _from_arrow(wrapped.lazy().collect().to_arrow())
        if hasattr(given, "__arrow_c_stream__"):
            return _from_arrow(nw.from_arrow(given, backend="pyarrow").to_arrow())
    return given


def pandas_frame(given: Any, name: str) -> pd.DataFrame:
    """`as_pandas`, where nothing but a data frame will do."""
    frame = as_pandas(given, name)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"{name}: a data frame is needed, not {type(given).__name__}")
    return frame


def only_row(given: Any, name: str) -> dict[str, Any]:
    """Values by name, from a mapping or from a data frame of one row."""
    held = as_pandas(given, name)
    if not isinstance(held, pd.DataFrame):
        return dict(held)
    if len(held) != 1:
        raise InputError(f"{name}: a data frame must have one row here, but this has {len(held):,}")
    if held.columns.has_duplicates:
        raise InputError(f"{name}: {held.columns[held.columns.duplicated()][0]!r} is given twice")
    return {str(key): column.iloc[0] for key, column in held.items()}


def _from_arrow(table: Any) -> pd.DataFrame:
    table = table.drop_columns(list(filter(_UNNAMED_INDEX.fullmatch, table.column_names)))
    # As floats, long ids beside a missing one would lose their last digits.
    frame: pd.DataFrame = table.to_pandas(ignore_metadata=True, integer_object_nulls=True)
    for name, column in frame.select_dtypes("category").items():
        # Unordered categories arrive as the rows first show them, and a score must not depend on the rows' order.
        if not column.cat.ordered:
            frame[name] = column.cat.reorder_categories(column.cat.categories.sort_values())
    return frame
