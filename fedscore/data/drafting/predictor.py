"""Drafting a predictor: whether a column is one, and whether it is a number or a category."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from fedscore.arrays import Floats, Integers
from fedscore.data.drafting.column_options import ColumnOptions
from fedscore.data.meaning.missing_codes import (
    is_flag_with_blanks,
    plain_codes,
    spelt_codes,
    without_codes,
    without_likely_codes,
)
from fedscore.data.meaning.names import name_words, names_an_amount
from fedscore.data.meaning.numbers import A_DATE, AN_ID, CODES, is_id, numbers_in, stands_for
from fedscore.data.meaning.standards import standard_reason
from fedscore.data.values.cells import Column
from fedscore.data.values.dates import look_like_dates
from fedscore.study.bins import SMALL_CELL
from fedscore.study.level_order import has_no_rank, plain_order, ranks_of
from fedscore.study.limits import MOST_LEVELS
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import ANSWERS, ERRORS, MISSING, MISSING_MARKERS, UNKNOWN, fold, listed

BOOKKEEPING = r"(.* )?(fold|split)( id| \d+)?|unnamed \d+|index level \d+"
NOT_BOOKKEEPING = r"skin|nail|vocal|ear|heart|sound"
CALENDAR = r"(.* )?(date|dob|year|timestamp)( .*)?"
FREE_TEXT = r"(?i)\b(notes?|comments?|remarks?)$|free.?text"
TIME_OF_DAY = r"\d\d:\d\d:\d\d"
NUMBER = r"(?:(?:[<>≤≥]=? ?)?[-+−]?[.,]?[0-9０-９][0-9０-９.,'" + " \u00a0\u202f" + r"]*(?:[eE][-+]?\d+)?)"
_FEW_CELLS = 6
"""Distinct cells that two answers come to, with a few codes for a missing one."""
_SAMPLED_TEXTS = 1000
"""Distinct cells that are enough to recognise dates, or a unit after each number."""
_DATE_SHARE = 0.8
"""The share of distinct cells that make a column one of dates, whatever slips are among the rest."""
_MOST_FOLDS = 20
"""A column named like a fold or a split is bookkeeping if it has up to this many values."""
_MOST_WORDS_PER_LEVEL = 5
"""In the median. Longer cells are free text."""
_FEWEST_TO_JUDGE = 20
"""Distinct values needed to take a column for an id."""
_LONG_NUMBER = 1e6
"""A measurement as large as this is rounded, so that some values meet."""
_SURE_TIES = 7
"""Where chance would give this many ties, a measurement has none once in a thousand times."""


@dataclass(frozen=True)
class Drafts:
    """What has become of a table's columns, by name."""

    predictors: dict[str, Predictor] = field(default_factory=dict)
    columns: dict[str, Column] = field(default_factory=dict)
    """Each predictor's column, without its codes for a missing value."""
    values: dict[str, Floats] = field(default_factory=dict)
    """Of the predictors that are written as numbers, which may be a category's codes."""
    left_out: dict[str, str] = field(default_factory=dict)
    """Why each of the rest is no predictor."""


def draft_columns(columns: Iterable[Column], sites: Integers | None, said: ColumnOptions) -> Drafts:
    """Draft each column. What the user has `said` of one goes before what it suggests."""
    drafts = Drafts()
    for column in columns:
        name, codes = column.name.strip(), _missing_codes(column, said)
        column = without_codes(column, codes)
        drafted = _draft_predictor(column, codes, sites, said)
        if isinstance(drafted, str):
            drafts.left_out[name] = drafted
            column.reading.note(f"left out {name!r}: {drafted}")
            continue
        drafts.predictors[name], drafts.columns[name] = drafted, column
        if is_numeric(column):
            drafts.values[name] = numbers_in(column)
    return drafts


def _draft_predictor(
    column: Column, codes: tuple[str, ...], sites: Integers | None, said: ColumnOptions
) -> Predictor | str:
    """The column as a predictor with these missing codes, or else why it is not one."""
    name = column.name.strip()
    if name in said.numbers:
        drafted: Predictor | str = Predictor(unit=unit_of(column))
    elif name in said.categories:
        drafted = _category(column, is_known=True)
    else:
        drafted = _why_not(column, sites) or _by_values(column)
    if isinstance(drafted, str):
        return drafted
    if own := tuple(code for code in codes if code not in column.reading.table.layout.missing):
        column.reading.note(f"{name!r}: {listed(own)} counts as a missing value")
    limited = not drafted.levels and has_limits(column)
    return drafted.model_copy(update={"missing": own, "beyond_limit": said.beyond_limit if limited else None})


def _missing_codes(column: Column, said: ColumnOptions) -> tuple[str, ...]:
    """The codes that are given for this column or for all, and those that it plainly holds."""
    name, table = column.name.strip(), column.reading.table
    real = table.layout.real_values(name)
    # A 0 that stands for no value in measurements is still "no" in a flag.
    is_flag = len(column.distinct) <= _FEW_CELLS and set(map(fold, column.texts[~column.is_missing])) == {"0", "1"}
    codes = [*said.missing.get(name, ()), *(() if is_flag else table.layout.missing)]
    codes += [code for code in spelt_codes(column) if fold(code) not in map(fold, codes)]
    codes += plain_codes(name, numbers_in(column), table) if is_numeric(column) else ()
    return tuple(code for code in dict.fromkeys(codes) if fold(code) not in real)


