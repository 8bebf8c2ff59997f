"""Reading cells as numbers."""

from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from fedscore.arrays import Flags, Floats
from fedscore.data.readers.table import FRACTION
from fedscore.data.values.cells import Column
from fedscore.data.values.precision import as_written
from fedscore.study.predictor import Predictor
from fedscore.study.spelling import ANSWERS, UNKNOWN, fold
from fedscore.study.time_units import spelt_unit

PLAIN = r"[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?"
DOUBTFUL = r"[+-]?[1-9]\d{{0,2}}{0}\d{{3}}"
GROUPED = r"[+-]?[1-9]\d{{0,2}}(?:{0}\d{{3}})+(?:{1}\d+)?"
MARKS = {".": r"\.", ",": ","}
_DIGITS = {word: str(answer) for word, answer in ANSWERS.items()}


def read_numbers(column: Column, predictor: Predictor, *, required: bool = False) -> Floats:
    """A column's numbers in the study's unit, with NaN for a missing value or a fault."""
    local = column.local
    missing = {fold(code) for code in (*predictor.missing, *local.missing)}
    missing |= {code for code, label in column.labels.items() if fold(label) in UNKNOWN | missing}
    values = None if local.values else _plain_numbers(column)
    faulty = np.zeros(len(column.cells), bool)
    remedy = "correct it, or remove the row" if required else "if it marks a missing value, declare it in `missing`"
    if values is None:
        values, faulty = _written_numbers(column, predictor, missing, remedy)
    values = as_written(values)
    if missing:
        values = np.where(np.isin(values, pd.to_numeric(pd.Series(list(missing)), errors="coerce")), np.nan, values)
    if (local.factor, local.offset) != (1, 0):
        # Rounding keeps 98.6 °F at exactly 37 °C, and so on the right side of a cut.
        values = np.round(values * local.factor + local.offset, 10)
    column.refuse(np.isinf(values), "is not a finite number")
    if predictor.range:
        low, high = predictor.range
        outside = np.isfinite(values) & ((values < low) | (values > high))
        cause = f"is outside the range {low:g} to {high:g}; {remedy}"
        column.refuse(outside, cause)
    if required:
        column.refuse(np.isnan(values) & ~faulty, "is a missing value, and every row needs one here")
    return values


def _plain_numbers(column: Column) -> Floats | None:
    """The quick way, for cells that are numbers already or are written as a program would write them."""
    cells = column.cells
    if cells.dtype.kind in "biuf":
        return cells.to_numpy(float, na_value=np.nan, copy=True)
    if cells.dtype == object and pd.api.types.infer_dtype(cells) in ("floating", "integer", "mixed-integer-float"):
        return cells.to_numpy(float, na_value=np.nan)
    if column.is_text and (mark := column.reading.table.decimal):
        texts = pa.array(cells)
        texts = pc.if_else(pc.is_in(texts, pa.array(["", "NA", "?", "."])), None, texts)
        with suppress(pa.ArrowInvalid):
            if mark == ".":
                return np.array(texts.cast(pa.float64()))
            if not pc.any(pc.match_substring(texts, ".")).as_py():
                return np.array(pc.replace_substring(texts, ",", ".").cast(pa.float64()))
    return None


def _written_numbers(column: Column, predictor: Predictor, missing: set[str], remedy: str) -> tuple[Floats, Flags]:
    texts = column.texts.replace(column.local.values) if column.local.values else column.texts
    if texts.str.contains(r"[^ -~]").any():
        texts = texts.str.normalize("NFKC").str.replace("−", "-").astype(texts.dtype)
    is_missing = column.is_missing | texts.str.lower().isin(missing).to_numpy(bool)
    if column.reading.convention(f"words in {predictor.measure or column.name}", _words(texts[~is_missing], predictor)):
        texts = texts.mask(texts.str.lower().isin(ANSWERS) & ~is_missing, texts.str.lower().map(_DIGITS))
    if predictor.unit:
        texts = _without_unit(texts, predictor.unit)
    below, beyond = _are(texts, "(?:<=?|≤).+"), _are(texts, "(?:[<>]=?|≤|≥).+")
    if beyond.any():
        texts = texts.str.replace(r"^(?:[<>]=?|≤|≥) *", "", regex=True)
    texts, doubtful = _with_decimal_point(texts, column)
    readable = _are(texts, PLAIN) & ~doubtful & ~is_missing
    values: Floats = np.array(pa.array(texts.where(readable)).cast(pa.float64()))
    meaning = column.local.beyond_limit or predictor.beyond_limit
    values[below] *= 0.5 if meaning == "half" else 1
    values[beyond & (meaning in (None, "missing"))] = np.nan
    ambiguous = doubtful & ~is_missing
    undeclared_limit = beyond & readable & (not meaning)
    faults = {
        f"is not a number; {remedy}": ~readable & ~doubtful & ~is_missing,
        "is ambiguous: the mark may be for decimals or for thousands; declare `decimal` under [table]": ambiguous,
        "is beyond a laboratory's limit; declare what that counts as in `beyond_limit`": undeclared_limit,
    }
    for cause, wrong in faults.items():
        column.refuse(wrong[column.codes], cause)
    return values[column.codes], np.logical_or.reduce(list(faults.values()))[column.codes]


def _without_unit(texts: pd.Series, unit: str) -> pd.Series:
    """The texts less the unit that ends them, which for a unit of time may be in any spelling."""
    if of_time := spelt_unit(unit):
        endings = texts.str.extract(r"\d ?([A-Za-z]+\.?)$")[0]
        alike = [ending for ending in endings.dropna().unique() if spelt_unit(ending) == of_time]
        texts = texts.mask(endings.isin(alike), texts.str.replace(r"[A-Za-z]+\.?$", "", regex=True))
    return texts.str.removesuffix(unit).str.strip()


def _words(texts: pd.Series, predictor: Predictor) -> str | None:
    """Whether a column is of yes and no, and stands for a number that is 1 or 0."""
    low, high = getattr(predictor, "fitted", None) or predictor.range or (0, 1)
    words = set(texts[:20].str.lower())
    answers = len(texts) < 20 and words <= ANSWERS.keys() and not words <= {"0", "1", "f", "t"}
    return "yes and no" if answers and low >= 0 and high <= 1 else None


def _with_decimal_point(texts: pd.Series, column: Column) -> tuple[pd.Series, Flags]:
    """The texts with a point for decimals and nothing between thousands, and those like `1,234` that stay in doubt."""
    table, written = column.reading.table, ~column.typed
    shown = {mark for mark in ".," if (_are(texts, FRACTION.format(MARKS[mark])) & written).any()}
    doubtful = np.zeros(len(texts), bool)
    thousands = {mark: _are(texts, GROUPED.format(mark, "[.,]")) for mark in " '"}
    for mark, other in (".,", ",."):
        grouped = _are(texts, GROUPED.format(MARKS[mark], MARKS[other])) & written
        unsure = _are(texts, DOUBTFUL.format(MARKS[mark])) & written
        thousands[mark] = grouped & ~unsure
        if table.layout.decimal == other or (thousands[mark].any() and mark not in {*shown, table.layout.decimal}):
            thousands[mark] = grouped
        elif table.layout.decimal != mark and (shown or set(table.decimal or "")) != {mark}:
            doubtful |= unsure
    for mark, rows in thousands.items():
        if rows.any():
            texts = texts.mask(rows, texts.str.replace(mark, ""))
    return texts.str.replace(",", "."), doubtful


def _are(texts: pd.Series, pattern: str) -> Flags:
    return texts.str.fullmatch(f"(?:{pattern})").to_numpy(bool)
