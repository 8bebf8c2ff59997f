"""The grid: what the consortium knows of each predictor before it looks at any outcome."""

import math

from fedscore.records import Record
from fedscore.study.predictor import Predictor

SMALL_CELL = 10
"""The fewest patients that a bin may hold."""


def most_bins(patients: int) -> int:
    """How many bins a variable may have. Finer ones leave lone patients in the cells of a cross-table."""
    return max(2, min(32, math.isqrt(patients // SMALL_CELL)))


class Variable(Predictor):
    """A predictor as a score uses it."""

    typical: float | str | None = None
    """What a missing value counts as."""
    fitted: tuple[float, float] | None = None
    """The round range that the score was fitted on. A value beyond it counts as the nearer end."""
    whole: bool = False
    """Whether every value was a whole number."""


class Spread(Record):
    """How a column's values are spread over the consortium, read from counts on round numbers."""

    edges: tuple[float, ...]
    """The ends of the cells, each of which holds enough patients; for a category, its codes."""
    counts: tuple[int, ...]
    centre: float
    scale: float


class Axis(Record):
    """One predictor's bins."""

    variable: Variable
    spread: Spread
    cuts: tuple[float, ...] = ()
    """A number's bins each start at a cut."""
    groups: tuple[tuple[str, ...], ...] = ()
    """A category's bins are groups of levels."""
    missing: int = 0
    """How many patients lack a value."""


class Grid(Record):
    """Agreed once for a run. Every later query is answered on it."""

    patients: int
    axes: dict[str, Axis]
    outcome: Spread
