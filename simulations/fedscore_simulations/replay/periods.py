"""A table's patients, laid out by site and period."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from fedscore.arrays import Integers
from fedscore.data.cohort import Cohort
from fedscore.data.readers.tables import Source, read_table
from fedscore.data.sites import read_cohort
from fedscore.data.values.cells import Column, Note, Reading
from fedscore.data.values.dates import look_like_dates, read_dates
from fedscore.data.values.numbers import read_numbers
from fedscore.errors import InputError
from fedscore.monitoring.outcome_windows import check_follow_up, days_in_unit, require_time_unit
from fedscore.study.predictor import Predictor
from fedscore.study.study import Study

MOST_PERIODS = 200
"""Dates are grouped into longer periods until there are no more than this, which a page can still show."""
_NUMBERED_DAYS = 30.0
"""A period that has only a number counts as a month."""


@dataclass(frozen=True)
class Calendar:
    """Each site's patients in order of arrival, each dated by the end of their period unless they have a date."""

    study: Study
    labels: list[str]
    ends: NDArray[np.datetime64]
    cohorts: dict[str, Cohort]
    dated: bool
    """False where the periods are only numbered, so that no window can be told."""

    def count(self, site: str, period: int, window: np.timedelta64 | None = None) -> int:
        """How many of a site's patients had come by the end of a period, and had been followed for `window`."""
        dates = self.cohorts[site].date
        if period < 0 or dates is None:
            return 0
        return int(np.searchsorted(dates, self.ends[period] - (window if window and self.dated else 0), side="right"))

    def days(self, period: int) -> float:
        """From the end of the period before to the end of this one."""
        return (
            float((self.ends[period] - self.ends[period - 1]) / np.timedelta64(1, "D"))
            if self.dated
            else _NUMBERED_DAYS
        )

    def closed(self, period: int, window: np.timedelta64) -> dict[str, Cohort]:
        """The patients whose outcomes were final at the end of a period, with no follow-up from after it."""
        closed = {}
        for site, cohort in self.cohorts.items():
            closed[site] = known = cohort.take(np.arange(self.count(site, period, window)))
            if self.dated and known.time is not None and known.date is not None:
                seen = (self.ends[period] - known.date) / np.timedelta64(1, "D") / days_in_unit(self.study.outcome)
                closed[site] = replace(
                    known, time=np.minimum(known.time, seen), outcome=known.outcome * (known.time <= seen)
                )
        return closed


def read_calendar(study: Study, source: Source, period: str, seed: int, note: Note) -> Calendar:
    """Read a table, and order each site's patients by the `period` column."""
    check_follow_up(study.outcome)
    table = read_table(source, study.table, expected=[*study.columns, period])
    reading = Reading(table)
    column = reading.column(period)
    reading.finish()
    codes, labels, ends, dated = _periods(column)
    places, sites = np.zeros(len(table), int), ["all"]
    if study.site:
        named = reading.column(study.site)
        named.refuse(((named.texts == "").to_numpy(bool) | named.errors)[named.codes], "does not name a site")
        found, sites = named.spellings()
        places = np.asarray(found)
    reading.finish()
    if len(labels) < 2:
        raise InputError(f"{column.place}: every patient is in one period, so there is nothing to replay")
    if dated:
        require_time_unit(study.outcome)
        if not study.outcome.time and study.outcome.window_days is None:
            note(
                "[outcome] has no `window_days`, so each outcome counts as known on its patient's date. "
                "If outcomes take time, such as death within 28 days, updating will look better than it can be."
            )
    else:
        note(f"{period!r} holds no dates, so an outcome counts as known at the end of its patient's period.")
    cohort, dates = read_cohort(study, table, note=note), ends[codes]
    if dated and cohort.date is not None:
        dates = np.clip(cohort.date, np.where(codes, ends[codes - 1] + 1, cohort.date), dates)
    # A table may be sorted by outcome, or by anything else, within a day or a period.
    order = np.lexsort([np.random.default_rng(seed).random(len(dates)), dates])
    cohort = replace(cohort, date=dates)
    cohorts = {site: cohort.take(order[places[order] == place]) for place, site in enumerate(sites)}
    return Calendar(study, labels, ends, dict(sorted(cohorts.items())), dated)


def _periods(column: Column) -> tuple[Integers, list[str], NDArray[np.datetime64], bool]:
    """Each row's period, and each period's label and last moment."""
    texts = column.texts[~column.is_missing]
    dated = column.cells.dtype.kind == "M" or bool((look_like_dates(texts) | texts.str.fullmatch(r"(19|20)\d\d")).any())
    if not dated:
        numbers = read_numbers(column, Predictor(), required=True)
        column.reading.finish()
        values, codes = np.unique(numbers, return_inverse=True)
        if len(values) > MOST_PERIODS:
            raise InputError(f"{column.place}: {len(values):,} periods, but the limit is {MOST_PERIODS}")
        return codes, [f"{value:.12g}" for value in values], np.arange(len(values)).astype("datetime64[s]"), False
    dates = pd.DatetimeIndex(read_dates(column))
    column.reading.finish()
    starts = dates.unique()
    plain = {"Y": starts.is_year_start, "Q": starts.is_quarter_start, "M": starts.is_month_start}
    weekly = {"W-" + (starts[0] - pd.Timedelta(days=1)).strftime("%a").upper(): starts.dayofweek == starts[0].dayofweek}
    units = [unit for unit, flags in (plain | weekly).items() if np.all(flags)][:1] or ["D", "W", "M", "Q", "Y"]
    for unit in units:
        codes, periods = pd.factorize(dates.to_period(unit), sort=True)
        if len(periods) <= MOST_PERIODS:
            break
    spans = pd.PeriodIndex(periods)
    labels = spans.start_time.strftime("%Y-%m-%d") if unit[0] == "W" else spans.astype(str)
    return codes, list(labels), np.array(spans.end_time, "datetime64[s]"), True
