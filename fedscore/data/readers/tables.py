"""`read_table`, which reads a file of any supported format, or a data frame."""

from collections.abc import Iterable, Set
from os import PathLike
from pathlib import Path
from typing import TypeAlias, TypeGuard

import numpy as np
import pandas as pd

from fedscore.arrays import Flags
from fedscore.data.readers.data_frames import Frame, pandas_frame
from fedscore.data.readers.delimited import read_delimited
from fedscore.data.readers.formats import READERS
from fedscore.data.readers.selection import selected_rows
from fedscore.data.readers.table import Table, check_size
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.study.layout import Layout
from fedscore.study.mapping import Database, is_query
from fedscore.study.spelling import fold_name

__all__ = ["Source", "Table", "is_path", "read_table"]

Source: TypeAlias = str | Path | Frame
MOST_RAGGED_SHOWN = 10
"""Ragged rows that an error lists. The rest are counted."""


def is_path(source: object) -> TypeGuard[str | Path]:
    """Whether a table is given as a file, and not as a data frame."""
    return isinstance(source, str | PathLike)


def read_table(
    source: Source,
    layout: Layout | None = None,
    *,
    name: str | None = None,
    expected: Iterable[str] = (),
    strict: bool = True,
    database: Database | None = None,
) -> Table:
    """Read a file in any format, run a `.sql` file's query on the `database`, or take a data frame.

    `expected` names help to find the header and the sheet.
    Unless it is `strict`, the table may be empty, and lines that are no patient's row are left to the caller.
    """
    layout = layout or Layout()
    name = name or (str(source) if is_path(source) else "the table")
    with explained(name):
        if is_path(source) and is_query(source):
            from fedscore.data.readers.databases import read_query  # SQLAlchemy is slow to import

            table = read_query(Path(source), name, layout, database or Database())
            if strict and not len(table):
                raise ValueError("the query gives no rows")
        elif is_path(source):
            table = _read_file(Path(source), name, layout, {fold_name(column) for column in expected}, strict)
        else:
            frame = pandas_frame(source, name)
            table = Table(name, tuple(map(str, frame.columns)), frame, frame.index, layout)
        check_size(len(table), len(table.header))
    return selected_rows(table, strict=strict)


def _read_file(path: Path, name: str, layout: Layout, expected: Set[str], strict: bool) -> Table:
    table = READERS.get(path.suffix.lower(), read_delimited)(path, name, layout, expected)
    if strict and table.ragged:
        unlisted = len(table.ragged) - MOST_RAGGED_SHOWN
        more = [f"{name}: and {unlisted:,} more such rows"] if unlisted > 0 else []
        raise InputError("\n".join([*table.ragged[:MOST_RAGGED_SHOWN], *more]))
    if all(fold_name(cell).strip("-.?0123456789") == "" for cell in table.header) and not any(
        map(table.positions, expected)
    ):
        raise ValueError("there is no header; add one, or name the columns with --names, or `names` under [table]")
    table = table.where(~_rows_of(table, [""] * len(table.header)))
    again = _rows_of(table, list(table.header))
    if layout.names and again[:1].any():
        table, again = table.where(np.arange(len(table)) > 0), again[1:]
    if not strict:
        return table.where(~again)
    faults = [f"{name}, row {row}: the header is repeated" for row in table.rows[again][:10]]
    if not len(table):
        faults.append(f"{name}: there are no rows under the header")
    elif _ends_in_total(table.cells.iloc[:, 0]):
        faults.append(f"{name}, row {table.rows[-1]}: this is a total, not a patient; remove it")
    if faults:
        raise InputError("\n".join(faults))
    return table


def _rows_of(table: Table, texts: list[str]) -> Flags:
    """The rows that hold just these texts. Each column looks only at the rows that those before it left."""
    rows = np.arange(len(table))
    for position, text in enumerate(texts):
        if not len(rows):
            break
        cells = table.cells.iloc[rows, position] if position else table.cells.iloc[:, 0]
        if pd.api.types.is_string_dtype(cells.dtype):
            same = cells.astype("string[pyarrow]").fillna("").str.strip() == text.strip()
        else:
            same = cells.isna() & (text == "")
        rows = rows[same.to_numpy(bool)]
    found = np.zeros(len(table), bool)
    found[rows] = True
    return found


def _ends_in_total(cells: pd.Series) -> bool:
    last = cells.iloc[-1]
    return str(last).strip(" :").lower() in ("total", "totals", "grand total", "sum") and (cells == last).sum() == 1
