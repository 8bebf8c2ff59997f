"""Spellings of names, levels and missing values, and when two of them mean the same."""

import numbers
import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal
from functools import lru_cache
from typing import Annotated, TypeAlias

from pydantic import BeforeValidator

MISSING_MARKERS = frozenset(
    {"", ".", "?", "-", "--", "–", "—", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "\\n", "missing"}
)
"""Spellings of a missing value."""
UNKNOWN = MISSING_MARKERS | {
    "unknown",
    "not known",
    "don't know",
    "refused",
    "not available",
    "not done",
    "not recorded",
}
MISSING = UNKNOWN | {"none"}
"""These are missing values too, unless the study declares them as levels."""
ANSWERS = dict.fromkeys(("no", "n", "false", "f", "0"), 0) | dict.fromkeys(("yes", "y", "true", "t", "1"), 1)

NO_RESULT, ACROSS_COLUMNS = "#FORMULA!", "#MERGED!"
"""What the reader of workbooks puts in a formula with no stored result, and in cells that are merged across columns."""
ERRORS = r"#(?:[A-Z][A-Z/0_]+[!?]|GETTING_DATA|#{3,})|Err:\d{3}"
"""Those two, and a spreadsheet's own errors, such as #DIV/0!. None is a value, nor a missing one unless declared."""

_PLAINER = str.maketrans({"’": "'", "−": "-", "\0": "", "\u200b": "", "\ufeff": ""})


def as_text(value: object) -> str:
    """A cell or a code as text: `1`, `1.0` and `"1"` are all "1", and `True` is "true"."""
    text = str(value).strip()
    if isinstance(value, str):
        return text
    if isinstance(value, Decimal):
        return _numeral(value)
    if text in ("True", "False"):
        return text.lower()
    return text.removesuffix(".0") if isinstance(value, numbers.Real) else text


def _numeral(value: Decimal) -> str:
    """A decimal with no exponent and no trailing zeros: 0E-10 is "0"."""
    text = f"{value:f}" if value else "0"
    return text.rstrip("0").removesuffix(".") if "." in text else text


def fold(text: str) -> str:
    """What all spellings of a level share, whatever their case, spaces, trailing zeros and exponent."""
    text = " ".join(unicodedata.normalize("NFKC", text).casefold().translate(_PLAINER).split())
    # Programs write an exponent with its sign, as in R's 1e+05. Without one, 3E2 is more likely a ward.
    if re.fullmatch(r"-?\d(?:[.,]\d+)?e[+-]\d\d?", text):
        return _numeral(Decimal(text.replace(",", ".")))
    if number := re.fullmatch(r"(-?)0*(\d+)(?:[.,](?![0-9]{3}$)(\d*?)0*|\.(\d*?)0*)?", text):
        fraction = number[3] or number[4]
        return number[1] + number[2] + (f".{fraction}" if fraction else "")
    return text


@lru_cache(maxsize=10_000)
def fold_name(name: str) -> str:
    """What all spellings of a column's name share."""
    return fold(name.replace("_", " "))


def repeated(texts: Iterable[str]) -> list[str]:
    """The texts that have come before."""
    seen: set[str] = set()
    return [text for text in texts if text in seen or seen.add(text)]  # type: ignore[func-returns-value]


def listed(texts: Iterable[str], most: int = 12) -> str:
    """Quoted texts for a message."""
    quoted = [repr(text[:60]) for text in texts]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def one_or_more(given: object) -> object:
    """Let a file give a lone value where a list is meant."""
    return (given,) if isinstance(given, str | numbers.Number) else given


def _code(given: object) -> object:
    return given if given is None or isinstance(given, dict | list | tuple) else as_text(given)


Code: TypeAlias = Annotated[str, BeforeValidator(_code)]
Codes: TypeAlias = Annotated[tuple[Code, ...], BeforeValidator(one_or_more)]
