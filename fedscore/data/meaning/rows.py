"""Rows that are not separate patients: repeated ids, several parameters or visits, and start-stop intervals."""

import re
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
import pandas as pd

from fedscore.arrays import Flags, Floats, Integers
from fedscore.data.meaning import names
from fedscore.data.meaning.doubt import Doubt, option
from fedscore.data.meaning.numbers import is_id, numbers_in
from fedscore.data.values.cells import Column
from fedscore.study.bins import SMALL_CELL
from fedscore.study.spelling import fold_name, listed

_KINDS_OF_ROW = r"paramcd|[a-z]{2}testcd|redcap event name|event name|(redcap )?repeat instrument"
"""The columns of CDISC and REDCap by which one patient's rows hold different things."""
_VISIT = r"period|a?visit( ?(n|no|num|number))?|exam|wave"
_START = r"t? ?(start|entry|enter|begin)( ?(time|t|days?|weeks?|months?|years?))?|time ?(start|entry)"
_START_BESIDE = {"t0": "t1", "time0": "time1", "time1": "time2", "t1": "t2", "age at entry": "age", "entry age": "age"}
"""Names that are a start only beside a time whose name holds this."""
_MOST_ROWS_PER_PATIENT = 5
"""In the median. An id that is not named for the patient, and has more rows than this, names a ward or a doctor."""
_FEWEST_TO_JUDGE = 5
"""Rows or patients that must show a pattern, for it not to be chance."""
_CHAINED_SHARE = 0.5
"""The share of later starts that equal the stop before them. The rest may follow a gap."""


def repeated_id(columns: Iterable[Column], sites: Integers | None) -> Column | None:
    """The column that is the patient's id, if some patient has several rows at one site."""
    ids = [each for each in columns if _may_be_patients(each)]
    ranks = [rank for each in ids if (rank := names.patient_rank(each.name)) is not None]
    ids = [each for each in ids if names.patient_rank(each.name) == min(ranks, default=None)]
    # A patient has several stays, so the id with the fewest values is the patient's.
    ids = sorted((each for each in ids if len(each.distinct) < len(each.cells)), key=lambda each: len(each.distinct))
    return next((each for each in ids if pd.Index(patient_numbers(each, sites)).has_duplicates), None)


def _may_be_patients(column: Column) -> bool:
    name = column.name
    if not (names.names_an_id(name) or names.may_name_an_id(name)) or names.names_a_place(name):
        return False
    if names.patient_rank(name) is not None and len(column.distinct) > SMALL_CELL:
        return True
    rows = column.counts[~column.is_missing]
    few_each = bool(len(rows) > 1 and np.median(rows) <= _MOST_ROWS_PER_PATIENT)
    if names.patient_rank(name) is not None:
        return few_each
    return few_each and rows.sum() == len(column.cells) and is_id(name, column.texts[~column.is_missing])


def patient_numbers(ids: Column, sites: Integers | None) -> Integers:
    """A number for each row's patient. Sites may use the same ids, and a row with none is a patient by itself."""
    numbers = ids.codes if sites is None else ids.codes * (sites.max() + 2) + sites + 1
    return np.where(ids.is_missing[ids.codes], -1 - np.arange(len(numbers)), numbers)


def mixed_row_doubts(columns: Iterable[Column], patients: Integers | None) -> Iterator[Doubt]:
    """A doubt for each column by which a patient's rows hold different parameters, events or forms."""
    for column in columns:
        name = fold_name(column.name)
        if not re.fullmatch(_KINDS_OF_ROW, name) or column.reading.table.layout.selects_by(column.name):
            continue
        places, kinds = column.spellings()
        within = patients is not None and pd.Series(places).groupby(patients).nunique().max() > 1
        if len(kinds) > 1 and (within or name.endswith("cd")):
            first = kinds[places[0]]
            yield Doubt(
                f"{column.place}: the rows are of different kinds, {listed(kinds)}, which would be fitted together",
                f"choose among them, as in {option('where', first, of=column.name)}",
                f'choose among them under [table], as in `where = {{ "{column.name}" = "{first}" }}`',
            )


