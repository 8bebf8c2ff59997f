"""Codes for "not measured": those that exports spell out, and numbers such as -9 and 999."""

import re
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.data.meaning.doubt import Doubt, option
from fedscore.data.meaning.names import name_words
from fedscore.data.readers.table import Table
from fedscore.data.values.cells import Column
from fedscore.study.bins import SMALL_CELL
from fedscore.study.spelling import ANSWERS, UNKNOWN, as_text, fold, listed
from fedscore.terms.grammar import digits

_SPELT_OUT = (
    r"\[(not (available|applicable|evaluated|reported|submitted)|unknown|discrepancy|pending|completed)\]|'--"
    r"|unk|nask|asku|navu|no information|not (asked|reported|collected|measured|evaluated)|asked but unknown"
    r"|temporarily unavailable|(no information|(asked but )?unknown|not asked|not applicable|not available|masked"
    r"|temporarily unavailable|invalid|not present) \([a-z]{2,4}\)"
)
"""As cBioPortal, the Genomic Data Commons, REDCap and CDISC write them."""
_AMONG_NUMBERS = r"ni|msk|inv|nav|np|nd|u|not applicable|masked|invalid|\.[a-z]"
"""Codes of REDCap, CDISC, SAS and Stata that could be a level, unless all else is numbers, or yes and no."""

_HIGH_CODE = r"5{3,7}|6{3,7}|7{1,7}|8{1,7}|9{1,7}|9{1,6}[678]|9{2,4}\.9+|9\.99+"
_LOW_CODE = r"-(?:[1-9]|7{2,7}|8{2,7}|9{2,7}|9{1,6}[678]|9{2,4}\.9+)"
_MAY_BE_ZERO = (
    r"dos(e|age)|duration|days?|weeks?|months?|years?|age|count|number|score|cost|income|volume|output|intake|urine|"
    r"time|per"
)
_SIGNED = r"\b(loss|gain|change|diff|difference|delta|excess|balance|offset|rass|z)\b"
_NEVER_ZERO = (
    r"\w*chol\w*|[hl]dlc?|glucose|bmi|(admission|body)?[hw]eight|creat\w*|albumin|sodium|potassium|ha?emoglobin|hba1c|"
    r"ha?ematocrit|temperature|ph"
)
_ONLY_NEVER_ZERO = rf"((serum|plasma|blood|fasting|baseline|admission) )*({_NEVER_ZERO})( (mg|[mu]mol|g) d?l)?"
"""With no other word in its name, a column is the measurement itself, and not its rise or a count of its tests."""
_FEWEST_TO_JUDGE = 20
"""Distinct values needed to tell that a measurement never comes near 0."""
_FEWEST_ZEROS, _MOST_ZEROS = 0.04, 0.5
"""The shares between which zeros pass for a code. A few are cardiac arrests, and most are doses that were not given."""
_FEWEST_AT_EDGE, _EDGE_SHARE = 5, 0.02
"""With as many rows at its last value, a scale ends there. A count thins out first."""
_BLANK_SHARE = 0.25
"""With fewer empty cells beside yes, a site more likely has only such patients."""
_WIDE_GAP = 10
"""Many rows at a code are no part of a measurement that otherwise ends this far below it."""
_SPIKE, _NEIGHBOURS = 5, 10
"""A code among real values is this many times as common as any of so many values on each side."""


def spelt_codes(column: Column) -> tuple[str, ...]:
    """The texts in a column that plainly mean "not measured", beyond those that every table may use."""
    texts = column.texts[~column.is_missing & ~column.typed]
    lower = texts.str.lower()
    sure, possible = (lower.str.fullmatch(f"(?:{each})").to_numpy(bool) for each in (_SPELT_OUT, _AMONG_NUMBERS))
    if not (sure | possible).any():
        return ()
    rest = lower[~sure & ~possible]
    plain = (rest.isin(ANSWERS) | rest.str.fullmatch(r"[<>]?=? ?-?[\d.,]+")).all()
    codes = texts[sure | (possible & bool(plain and (len(rest) or column.typed.any())))]
    return tuple(sorted({fold(code): code for code in codes}.values()))


