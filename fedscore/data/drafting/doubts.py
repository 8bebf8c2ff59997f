"""The doubts that only `init` has, since nothing is declared yet: it must choose between two readings of a column."""

import shlex
from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd

from fedscore.arrays import Floats, Integers
from fedscore.data.drafting.column_options import ColumnOptions
from fedscore.data.drafting.outcome import OutcomeOptions, time_unit
from fedscore.data.drafting.predictor import Drafts, has_limits
from fedscore.data.meaning.doubt import Doubt, option
from fedscore.data.meaning.missing_codes import code_doubts, without_likely_codes
from fedscore.data.meaning.names import names_an_amount
from fedscore.data.meaning.numbers import A_WEIGHT, holds_dates, time_doubts
from fedscore.data.meaning.rows import interval_doubts
from fedscore.data.readers.table import Table
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.durations import read_durations
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import fold_name, listed

_FOLLOW_UP_OPTIONS = {"time": "--time", "tstart": "--time with --entry"}
"""By a column's name, the options that would make it part of the outcome."""
_HIGHEST_CODE = 12
"""Whole numbers up to here may number a few categories."""
_FEWEST_ROWS_PER_CODE = 5
_FEWEST_COUNTS, _THIN_TAIL = 5, 0.2
"""A count runs from 0 over this many values, and its last has under this share of the rows of its commonest."""
_FEWEST_IDS, _LOWEST_ID, _SPARSE_IDS = 20, 1000, 50
"""Ids are at least this many and this high, and if drawn at random, use under one in this many possible values."""
_ALIKE_IN_WINDOWS = set("µ°±–—‘’“”\u00a0")
"""The characters beyond ASCII that Windows writes alike for the Latin, Cyrillic and Greek alphabets."""


def follow_up_doubts(
    reading: Reading,
    options: OutcomeOptions,
    outcome: Declaration | list[Doubt],
    patients: Integers | None,
    drafts: Drafts,
    others: Sequence[Column],
) -> list[Doubt]:
    """The doubts about the time, and about following each row from 0 to it."""
    if not options.time:
        has_event = isinstance(outcome, Declaration) and bool(outcome.event)
        return list(_unnamed_time_doubts(reading.table, drafts)) if has_event else []
    unrecorded = Reading(reading.table)
    time, status = unrecorded.column(options.time), unrecorded.column(options.column)
    doubts = [] if options.origin else list(time_doubts(options.time, time, has_entry=bool(options.entry)))
    if options.entry or (holds_dates(time) and not options.origin):
        return doubts
    origin = unrecorded.column(options.origin) if options.origin else None
    stops = read_durations(time, time_unit(unrecorded, options), origin)
    # Until the event is named, the rarer values stand in for it, so that these doubts can be listed with that one.
    events = status.holds(outcome.event) if isinstance(outcome, Declaration) else status.codes != status.counts.argmax()
    bare = {name: values for name, values in drafts.values.items() if not reading.table.layout.is_number(name)}
    return doubts + interval_doubts(time, stops, events, patients, bare, others)


def _unnamed_time_doubts(table: Table, drafts: Drafts) -> Iterator[Doubt]:
    """A doubt if a predictor of an event may be the time to it."""
    for name in drafts.values:
        flag = _FOLLOW_UP_OPTIONS.get(fold_name(name))
        if flag and not (drafts.predictors[name].levels or table.layout.is_number(name)):
            yield Doubt(
                f"{drafts.columns[name].place}: may be a time of follow-up, but would be a predictor",
                f"if it is, give {flag} {shlex.quote(name)} or {option('ignore', name)}, "
                f"and if not, {option('number', name)}",
            )


def column_doubts(table: Table, drafts: Drafts, said: ColumnOptions, *, is_weighted: bool) -> Iterator[Doubt]:
    """The doubts about the columns that have no role."""
    for name in drafts.predictors:
        if len(places := table.positions(name)) > 1:
            yield Doubt(
                f"{table.name}, column {name!r}: the header repeats this name, in columns "
                f"{' and '.join(str(place + 1) for place in places)}",
                f"rename them, or give {option('ignore', name)}",
            )
    if not is_weighted and (weights := [name for name, why in drafts.left_out.items() if why == A_WEIGHT]):
        yield Doubt(
            f"{table.name}: {listed(weights)} may hold sampling weights",
            f"to weight the rows, name one, as in {option('weight', weights[0])}; to fit without, give "
            f"{option('ignore', *weights)}; name a measurement in --number",
        )
    yield from _value_doubts(table, drafts, said)