def interval_doubts(
    time: Column,
    stops: Floats,
    events: Flags,
    patients: Integers | None,
    predictors: Mapping[str, Floats],
    others: Iterable[Column],
) -> list[Doubt]:
    """The doubts about following every row from 0 to its stop. A start is sought among `predictors` and `others`."""
    if patients is not None and not pd.Index(patients).has_duplicates:
        patients = None
    wanted = (each for each in others if patients is not None or _names_a_start(each.name, time.name))
    columns = {each.name: numbers_in(each) for each in wanted if each.name not in predictors} | dict(predictors)
    doubts = list(start_doubts(time.reading.table.name, time.name, stops, columns, predictors, patients))
    return doubts if doubts or patients is None else list(_repeat_doubts(time, stops, events, patients))


def _names_a_start(name: str, time: str) -> bool:
    """Whether a name is that of the time at which a row's follow-up starts."""
    words = names.name_words(name)
    return bool(re.fullmatch(_START, words)) or _START_BESIDE.get(words, "?") in names.name_words(time)


def start_doubts(
    table: str,
    time: str,
    stops: Floats,
    columns: Mapping[str, Floats],
    predictors: Iterable[str],
    patients: Integers | None,
) -> Iterator[Doubt]:
    """A doubt for each of the `columns` that holds the start of follow-up, where no entry is declared."""
    order = np.arange(len(stops)) if patients is None else np.lexsort((stops, patients))
    predictors = set(predictors)
    for name, starts in columns.items():
        if not (starts <= stops).all() or not (starts > 0).any():
            continue
        place, entry = f"{table}, column {name!r}", option("entry", name)
        later = (starts > 0)[order][1:] if patients is None else np.diff(patients[order]) == 0
        chained = (later & (starts < stops)[order][1:] & (starts[order][1:] == stops[order][:-1])).sum()
        if chained >= max(_FEWEST_TO_JUDGE, _CHAINED_SHARE * later.sum()):
            yield Doubt(
                f"{place}: the rows are start-stop intervals from here to {time!r}, but each would be followed from 0",
                f"give {entry}",
                "declare it as `entry` under [outcome], and the id as `patient`",
                "fit them with `fedscore.develop`, whose study declares `entry` and `patient`",
            )
        elif name in predictors and _names_a_start(name, time):
            yield Doubt(
                f"{place}: looks like the time at which follow-up starts, but would be a predictor",
                f"if it is, give {entry}, and if not, {option('number', name)} or {option('ignore', name)}",
                "if it is, declare it as `entry` under [outcome], and if not, list it in `numbers` under [table]",
                "if it is, move it to y as the column 'entry', and if not, give its 'unit' or 'range' in `predictors`",
            )


def _repeat_doubts(time: Column, stops: Floats, events: Flags, patients: Integers) -> Iterator[Doubt]:
    """A doubt if a patient's rows all repeat one follow-up, or are its successive parts."""
    rows = pd.DataFrame({"stop": stops, "event": events}).groupby(patients)
    several = (rows["stop"].transform("size") > 1).to_numpy()
    last, first = ((rows["stop"].transform(end) == stops).to_numpy() for end in ("max", "min"))
    with_event = len(np.unique(patients[several & events]))
    if with_event >= _FEWEST_TO_JUDGE and (last & first)[several].all():
        visit = next((name for name in time.reading.table.header if re.fullmatch(_VISIT, fold_name(name))), "visit")
        yield Doubt(
            f"{time.place}: a patient's rows all repeat one follow-up, so each event would count several times",
            f"keep the row from which follow-up starts, as in {option('where', '1', of=visit)}",
            f'keep the row from which follow-up starts, as in `where = {{ "{visit}" = 1 }}` under [table]',
        )
    elif with_event >= 2 * SMALL_CELL and (last & ~first)[several & events].all():
        yield Doubt(
            f"{time.place}: a patient's rows look like successive intervals, but each would be followed from 0",
            "name the column in which each starts with --entry, or keep one row a patient",
            "declare the column in which each starts as `entry` under [outcome], or keep one row a patient",
        )
