"""Writing predictions as CSV, guarded against formula injection in spreadsheets."""

from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv


def write_csv(frame: pd.DataFrame, out: BinaryIO) -> None:
    """Write numbers at full precision. Text that could start a formula gets an apostrophe before it."""
    _write([pa.array([name]) for name in frame.columns], out)
    _write([pa.array(frame[name]) for name in frame.columns], out)


def _write(columns: list[pa.Array], out: BinaryIO) -> None:
    quoting = "none"
    for place, column in enumerate(columns):
        if not (pa.types.is_floating(column.type) or pa.types.is_integer(column.type)):
            columns[place] = _escape_formulas(column.cast(pa.string()))
            if pc.any(pc.match_substring_regex(columns[place], r'[",\r\n]')).as_py():
                quoting = "needed"
    if len(columns) == 1 and columns[0].null_count:
        # Readers skip an empty line, which would give each later patient another's result.
        columns = [columns[0].cast(pa.string()).fill_null("NA")]
    table = pa.table(columns, names=[""] * len(columns))
    pyarrow.csv.write_csv(table, out, pyarrow.csv.WriteOptions(include_header=False, quoting_style=quoting))


def _escape_formulas(texts: pa.Array) -> pa.Array:
    is_formula = pc.and_not(
        pc.match_substring_regex(texts, r"^(\s*[=+\-@]|[\t\r])"), pc.match_substring_regex(texts, r"^[-+]?\d+$")
    )
    return pc.if_else(is_formula, pc.binary_join_element_wise("'", texts, ""), texts)