def is_unknown(level: str) -> bool:
    """Whether a text or a value's label plainly means "not measured"."""
    return fold(level) in UNKNOWN or bool(re.fullmatch(_SPELT_OUT, fold(level)))


def is_flag_with_blanks(column: Column) -> bool:
    """Whether a column holds only yes, and is empty in so many rows that those may be no, as in CDISC's flags."""
    blank = (column.texts == "").to_numpy(bool)
    if {ANSWERS.get(fold(text)) for text in column.texts[~column.is_missing]} != {1}:
        return False
    return bool(column.counts[blank].sum() >= max(SMALL_CELL, _BLANK_SHARE * len(column.cells)))


def without_codes(column: Column, codes: tuple[str, ...]) -> Column:
    """The column with these codes as missing values."""
    return replace(column, cells=column.cells.mask(column.holds(codes))) if codes else column


def likely_codes(name: str, values: Floats) -> list[str]:
    """The numbers among `values` that are written like a code for a missing value, and stand apart from the rest."""
    distinct, counts = np.unique(values[np.isfinite(values)], return_counts=True)
    high, low = _written_like(_HIGH_CODE, distinct), _written_like(_LOW_CODE, distinct)
    if distinct.tolist() == [0] and counts[0] >= SMALL_CELL and _is_only_never_zero(name):
        return ["0"]
    if np.sum(~high & ~low) < 2:
        return []
    first, last = np.flatnonzero(~high & ~low)[[0, -1]]
    codes = _high_codes(distinct, counts, first, last) | (low & _low_codes(name, distinct, counts, first, last))
    for at in np.flatnonzero((high | low) & (np.abs(distinct) >= 99)):
        around = np.delete(counts, at)[max(at - _NEIGHBOURS, 0) : at + _NEIGHBOURS]
        codes[at] |= len(around) >= _NEIGHBOURS and counts[at] >= max(SMALL_CELL, _SPIKE * around.max())
    codes[~codes] |= _zero_code(name, distinct[~codes], counts[~codes])
    return [as_text(code) for code in distinct[codes]]


def plain_codes(name: str, values: Floats, table: Table) -> list[str]:
    """The likely codes that can be nothing else: a cholesterol of 0, and NHANES' 7s and 9s for no answer."""
    pattern = "|".join(["0"] * _is_never_zero(name) + ["7+|9+"] * ("SEQN" in table))
    return [code for code in likely_codes(name, values) if re.fullmatch(pattern, code)] if pattern else []


def without_likely_codes(name: str, values: Floats) -> Floats:
    """The values that are neither missing nor likely to mark a missing one."""
    return values[np.isfinite(values) & ~np.isin(values, list(map(float, likely_codes(name, values))))]


def _written_like(pattern: str, distinct: Floats) -> Flags:
    found = np.zeros(len(distinct), bool)
    short = (np.round(distinct, 3) == distinct) & np.isin(np.abs(np.trunc(distinct)) % 10, (5, 6, 7, 8, 9))
    short |= (distinct < 0) & (distinct % 1 == 0)
    matches = re.compile(pattern).fullmatch
    found[short] = [bool(matches(digits(value))) for value in distinct[short].tolist()]
    return found


def _high_codes(distinct: Floats, counts: Integers, first: int, last: int) -> Flags:
    """Codes above the values from `first` to `last`. A 7 straight after a 6 is the scale's own."""
    while last + 1 < len(distinct) and distinct[last + 1] <= distinct[last] + 1:
        last += 1
    top, spread = distinct[last], distinct[last] - distinct[first]
    ends_there = counts[last] >= max(_FEWEST_AT_EDGE, _EDGE_SHARE * counts.sum())
    is_scale = ends_there and not (distinct % 1).any()
    far = (distinct > 2 * top + 1) | ((distinct > top + spread / 2) & (counts >= _FEWEST_AT_EDGE))
    # Beside 99, a lone 77 or 96 is far more often a value in a long tail.
    far &= (counts >= _FEWEST_AT_EDGE) | is_scale | (np.trunc(distinct) % 10 == 9) | (distinct > 700)
    if last - first >= _FEWEST_TO_JUDGE:
        far |= (distinct >= top + _WIDE_GAP) & (counts >= max(SMALL_CELL, counts[last - _NEIGHBOURS : last + 1].max()))
    digit = (distinct < 10) & (distinct % 1 == 0)
    large = (distinct > 70) | (distinct % 1 > 0)
    apart = (distinct > top) & np.where(digit, is_scale & (distinct >= top + 3), far & large)
    # Codes come in families, such as 7 for "refused" beside 9 for "don't know".
    family = np.floor(np.log10(np.maximum(distinct, 1)))
    return np.asarray((distinct > top) & np.isin(family, family[apart]))


