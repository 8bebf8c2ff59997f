"""Groups of patients with like predictions, large enough that their outcomes may be summed."""

from fedscore.arrays import Floats
from fedscore.queries.predictions import RUNGS
from fedscore.study.grid import SMALL_CELL


def group_edges(counts: Floats, most_groups: int) -> tuple[float, ...]:
    """Where groups start, given the patients on each rung. There is always an edge, if only below everyone."""
    fewest = max(SMALL_CELL, counts.sum() / most_groups)
    reached, edges, last = counts.cumsum(), [], 0.0
    for rung, below in zip(RUNGS.tolist(), reached, strict=False):
        if below - last >= fewest and reached[-1] - below >= SMALL_CELL:
            edges.append(rung)
            last = below
    return tuple(edges) or (-1e300,)
