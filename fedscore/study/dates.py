"""Reading cells as dates and times."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedscore.study.cells import Column

DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b(.*)"
TIME = r"(?:[T ,:]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?i: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?\d*))?)?"
YEAR_FIRST = rf"\d{{4}}(?:[./-]\d\d?[./-]\d\d?|\d{{4}}){TIME}|\d{{4}}-[01]\d"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
DAY = r"\d\d?(?:st|nd|rd|th)?"
MONTH_NAMED = rf"(?:[A-Za-z]+,? )?(?:{DAY}[ ./-]*{MONTH}|{MONTH}\.? {DAY})[ ,./-]*(?:\d{{4}}|\d\d){TIME}"
SPREADSHEET_DAY = r"[1-6]\d{4}(?:\.\d+)?"


def look_like_dates(texts: pd.Series) -> pd.Series:
    """Which texts are written as a date is. A bare number is not."""
    written = texts.str.fullmatch(f"(?:{DAY_AND_MONTH[1:]}|{YEAR_FIRST}|{MONTH_NAMED})")
    return written & ~texts.str.isdigit()


def read_dates(column: Column) -> NDArray[np.datetime64]:
    """Every row's date and time. One with an offset is turned to UTC."""
    if column.cells.dtype.kind == "M":
        dates = _plain(pd.to_datetime(column.cells, utc=True))
        column.refuse(np.isnat(dates), "is a missing date")
        return dates
    texts, doubtful = _year_first(column)
    dates = _plain(
        pd.to_datetime(
            texts.where(texts.str.contains(r"^\d{4}(?:-|\d{4}|$)")), format="ISO8601", errors="coerce", utc=True
        )
    )
    rest = np.isnat(dates) & texts.str.fullmatch(f"(?:{YEAR_FIRST}|{MONTH_NAMED})").to_numpy(bool)
    # Left to itself, the parser would swap a day and a month that are impossible as written.
    rest &= ~texts.str.contains(r"^\d{4}[./-](?:1[3-9]|[2-9]\d)").to_numpy(bool)
    dates[rest] = _plain(pd.to_datetime(texts[rest], format="mixed", errors="coerce", utc=True))
    serial = texts.str.fullmatch(SPREADSHEET_DAY).to_numpy(bool)
    dates[serial] = np.datetime64("1899-12-30", "s") + np.array((texts[serial].astype(float) * 86400).round(), int)
    column.refuse(
        doubtful.to_numpy(bool)[column.codes],
        "is ambiguous; under [table], declare `dates` as 'day first' or 'month first'",
    )
    column.refuse(column.gaps[column.codes], "is a missing date")
    column.refuse((np.isnat(dates) & ~column.gaps)[column.codes], "is not a date")
    return dates[column.codes]


def _year_first(column: Column) -> tuple[pd.Series, pd.Series]:
    """The texts with 31/12/2024 and 12/31/2024 as 2024-12-31, and those whose order nothing settles."""
    texts = column.texts
    short = texts.str.contains(r"^\d\d?[./-]\d\d?[./-]\d\d")
    if not short.any():
        return texts, short
    parts = texts[short].str.extract(DAY_AND_MONTH).dropna()
    first, second, year = (parts[group].astype(int) for group in (0, 1, 2))
    order = column.reading.table.layout.dates
    if order is None and (first > 12).any() != (second > 12).any():
        order = "day first" if (first > 12).any() else "month first"
    month, day = (parts[0], parts[1]) if order == "month first" else (parts[1], parts[0])
    year = year.where(year > 99, year + np.where(year < 69, 2000, 1900))
    written = year.astype(texts.dtype) + "-" + month.str.zfill(2) + "-" + day.str.zfill(2) + parts[3]
    doubtful = ((first != second) & (order is None)).reindex(texts.index, fill_value=False)
    return written.reindex(texts.index).fillna(texts), doubtful


def _plain(dates: pd.Series) -> NDArray[np.datetime64]:
    return np.array(dates.dt.tz_localize(None), "datetime64[s]")


def have_offset(column: Column) -> set[bool]:
    """Whether a column's times name their zone: all do, none does, or both."""
    if column.cells.dtype.kind == "M":
        return {column.cells.dt.tz is not None}
    return set(column.texts[~column.gaps].str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[+-]\d\d:?\d*)$"))
