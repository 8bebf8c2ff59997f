"""Numbers that are no measurement: ids, dates, codes for categories, and a survey's weights."""

import re
from collections.abc import Iterator

import numpy as np
import pandas as pd

from fedscore.arrays import Floats
from fedscore.data.meaning import names
from fedscore.data.meaning.doubt import Doubt, option
from fedscore.data.meaning.missing_codes import code_doubts
from fedscore.data.meaning.standards import standard_reason
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.dates import look_like_dates
from fedscore.data.values.durations import holds_timedeltas
from fedscore.data.values.numbers import read_numbers
from fedscore.study.bins import SMALL_CELL
from fedscore.study.predictor import Predictor

AN_ID, A_DATE, A_WEIGHT, CODES = "an id", "a date", "a sampling weight", "codes for categories"

_MOST_CODES = 20
"""With more values, a column such as `treatment` or `left arm` holds a measurement."""
_MOST_BODY_WEIGHT = 10_000
"""A bare "weight" whose median is above this counts the people that a row stands for: no baby has as many grams."""
_SERIAL_DAYS = 7_000
"""Days from 1960 or 1970 to any recent date exceed this, and the shortest of many follow-ups does not."""


def numbers_in(column: Column) -> Floats:
    """A column's numbers, with NaN for whatever is not one. No fault is recorded."""
    unrecorded = Column(Reading(column.reading.table), column.name, column.cells, column.local)
    return read_numbers(unrecorded, Predictor(beyond_limit="limit"))


def is_id(name: str, distinct: pd.Series | Floats) -> bool:
    """Whether a column with these distinct values is named as an id. A flag, such as `id_consult`, is not one."""
    if names.names_an_id(name):
        return len(distinct) > 2 or names.names_a_place(name)
    return names.may_name_an_id(name) and len(distinct) > SMALL_CELL


def stands_for(name: str, values: Floats) -> str | None:
    """What a column of numbers plainly is, if it is not a measurement."""
    values = values[np.isfinite(values)]
    if not len(values):
        return None
    if names.names_a_survey_weight(name) or _are_weights(name, values):
        return A_WEIGHT
    if (values != np.rint(values)).any():
        return None
    distinct = pd.unique(values)
    if is_id(name, distinct):
        return AN_ID
    if _are_calendar_days(distinct) or (names.names_a_date(name) and values.min() > _SERIAL_DAYS):
        return A_DATE
    return CODES if len(distinct) > 2 and names.names_categories(name, many=len(distinct) > _MOST_CODES) else None


def _are_weights(name: str, values: Floats) -> bool:
    named = re.fullmatch(r"weights?|wts?|wgt", names.name_words(name))
    return bool(named and values.min() >= 0 and (np.median(values) > _MOST_BODY_WEIGHT or np.isclose(values.mean(), 1)))


def _are_calendar_days(values: Floats) -> bool:
    """Whether each number spells a day, as 20210519 does."""
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    return bool(((year >= 1800) & (year < 2300) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)).all())


def is_declared_number(name: str, column: Column, predictor: Predictor) -> bool:
    """Whether the study, or the site's mapping, says in any way that a column is a measurement."""
    said = predictor.unit or predictor.range or predictor.cuts or predictor.direction
    return bool(said) or column.reading.table.layout.is_number(name, column.name)


def number_doubts(name: str, column: Column, predictor: Predictor, values: Floats) -> Iterator[Doubt]:
    """The doubts about a predictor that is declared as a number, and has these values."""
    if not is_declared_number(name, column, predictor) and (doubt := _no_measurement(name, column, values)):
        yield doubt
    elif not predictor.range:
        yield from code_doubts(name, column, values)


def _no_measurement(name: str, column: Column, values: Floats) -> Doubt | None:
    meaning = stands_for(name, values)
    if reason := standard_reason(name, column.reading.table):
        cause, meaning = f"{column.place}: is not a predictor, since {reason}", None
    elif meaning:
        cause = f"{column.place}: looks like {meaning}, but would be taken for a measurement"
    else:
        return None
    in_study, in_estimator = {
        CODES: ("declare its `levels`", "give it a categorical type, or its 'levels' in `predictors`"),
        A_WEIGHT: ("take it out of [predictors], and declare it as `weight`", "give it as `sample_weight`, not in X"),
        AN_ID: (
            "take it out of [predictors], and declare it as `patient` or `site` if it is one",
            "take it out of X. A hospital's goes in `sites`, and patients with several rows need `fedscore.develop`",
        ),
    }.get(meaning or "", ("take it out of [predictors]", "take it out of X"))
    return Doubt(
        cause,
        f"give {option('ignore', name)}, or if it is a measurement, {option('number', name)}",
        f"{in_study}. If it is a measurement, declare its `unit` or `range`, or list it in `numbers` under [table]",
        f"{in_estimator}. If it is a measurement, give its 'unit' or 'range' in `predictors`",
    )


def holds_dates(column: Column) -> bool:
    """Whether a column's cells are dates, by their type or as they are written."""
    if column.cells.dtype.kind in "iuf":
        return False
    if column.cells.dtype.kind == "M" or isinstance(column.cells.dtype, pd.PeriodDtype):
        return True
    return bool(look_like_dates(column.texts[~column.is_missing][:SMALL_CELL]).any())


def time_doubts(name: str, column: Column, *, has_entry: bool = False, has_unit: bool = False) -> Iterator[Doubt]:
    """The doubts about a column that is taken for the length of follow-up.

    `has_unit` is for an estimator, which has no other way to say that times far from 0 are lengths.
    """
    remedies = (
        "name the column of the date on which follow-up starts with --origin",
        "declare the column of the date on which follow-up starts as `origin` under [outcome]",
        "subtract the date on which follow-up starts, which gives a timedelta",
    )
    if holds_timedeltas(column):
        return
    values = np.empty(0) if (written := holds_dates(column)) else numbers_in(column)
    known = values[np.isfinite(values)]
    if written or (len(known) and _are_calendar_days(known)):
        yield Doubt(f"{column.place}: holds dates, but follow-up is a length of time", *remedies)
    elif not (has_entry or has_unit or column.reading.table.layout.is_number(name, column.name)) and _count_from_afar(
        known
    ):
        yield Doubt(
            f"{column.place}: no time is near 0, so these may be dates, years or ages, and not lengths of follow-up",
            f"{remedies[0]}, or the age at entry with --entry. If they are lengths, give {option('number', name)}",
            f"{remedies[1]}, or the age at entry as `entry`. If they are lengths, list it in `numbers` under [table]",
            f"{remedies[2]}, or give the column 'entry'. If they are lengths, give their `unit`",
        )
    else:
        yield from code_doubts(name, column, values[values >= 0], required=True)


def _count_from_afar(times: Floats) -> bool:
    """Whether times are calendar years, or days or seconds from a program's day zero."""
    if len(times) < SMALL_CELL or not np.ptp(times):
        return False
    return bool((times.min() >= 1900 and times.max() < 2100) or times.min() > max(_SERIAL_DAYS, times.max() / 3))
