"""Drafting a predictor: whether a column is one, and whether it is a number or a category."""

import re

import numpy as np
import pandas as pd

from fedscore.arrays import Floats, Integers
from fedscore.data.patient_ids import ID, PERSON, name_words
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.dates import look_like_dates
from fedscore.data.values.numbers import read_numbers
from fedscore.study.bins import SMALL_CELL
from fedscore.study.level_order import has_no_rank, plain_order, ranks_of
from fedscore.study.limits import MOST_LEVELS
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import ANSWERS, ERRORS, MISSING, MISSING_MARKERS, fold, listed

AN_ID = "an id"
A_DATE = "a date"
BOOKKEEPING = r"(.* )?(fold|split)( id| \d+)?|unnamed \d+|index level \d+"
NOT_BOOKKEEPING = r"skin|nail|vocal|ear|heart|sound"
CALENDAR = r"(.* )?(date|dob|year|timestamp)( .*)?"
NUMBER = r"(?:(?:[<>≤≥]=? ?)?[-+−]?[.,]?[0-9０-９][0-9０-９.,'" + " \u00a0\u202f" + r"]*(?:[eE][-+]?\d+)?)"
SENTINELS = (-9999, -999, -99, -9, -1, 99, 999, 9999)
"""Numbers that exports commonly write for a missing value."""
_SAMPLED_TEXTS = 1000
"""Distinct cells that are enough to recognise dates, or a unit after each number."""
_DATE_SHARE = 0.8
"""The share of distinct cells that make a column one of dates, whatever slips are among the rest."""
_MOST_FOLDS = 20
"""A column named like a fold or a split is bookkeeping if it has up to this many values."""
_MOST_WORDS_PER_LEVEL = 5
"""In the median. Longer cells are free text."""
_FEWEST_TO_JUDGE = 20
"""Distinct values needed to take a column for an id, or its 0 for a missing value."""
_SURE_TIES = 7
"""Where chance would give this many ties, a measurement has none once in a thousand times."""


def draft_predictor(column: Column, sites: Integers | None) -> Predictor | str:
    """The column as a predictor, or else why it is not one."""
    words = name_words(column.name)
    present = ~column.texts.str.lower().isin(MISSING_MARKERS).to_numpy(bool)
    texts, rows = column.texts[present], column.counts[present].sum()
    if column.counts[column.errors].sum() > rows / 2:
        return "most of its cells are errors, merged across columns, or formulas with no stored result"
    if len(texts) < 2:
        return "it is constant" if rows else "it is empty"
    if (
        re.fullmatch(BOOKKEEPING, words)
        and not re.search(NOT_BOOKKEEPING, words)
        and (len(texts) <= _MOST_FOLDS or len(texts) == rows)
    ):
        return "bookkeeping"
    if (re.fullmatch(ID, words) and len(texts) > 2) or (re.fullmatch(PERSON, words) and len(texts) > SMALL_CELL):
        return AN_ID
    if look_like_dates(texts[:_SAMPLED_TEXTS]).mean() > _DATE_SHARE:
        return A_DATE
    if sites is not None and _stands_for_site(column, sites):
        return "it stands for the site"
    if not is_numeric(column):
        units = column.texts[~column.is_missing][:_SAMPLED_TEXTS].str.extract(r"^-?[\d.,]+ ?([^\d\s.,][^\d]{0,9})$")[0]
        in_one_unit = len(units) > SMALL_CELL and units.notna().all() and units.nunique() == 1
        return Predictor(unit=units.iloc[0]) if in_one_unit else _category(column)
    if set(map(fold, texts[:5])) == {"0", "1"}:
        return Predictor(levels=("0", "1"))
    values = read_numbers(Column(Reading(column.reading.table), column.name, column.cells, column.local), Predictor())
    values = values[np.isfinite(values)]
    if re.fullmatch(CALENDAR, words) and len(values) and values.min() >= 1900:
        return A_DATE
    if len(texts) > SMALL_CELL and (texts.str.fullmatch(r"0\d{3,}").any() or _are_serial_numbers(values)):
        return AN_ID
    _point_out_codes(column, np.unique(values))
    return Predictor()


def is_numeric(column: Column) -> bool:
    """Whether a column is meant to hold numbers, if need be with a few slips among them."""
    present = ~column.is_missing
    if column.labels and set(column.texts[present]) <= column.labels.keys():
        return False
    numeric = column.texts.str.fullmatch(NUMBER).to_numpy(bool)
    slips = column.counts[present & ~numeric].sum()
    return bool(numeric.any() and (not slips or (numeric.sum() > SMALL_CELL and slips < column.counts[numeric].sum())))


