"""What every form is made of, and the reading of single fields."""

import math
from collections.abc import Mapping
from typing import TypeAlias

from fedscore.development.editing.refitting import Direction
from fedscore.errors import InputError

Fields: TypeAlias = Mapping[str, str]
"""A box that is ticked holds "on", and one that is not is empty."""
Parts: TypeAlias = Mapping[str, Fields]
"""A page's fields as they are first shown, by what a reader would call the part of the page that holds them."""

_DIRECTIONS: dict[str, Direction] = {"increasing": "increasing", "decreasing": "decreasing"}


def first_shown(parts: Parts) -> dict[str, str]:
    """The fields of all the parts."""
    return {key: text for fields in parts.values() for key, text in fields.items()}


def is_changed(part: Fields, fields: Fields) -> bool:
    """Whether anything was typed or chosen in a part."""
    return any(fields[key] != text for key, text in part.items())


def direction_in(text: str) -> Direction | None:
    """The direction that was chosen, if any was."""
    return _DIRECTIONS.get(text)


def number_in(text: str, what: str) -> float:
    """A typed number, which may have a decimal comma."""
    try:
        if math.isfinite(number := float(text.replace(",", "."))):
            return number
    except ValueError:
        pass
    raise InputError(f"{what} must be a number" + (f", and “{text}” is not" if text.strip() else ""))


def whole_number_in(text: str, what: str, least: int, most: int) -> int:
    """A typed whole number within its limits."""
    if not ((number := number_in(text, what)).is_integer() and least <= number <= most):
        raise InputError(f"{what} must be a whole number from {least:,} to {most:,}, and {number:g} is not")
    return int(number)


def signature_fields(of: str = "") -> Fields:
    """Who decides, and why. `of` tells apart several decisions on one page."""
    return {f"by{of}": "", f"reason{of}": ""}


def signature_in(fields: Fields, of: str = "") -> tuple[str, str]:
    """The name and the reason, without either of which nothing is decided."""
    by, reason = (fields.get(key, "").strip() for key in signature_fields(of))
    if lacking := [words for words, text in (("your name", by), ("a reason", reason)) if not text]:
        raise InputError(f"nothing was decided; give {' and '.join(lacking)}")
    return by, reason
