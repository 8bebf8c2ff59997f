"""Dates and times in Stata, SAS and SPSS files, where only a column's display format tells them from numbers."""

import re
from collections.abc import Callable
from functools import partial
from typing import TypeAlias

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.study.spelling import as_text
from fedscore.study.time_units import SECONDS

Convert: TypeAlias = Callable[[Floats], pd.Series]

_DAY = SECONDS["days"]
_1960, _1582 = np.datetime64("1960-01-01", "ms"), np.datetime64("1582-10-14", "ms")

# The days that began just after a leap second (IERS Bulletin C). Stata's %tC counts those seconds, and %tc does not.
_LEAPS = np.sort(
    np.array(
        [f"{year}-01" for year in (*range(1973, 1981), 1988, 1990, 1991, 1996, 1999, 2006, 2009, 2017)]
        + [f"{year}-07" for year in (1972, 1981, 1982, 1983, 1985, 1992, 1993, 1994, 1997, 2012, 2015)],
        "datetime64[ms]",
    )
)


def _dates(seconds: Floats, zero: np.datetime64) -> pd.Series:
    moments = zero + np.rint(seconds * 1000).astype("timedelta64[ms]")
    # A format that hides the hour does not remove it, and the hour decides what came before an admission.
    timed = np.any(seconds % _DAY > 0)
    return pd.Series(moments) if timed else pd.Series(moments.astype("datetime64[D]").astype(object))


def _durations(seconds: Floats) -> pd.Series:
    def text(value: float) -> str:
        minutes, second = divmod(round(abs(value)), 60)
        return f"{'-' * (value < 0)}{minutes // 60:02}:{minutes % 60:02}:{second:02}"

    return pd.Series(seconds).map(text, na_action="ignore")


def _moments(seconds: Floats, zero: np.datetime64) -> pd.Series:
    """Dates with times. The same formats serve for durations and times of day, which lie close to the day zero."""
    if np.any(np.abs(seconds) > SECONDS["years"]):
        return pd.Series(zero + np.rint(seconds * 1000).astype("timedelta64[ms]"))
    return _durations(seconds)


def _without_leaps(seconds: Floats) -> pd.Series:
    starts = (_LEAPS - _1960) / np.timedelta64(1, "s") + np.arange(len(_LEAPS))
    return _moments(seconds - np.searchsorted(starts, seconds, side="right"), _1960)


def _periods(seconds: Floats, each_year: int, frequency: str) -> pd.Series:
    """Stata's weeks, months, quarters and half-years. Its week 1 starts on 1 January, and its week 52 is longer."""
    count = np.floor(np.round(seconds / (SECONDS["years"] / each_year), 6))
    years = np.datetime64("1960", "Y") + (count // each_year).astype("timedelta64[Y]")
    length, unit = (7, "D") if each_year == 52 else (12 // each_year, "M")
    starts = years + (count % each_year * length).astype(f"timedelta64[{unit}]")
    return pd.Series(starts.astype("datetime64[s]")).dt.to_period(frequency)


_SAS_DATES = (
    r"DATE|DAY|DOWNAME|JULDAY|JULIAN|MONNAME|MONTH|MONYY|QTRR?|WEEKDAT[EX]|WEEKDAY|WEEK[UVW]|WORDDAT[EX]|YEAR|YYMON"
    r"|(DDMMYY|MMDDYY|YYMMDD|MMYY|YYMM|YYQR?)[BCDNPS]?|YYQZ|YYWEEK[UVW]|(B|E|IS|ND)8601DA|MINGUO|NENGO|HDATE|HEBDATE"
    r"|NLDATE[A-Z]*|[A-Z]{3}DF(DD|DE|DN|DWN|MN|MY|WDX|WKX)"
)
_SAS_MOMENTS = (
    r"DATETIME|DATEAMPM|MDYAMPM|DT(DATE|MONYY|WKDATX|YEAR|YYQC|WEEKV)|(B|E|IS|ND)8601(D[NTXZ]|LX)|NLDATM[A-Z]*"
    r"|[A-Z]{3}DFDT|TOD|TIMEAMPM"
)
_SAS_TIMES = r"TIME|HHMM|HOUR|MMSS|NLTIM(E|AP)|(B|E|IS|ND)8601(T[MXZ]|LZ)"
_WIDTH = r"\d*\.?\d*"

_FORMATS: dict[str, dict[str, tuple[float, Convert]]] = {
    "Stata": {
        r"%-?t?d.*": (_DAY, partial(_dates, zero=_1960)),
        r"%-?tc.*": (SECONDS["milliseconds"], partial(_moments, zero=_1960)),
        r"%-?tC.*": (SECONDS["milliseconds"], _without_leaps),
        **{
            f"%-?t{letter}.*": (SECONDS["years"] / count, partial(_periods, each_year=count, frequency=frequency))
            for letter, count, frequency in (("w", 52, "7D"), ("m", 12, "M"), ("q", 4, "Q"), ("h", 2, "6M"))
        },
    },
    "SAS": {
        f"(?i)({_SAS_DATES}){_WIDTH}": (_DAY, partial(_dates, zero=_1960)),
        f"(?i)({_SAS_MOMENTS}){_WIDTH}": (1, partial(_moments, zero=_1960)),
        f"(?i)({_SAS_TIMES}){_WIDTH}": (1, _durations),
    },
    "SPSS": {
        f"([AEJS]?DATE|MOYR|QYR|WKYR){_WIDTH}": (1, partial(_dates, zero=_1582)),
        f"(DATETIME|YMDHMS){_WIDTH}": (1, partial(_moments, zero=_1582)),
        f"[DM]?TIME{_WIDTH}": (1, _durations),
    },
}
"""For each program's display formats: the seconds in what they count, and what turns those seconds into cells."""

_PLAUSIBLE_YEARS = {"Stata": (-960, 1040), "SAS": (-960, 1040), "SPSS": (-582, 1418)}
"""The years 1000 and 3000, counted from each program's day zero. A value beyond them is in the wrong format."""


def with_dates(cells: pd.Series, program: str, display: str) -> pd.Series:
    """A column as its display format means it. One in any other format stays a number, which is no date."""
    found = [how for pattern, how in _FORMATS[program].items() if re.fullmatch(pattern, display)]
    if not found or cells.isna().all() or pd.api.types.infer_dtype(cells) == "string":
        return cells
    (length, convert), values = found[0], cells.to_numpy(float, na_value=np.nan)
    earliest, latest = (years * SECONDS["years"] / length for years in _PLAUSIBLE_YEARS[program])
    absurd = (values < earliest) | (values > latest)
    dated = convert(np.where(absurd, np.nan, values * length)).set_axis(cells.index)
    if absurd.any():
        dated = dated.astype(object)
        dated[absurd] = [f"{as_text(value)} in the format {display}" for value in values[absurd]]
    return dated
