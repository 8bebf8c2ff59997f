"""Measuring a TOML file before it is parsed: deep nesting takes the parser's stack, or memory by its square."""

import re
from itertools import accumulate

from fedscore.study.limits import MOST_NESTING

_STRING_OR_COMMENT = r'''(?s)"""(?:[^\\]|\\.)*?"{3,5}|\'\'\'.*?'{3,5}|"(?:[^"\\\n]|\\.)*+"?|'[^'\n]*'?|#[^\n]*'''


def check_nesting(text: str) -> None:
    """Refuse lists, tables or dotted keys that are nested beyond the limit."""
    bare = re.sub(_STRING_OR_COMMENT, "x", text)
    brackets = max(accumulate(1 if mark in "[{" else -1 for mark in re.findall(r"[][{}]", bare)), default=0)
    dotted = max(part.count(".") for part in re.split(r"[,=\n]", bare))
    if (depth := max(brackets, dotted)) > MOST_NESTING:
        raise ValueError(f"it is nested {depth:,} deep, but the limit is {MOST_NESTING}")