def _low_codes(name: str, distinct: Floats, counts: Integers, first: int, last: int) -> Flags:
    """Codes below the values from `first` to `last`. A change runs on from 0 through -1 and -2."""
    bottom, top = distinct[first], distinct[last]
    below = distinct < bottom
    runs_on = bottom <= 1 and {-1, -2} <= set(distinct[below])
    if bottom < 0 or runs_on or re.search(_SIGNED, name_words(name)):
        return np.asarray(below & (distinct < min(bottom - (top - bottom), -70)))
    # A scale may be -1, 0 and 1, but a probability has many values below 2.
    is_measured = top > 2 or last - first >= _FEWEST_TO_JUDGE
    minus_one = is_measured & ((bottom > 0) | (counts >= _FEWEST_AT_EDGE))
    return np.asarray(below & ((distinct <= -7) | minus_one))


def _is_never_zero(name: str) -> bool:
    return bool(re.search(rf"\b({_NEVER_ZERO})\b", name_words(name))) and not _may_be_zero(name)


def _is_only_never_zero(name: str) -> bool:
    return bool(re.fullmatch(_ONLY_NEVER_ZERO, name_words(name)))


def _may_be_zero(name: str) -> bool:
    return bool(re.search(rf"\b({_MAY_BE_ZERO})\b|{_SIGNED}", name_words(name)))


def _zero_code(name: str, distinct: Floats, counts: Integers) -> Flags:
    """A measurement such as cholesterol never comes near 0, as a count or a dose does."""
    if len(distinct) <= _FEWEST_TO_JUDGE or distinct[0] != 0:
        return np.zeros(len(distinct), bool)
    if distinct[1] <= np.median(distinct) / 4:
        # A skewed one, such as creatinine, does come near. Values up to 1 may have been rescaled to start at 0.
        piled = counts[0] >= max(_FEWEST_AT_EDGE, 2 * counts[1]) and distinct[-1] > 1
        return np.asarray((distinct == 0) & (piled and _is_only_never_zero(name)))
    many = max(SMALL_CELL, _FEWEST_ZEROS * counts.sum()) <= counts[0] < _MOST_ZEROS * counts.sum()
    return np.asarray((distinct == 0) & (_is_never_zero(name) or (many and not _may_be_zero(name))))


def code_doubts(name: str, column: Column, values: Floats, *, required: bool = False) -> Iterator[Doubt]:
    """A doubt about the likely codes among the `values` of the column that the study calls `name`."""
    local = column.local
    if (local.factor, local.offset) != (1, 0):
        values = np.round((values - local.offset) / local.factor, 4)
    real = column.reading.table.layout.real_values(name, column.name)
    if not (
        codes := [code for code in likely_codes(name, values) if code not in real and not (required and code == "0")]
    ):
        return
    is_lone = bool(np.isin(values, list(map(float, codes))).sum() == 1)
    cause = f"{column.place}: {listed(codes)} may mark a missing value"
    keep, declare = option("not-missing", *codes, of=name), f'`not_missing = {{ "{name}" = [{", ".join(codes)}] }}`'
    if required:
        yield Doubt(
            cause,
            f"if so, remove those rows, and if not, give {keep}",
            f"if so, remove those rows, and if not, declare {declare} under [table]",
            "remove those rows",
        )
    else:
        yield Doubt(
            cause,
            f"if so, give {option('missing', *codes, of=name)}, and if not, {keep}",
            f"if so, declare it in `missing`, and if not, declare the predictor's `range`, or {declare} under [table]",
            f"if so, give predictors={{{name!r}: {{'missing': [{', '.join(codes)}]}}}}, and if not, its 'range' there",
            is_lone=is_lone,
        )