def in_order(column: Column, levels: list[str]) -> list[str]:
    """Levels in the order of the file's own codes, or else as a person would sort them: 2 before 10, <5 before 5-9."""
    codes = {label: code for code, label in column.labels.items()}

    def key(level: str) -> list[float | str]:
        text = fold(codes.get(level, level))
        parts = re.split(r"((?:^-)?\d+(?:\.\d+)?)", text.lstrip("<>≤≥= "))
        side = text.startswith((">", "≥")) - text.startswith(("<", "≤"))
        return [float(part) + side * 1e-9 if place % 2 else part for place, part in enumerate(parts)]

    return sorted(levels, key=key)


def _category(column: Column) -> Predictor | str:
    if len(column.texts) > max(SMALL_CELL, len(column.cells) / 2):
        return "free text or an id"
    places, names = column.spellings()
    counts = {
        name: count for name, count in zip(names, np.bincount(places), strict=True) if fold(name) not in MISSING_MARKERS
    }
    counts = {name: count for name, count in counts.items() if not re.fullmatch(ERRORS, name)}
    answers = {ANSWERS.get(fold(name)): name for name in counts if fold(name) not in MISSING}
    if answers.keys() == {0, 1}:
        return Predictor(levels=(answers[0], answers[1]))
    common = [name for name, count in counts.items() if count >= SMALL_CELL]
    scale = _scale(column.name, common, sorted(counts, key=lambda name: -counts[name]))
    common = scale or common
    rare = sum(count for name, count in counts.items() if name not in common and fold(name) not in MISSING)
    if len(common) + bool(rare) < 2 and common:
        return "it is constant"
    if rare >= sum(counts.values()) / 2 or len(common) >= MOST_LEVELS:
        return f"most of its values have fewer than {SMALL_CELL} rows each"
    if np.median([len(name.split()) for name in counts]) > _MOST_WORDS_PER_LEVEL or re.search(
        r"(?i)\b(notes?|comments?|remarks?)$|free.?text", column.name.replace("_", " ")
    ):
        return "free text"
    other = next((name for name in common if fold(name) == "other"), "other") if rare else None
    if rare:
        column.reading.note(f"{column.name!r}: {rare:,} rows with rare levels count as {other!r}")
    if scale:
        column.reading.note(f"{column.name!r} is taken as ordered: {listed(scale)}")
    return Predictor(levels=tuple(scale or in_order(column, common)), ordered=bool(scale), other=other)


def _scale(name: str, common: list[str], levels: list[str]) -> list[str] | None:
    """The common levels in their plain order, with the rare steps of the same scale, which a catch-all would hide."""
    steps = [level for level in common if not has_no_rank(level)]
    for level in levels[:MOST_LEVELS] if steps else ():
        if level not in common and not has_no_rank(level) and ranks_of(name, [*steps, level]):
            steps.append(level)
    return plain_order(name, [*steps, *filter(has_no_rank, common)])


def _stands_for_site(column: Column, sites: Integers) -> bool:
    """Whether each value occurs at one site only, as a hospital's code does within a country."""
    values = np.count_nonzero(column.counts)
    groups = 1 < sites.max() + 1 <= values <= len(sites) / SMALL_CELL
    return bool(groups and len(pd.unique(column.codes * (sites.max() + 1) + sites)) == values)


def _are_serial_numbers(values: Floats) -> bool:
    """Whether whole numbers are all different where chance would have repeated some, or run in order, or are long."""
    if len(values) < _FEWEST_TO_JUDGE or (values % 1).any() or len(np.unique(values)) < len(values):
        return False
    expected_ties = len(values) ** 2 / (2 * np.ptp(values))
    return bool(
        expected_ties > _SURE_TIES or (np.diff(values) > 0).all() or values.min() >= max(1e6, values.max() / 10)
    )


def _point_out_codes(column: Column, distinct: Floats) -> None:
    declared = column.reading.table.layout.missing
    rest = distinct[~np.isin(distinct, SENTINELS)]
    codes = [
        code
        for code in SENTINELS
        if len(rest) > 1 and (code < 0 <= rest[0] or code > 2 * rest[-1]) and (code != -1 or rest[0] > 1)
    ]
    # A measurement such as cholesterol never comes near 0, as a count or a dose does.
    if len(rest) > _FEWEST_TO_JUDGE and rest[0] == 0 and rest[1] > np.median(rest) / 4:
        codes.append(0)
    for code in codes:
        if code in distinct and str(code) not in declared:
            column.reading.note(f"{column.name!r} holds {code}; if that marks a missing value, declare it in `missing`")
