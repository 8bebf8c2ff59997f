"""Reading cells as dates and times."""

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedscore.arrays import Flags, Floats
from fedscore.data.values.cells import Column
from fedscore.study.layout import counted_from
from fedscore.study.time_units import SECONDS

DAY_AND_MONTH = r"^(\d\d?)[./-](\d\d?)[./-](\d{4}|\d\d)\b(.*)"
TIME = r"(?:[T ,:]+\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?i: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[+-]\d\d:?\d*))?)?"
YEAR_FIRST = rf"\d{{4}}(?:[./-]\d\d?[./-]\d\d?|\d{{4}}){TIME}|\d{{4}}(?:-[01]\d|Q[1-4])"
MONTH = r"(?i:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[A-Za-z]{0,6}"
DAY = r"\d\d?(?:st|nd|rd|th)?"
MONTH_NAMED = rf"(?:[A-Za-z]+,? )?(?:{DAY}[ ./-]*{MONTH}|{MONTH}\.? {DAY})[ ,./-]*(?:\d{{4}}|\d\d){TIME}"
NUMBER = r"-?\d+(?:[.,]\d+)?(?:[eE][+-]\d+)?"
CALENDAR_DIGITS = r"(?:1[89]|2[01])\d\d(?:\d{4})?"
"""The numbers that spell a date themselves: a year, or a day such as 20240403."""
SPREADSHEET_DAYS = (29_221, 70_000)
"""A workbook's numbers for 1980 to 2091. A smaller one may be a day of SAS, Stata or R that was pasted in."""


def look_like_dates(texts: pd.Series) -> pd.Series:
    """Which texts are written as a date is. A bare number is not."""
    written = texts.str.fullmatch(f"(?:{DAY_AND_MONTH[1:]}|{YEAR_FIRST}|{MONTH_NAMED})")
    return written & ~texts.str.isdigit()


def read_dates(column: Column) -> NDArray[np.datetime64]:
    """Every row's date and time. One with an offset is turned to UTC."""
    cells = column.cells
    if isinstance(cells.dtype, pd.PeriodDtype):
        cells = cells.dt.start_time
    if cells.dtype.kind == "M":
        dates = _plain(pd.to_datetime(cells, utc=True))
        column.refuse(np.isnat(dates), "is a missing date")
        return dates
    texts, doubtful = _year_first(column)
    dates = _from_iso(texts.where(texts.str.contains(r"^\d{4}(?:-|\d{4}|$)")))
    rest = np.isnat(dates) & texts.str.fullmatch(f"(?:{YEAR_FIRST}|{MONTH_NAMED})").to_numpy(bool)
    # Left to itself, the parser would swap a day and a month that are impossible as written.
    rest &= ~texts.str.contains(r"^\d{4}[./-](?:1[3-9]|[2-9]\d)").to_numpy(bool)
    dates[rest] = _plain(pd.to_datetime(texts[rest], format="mixed", errors="coerce", utc=True))
    bare = column.texts.str.fullmatch(NUMBER).to_numpy(bool)
    if bare.any():
        dates[bare] = _from_numbers(column, texts[bare], dates[bare])
    column.refuse(
        (bare & np.isnat(dates))[column.codes],
        "is a number, not a date; under [table], declare what it counts, as in `dates = 'days since 1960-01-01'` "
        "(SAS, Stata), 'days since 1899-12-30' (Excel) or 'days since 1970-01-01' (R)",
    )
    column.refuse(
        doubtful.to_numpy(bool)[column.codes],
        "is ambiguous; under [table], declare `dates` as 'day first' or 'month first'",
    )
    column.refuse(column.is_missing[column.codes], "is a missing date")
    column.refuse((np.isnat(dates) & ~column.is_missing & ~bare)[column.codes], "is not a date")
    return dates[column.codes]


def _from_iso(texts: pd.Series) -> NDArray[np.datetime64]:
    """Those with an offset are read apart, since pandas gives a time that has none the offset of the one before it."""
    dates, zoned = np.empty(len(texts), "datetime64[s]"), texts.str.contains(r"[T ].*[Z+-]", na=False).to_numpy(bool)
    for part in zoned, ~zoned:
        dates[part] = _plain(pd.to_datetime(texts[part], format="ISO8601", errors="coerce", utc=True))
    return dates


def _from_numbers(column: Column, texts: pd.Series, written: NDArray[np.datetime64]) -> NDArray[np.datetime64]:
    """The dates that bare numbers stand for. Only a declaration, or a workbook, tells from which day they count."""
    table, numbers = column.reading.table, np.array(texts.str.replace(",", "."), float)
    if declared := counted_from(table.layout.dates):
        seconds = numbers * SECONDS[declared[0]]
        # Nothing clinical lies a thousand years from any program's day zero.
        return _after(declared[1], np.where(np.abs(seconds) < 1000 * SECONDS["years"], seconds, np.nan))
    dates = np.where(texts.str.fullmatch(CALENDAR_DIGITS).to_numpy(bool), written, np.datetime64("NaT"))
    if table.day_zero:
        days = (numbers >= SPREADSHEET_DAYS[0]) & (numbers < SPREADSHEET_DAYS[1])
        dates[days] = _after(table.day_zero, numbers[days] * SECONDS["days"])
    return dates


def _after(day: str, seconds: Floats) -> NDArray[np.datetime64]:
    return np.asarray(np.datetime64(day, "s") + np.rint(seconds).astype("timedelta64[s]"))


def span_days(column: Column) -> Flags:
    """The rows that give only a week, a month, a quarter or a year."""
    cells = column.cells
    if isinstance(cells.dtype, pd.PeriodDtype):
        return np.array(cells.dt.end_time - cells.dt.start_time > pd.Timedelta(days=1))
    if cells.dtype.kind == "M":
        return np.zeros(len(cells), bool)
    spans = r"\d{4}(?:-\d\d?|Q[1-4])" + ("" if counted_from(column.reading.table.layout.dates) else "?")
    return column.texts.str.removesuffix(".0").str.fullmatch(spans).to_numpy(bool)[column.codes]


def _year_first(column: Column) -> tuple[pd.Series, pd.Series]:
    """The texts with 31/12/2024 and 12/31/2024 as 2024-12-31, and those whose order nothing settles."""
    texts = column.texts.str.removesuffix(".0")
    short = texts.str.contains(r"^\d\d?[./-]\d\d?[./-]\d\d")
    if not short.any():
        return texts, short
    parts = texts[short].str.extract(DAY_AND_MONTH).dropna()
    first, second, year = (parts[group].astype(int) for group in (0, 1, 2))
    declared = column.reading.table.layout.dates
    order = None if counted_from(declared) else declared
    if order is None:
        shown = {(True, False): "day first", (False, True): "month first"}.get((any(first > 12), any(second > 12)))
        order = column.reading.convention(f"dates in {column.name}", shown)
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
    return set(with_offset(column)[~column.is_missing[column.codes]].tolist())


def with_offset(column: Column) -> Flags:
    """The rows whose time names its zone."""
    if column.cells.dtype.kind == "M":
        return np.full(len(column.cells), column.cells.dt.tz is not None)
    named = column.texts.str.contains(r":\d\d(?:\.\d+)? ?(?:Z|UTC|GMT|[+-]\d\d:?\d*)$")
    return np.asarray(named.to_numpy(bool)[column.codes])