def _why_not(column: Column, sites: Integers | None) -> str | None:
    """Why a column is no predictor, whether it holds text or numbers."""
    words = name_words(column.name)
    present = ~column.texts.str.lower().isin(MISSING_MARKERS).to_numpy(bool)
    texts, rows = column.texts[present], column.counts[present].sum()
    if column.counts[column.errors].sum() > rows / 2:
        return "most of its cells are errors, merged across columns, or formulas with no stored result"
    reason = standard_reason(column.name, column.reading.table)
    if len(texts) < 2 and not reason and is_flag_with_blanks(column):
        return "it holds only yes and empty cells; if those mean no, fill them in"
    if len(texts) < 2:
        return "it is constant" if rows else "it is empty"
    if reason:
        return reason
    if (
        re.fullmatch(BOOKKEEPING, words)
        and not re.search(NOT_BOOKKEEPING, words)
        and (len(texts) <= _MOST_FOLDS or len(texts) == rows)
    ):
        return "bookkeeping"
    if is_id(column.name, texts):
        return AN_ID
    sampled = texts[:_SAMPLED_TEXTS]
    if (look_like_dates(sampled) | sampled.str.fullmatch(TIME_OF_DAY)).mean() > _DATE_SHARE:
        return A_DATE
    return "it stands for the site" if sites is not None and _stands_for_site(column, sites) else None


def _by_values(column: Column) -> Predictor | str:
    if not is_numeric(column):
        return Predictor(unit=unit) if (unit := unit_of(column)) else _category(column)
    name, texts, numbers = column.name, column.texts[~column.is_missing], numbers_in(column)
    values = without_likely_codes(name, numbers)
    meaning = stands_for(name, numbers)
    two = set(np.unique(values)) if len(texts) <= _FEW_CELLS and not has_limits(column) else set()
    if len(texts) == 2 and two == {0, 1}:
        return Predictor(levels=("0", "1"))
    if meaning == CODES or two == {0, 1} or (two == {1, 2} and not names_an_amount(name)):
        return _category(column, is_known=True)
    if re.fullmatch(CALENDAR, name_words(name)) and len(values) and values.min() >= 1900:
        return A_DATE
    if meaning:
        return meaning
    if len(texts) > SMALL_CELL and (texts.str.fullmatch(r"0\d{3,}").any() or _are_serial_numbers(values)):
        return AN_ID
    return Predictor()


def unit_of(column: Column) -> str | None:
    """The unit that ends each of a column's cells, as in "70 kg"."""
    units = column.texts[~column.is_missing][:_SAMPLED_TEXTS].str.extract(r"^-?[\d.,]+ ?([^\d\s.,][^\d]{0,9})$")[0]
    return str(units.iloc[0]) if len(units) > SMALL_CELL and units.notna().all() and units.nunique() == 1 else None


def has_limits(column: Column) -> bool:
    """Whether any cell says only that a number is below or above a limit, as "> 89" does."""
    return bool(column.texts.str.match(r"[<>≤≥]=? ?[-.,\d]").any())


def is_numeric(column: Column) -> bool:
    """Whether a column is meant to hold numbers, if need be with a few slips among them."""
    present = ~column.is_missing
    if column.labels and set(column.texts[present]) <= column.labels.keys():
        return False
    numeric = column.texts.str.fullmatch(NUMBER).to_numpy(bool)
    # Limits on both sides with no number among them, as in "<65" and ">=65", are bands.
    if numeric.sum() == 2 and sorted(column.texts[numeric].str[0].replace({"≤": "<", "≥": ">"})) == ["<", ">"]:
        return False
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


def _category(column: Column, *, is_known: bool = False) -> Predictor | str:
    """A category, or why the column is none. One that `is_known` to be a category is not taken for free text."""
    if not is_known and len(column.texts) > max(SMALL_CELL, len(column.cells) / 2):
        return "free text or an id"
    places, names = column.spellings()
    real = column.reading.table.layout.real_values(column.name)
    counts = {
        name: count
        for name, count in zip(names, np.bincount(places), strict=True)
        if fold(name) not in UNKNOWN or fold(name) in real
    }
    counts = {name: count for name, count in counts.items() if not re.fullmatch(ERRORS, name)}
    answers = {ANSWERS.get(fold(name)): name for name in counts if fold(name) not in MISSING}
    if answers.keys() == {0, 1} and not real:
        return Predictor(levels=(answers[0], answers[1]))
    if coded := is_known and all(fold(name).isdecimal() for name in counts):
        counts = {fold(name): count for name, count in counts.items()}
    if is_known and len(counts) == 2:
        return Predictor(levels=tuple(in_order(column, list(counts))))
    common = [name for name, count in counts.items() if count >= SMALL_CELL]
    # Codes are numbered only to tell them apart.
    scale = None if coded else _scale(column.name, common, sorted(counts, key=lambda name: -counts[name]))
    common = scale or common
    rare = sum(count for name, count in counts.items() if name not in common and fold(name) not in MISSING)
    if len(common) + bool(rare) < 2 and common:
        return "it is constant"
    if rare >= sum(counts.values()) / 2 or len(common) >= MOST_LEVELS:
        return f"most of its values have fewer than {SMALL_CELL} rows each"
    wordy = np.median([len(name.split()) for name in counts]) > _MOST_WORDS_PER_LEVEL
    if not is_known and (wordy or re.search(FREE_TEXT, column.name.replace("_", " "))):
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
    # Costs and viral loads are long too, but skewed.
    long = values.min() >= max(_LONG_NUMBER, values.max() / 10) or np.median(values) >= max(
        _LONG_NUMBER, values.max() / 3
    )
    return bool(expected_ties > _SURE_TIES or (np.diff(values) > 0).all() or long)
