"""Tables as CSV that a spreadsheet opens as text and numbers, and never runs."""

from typing import BinaryIO

import pandas as pd


def write_csv(frame: pd.DataFrame, out: BinaryIO) -> None:
    """Write numbers at full precision. Text that could start a formula gets an apostrophe before it."""
    safe = frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else _inert(column))
    safe.to_csv(out, header=list(_inert(frame.columns.to_series())), index=False, lineterminator="\n")


def _inert(texts: "pd.Series[str]") -> "pd.Series[str]":
    return texts.astype(str).str.replace(r"^(?=\s*[=+\-@]|[\t\r])(?![-+]?\d+$)", "'", regex=True)