def _value_doubts(table: Table, drafts: Drafts, said: ColumnOptions) -> Iterator[Doubt]:
    columns, predictors, coded = drafts.columns, drafts.predictors, []
    for name, numbers in drafts.values.items():
        yield from code_doubts(name, columns[name], numbers)
        if predictors[name].levels or predictors[name].unit or name in said.numbers or names_an_amount(name):
            continue
        numbers = without_likely_codes(name, numbers)
        if not len(numbers) or (numbers % 1).any():
            continue
        if _may_be_codes(numbers):
            coded.append(name)
        elif _may_be_ids(numbers):
            yield Doubt(
                f"{columns[name].place}: these numbers repeat as the ids of patients with several rows do",
                f"if they are, give {option('patient', name)}, and if not, {option('number', name)}",
            )
    if coded:
        yield Doubt(
            f"{table.name}: the few whole numbers in {listed(coded, len(coded))} may be "
            "codes for categories, or counts or grades",
            f"name each in --number or in --category, as in {option('category', *coded)}",
        )


def _may_be_codes(values: Floats) -> bool:
    distinct, counts = np.unique(values, return_counts=True)
    is_count = distinct[0] == 0 and len(distinct) >= _FEWEST_COUNTS and counts[-1] < _THIN_TAIL * counts.max()
    few = 2 < len(distinct) <= len(values) / _FEWEST_ROWS_PER_CODE
    return bool(few and distinct[0] >= 0 and distinct[-1] <= _HIGHEST_CODE and not is_count)


def _may_be_ids(values: Floats) -> bool:
    """Whether most rows share their number, though numbers so spread out would not meet by chance, or run in order."""
    distinct = np.unique(values)
    if len(distinct) < _FEWEST_IDS or pd.Series(values).duplicated(keep=False).mean() < 0.5:
        return False
    step = np.gcd.reduce(np.diff(distinct).astype(np.int64))
    scattered = distinct[0] >= _LOWEST_ID and np.median(np.diff(distinct)) / step > _SPARSE_IDS
    numbered = (distinct[0] <= 1 or distinct[0] >= _LOWEST_ID) and np.isin(np.diff(values), (0, 1)).all()
    return bool(scattered or numbered)


def encoding_doubts(table: Table, drafts: Drafts, outcome: Declaration | list[Doubt]) -> Iterator[Doubt]:
    """A doubt if names or levels would go into the study in letters that rest on an assumed encoding."""
    texts = [text for name, each in drafts.predictors.items() for text in (name, each.unit or "", *each.all_levels)]
    texts += outcome.codes if isinstance(outcome, Declaration) else ()
    unsure = [text for text in texts if not all(each.isascii() or each in _ALIKE_IN_WINDOWS for each in text)]
    if table.encoding_assumed and unsure:
        yield Doubt(
            f"{table.name}: the file is not Unicode, and does not say its encoding. As Windows-1252 it has "
            f"{listed(unsure, 3)}",
            "if that is right, give --encoding cp1252, and if not, its own, such as cp1250 (Central European), cp1251 "
            "(Cyrillic), cp932 (Japanese) or gbk (Chinese)",
        )


def limit_doubts(table: Table, drafts: Drafts) -> Iterator[Doubt]:
    """A doubt if numbers such as `> 89` or `<0.1` have no declared value."""
    undeclared = [name for name, each in drafts.predictors.items() if not (each.levels or each.beyond_limit)]
    if beyond := [name for name in undeclared if has_limits(drafts.columns[name])]:
        yield Doubt(
            f"{table.name}: some values of {listed(beyond)} are only below or above a limit",
            "say what they count as with --beyond-limit limit, half or missing",
        )
