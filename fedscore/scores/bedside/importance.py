"""Which of a score's items do most to tell a cohort's patients apart."""

import numpy as np

from fedscore.arrays import Columns
from fedscore.scores.printing.layout import items
from fedscore.scores.printing.text import aligned
from fedscore.scores.score import Score
from fedscore.scores.structure.enumeration import sum_of

_BAR_WIDTH = 40
"""Characters in the bar of an item with the whole share."""


def importance(score: Score, columns: Columns) -> dict[str, float]:
    """Each item's mean absolute deviation in points, as a share of that of all items. The largest is first."""
    spreads = {}
    for item in items(score):
        added = sum_of([row for _, row in item.rows], score, columns)
        spreads[item.title] = float(np.abs(added - added.mean()).mean())
    whole = sum(spreads.values()) or 1
    return {title: spread / whole for title, spread in sorted(spreads.items(), key=lambda each: -each[1])}


def importance_text(shares: dict[str, float]) -> str:
    """The ranking as a table."""
    rows = [(title, f"{share:.0%}", "#" * round(_BAR_WIDTH * share)) for title, share in shares.items()]
    return "Each item's share of the differences between patients\n\n" + aligned([("item", "share", ""), *rows], "<><")
