"""Finding the header among a file's first rows."""

from collections.abc import Sequence, Set

from fedscore.study.spelling import fold_name

FIRST_ROWS = 100
"""How far down a file the header may be."""
_FULL_SHARE = 0.75
"""A header may leave some columns unnamed, but a title fills far fewer than this share of the fullest row."""
_PORTAL_TYPES = {"STRING", "NUMBER", "BOOLEAN"}


def matches(rows: Sequence[Sequence[str]], expected: Set[str]) -> list[int]:
    """How many of the expected (folded) names each row holds."""
    return [len(expected & {fold_name(cell) for cell in row}) for row in rows]


def _rows_about_columns(rows: Sequence[Sequence[str]]) -> int:
    """How many rows cBioPortal has put above the header. Each starts with #, and some may repeat the names."""
    count = next((at for at, row in enumerate(rows) if not "".join(row).startswith("#")), 0)
    return count if any({cell.lstrip("#") for cell in row if cell} <= _PORTAL_TYPES for row in rows[:count]) else 0


def find_header(rows: Sequence[Sequence[str]], expected: Set[str]) -> int:
    """The row with most of the expected names; failing that, the first that is about as full as any."""
    if about := _rows_about_columns(rows):
        return about
    found = matches(rows, expected)
    # The first column is not counted: a title fills it, and the header above row names leaves it empty.
    filled = [sum(bool(cell.strip()) for cell in row[1:]) + 0.1 * any(row) for row in rows]
    full = [count >= _FULL_SHARE * max(filled) for count in filled]
    return max(range(len(rows)), key=lambda row: (found[row], full[row]))
