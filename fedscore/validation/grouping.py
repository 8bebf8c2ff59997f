"""Groups of patients, large enough that their outcomes may be summed, or shown."""

from collections.abc import Iterable, Sequence
from itertools import pairwise

import numpy as np

from fedscore.arrays import Floats
from fedscore.outcomes import Outcome
from fedscore.outcomes.prediction_scales import StratumTotals
from fedscore.study.bins import SMALL_CELL
from fedscore.validation.findings import Group
from fedscore.validation.queries import HISTOGRAM_EDGES

MOST_GROUPS = 200
"""So many groups rank patients across sites almost as their exact predictions would."""


def runs(counts: Floats, fewest: float = SMALL_CELL, order: Iterable[int] | None = None) -> list[list[int]]:
    """Join neighbouring cells until each run holds `fewest` in every line of `counts`. None if all together do not."""
    lines, joined, run = np.atleast_2d(counts), list[list[int]](), list[int]()
    held = np.zeros(len(lines))
    for cell in range(lines.shape[1]) if order is None else order:
        run.append(int(cell))
        held += lines[:, cell]
        if held.min() >= fewest - 1e-6:
            joined.append(run)
            run, held = [], np.zeros(len(lines))
    if joined:
        joined[-1] += run
    return joined


def group_edges(counts: Floats, most_groups: int, marks: Floats | None = None) -> tuple[float, ...]:
    """Where groups start, given the patients in each histogram bin. There is always an edge, if only below everyone.

    Bin edges that are among the `marks` are edges wherever ten patients lie between them.
    """
    fewest, starts = max(SMALL_CELL, counts.sum() / most_groups), []
    bounds = np.concatenate([[0], np.searchsorted(HISTOGRAM_EDGES, [] if marks is None else marks) + 1, [len(counts)]])
    marked = [bounds[run[0]] for run in runs(np.add.reduceat(counts, bounds[:-1]))]
    for low, high in pairwise([*marked, len(counts)]):
        starts += [low + run[0] for run in runs(counts[low:high], fewest)] or [low]
    return tuple(HISTOGRAM_EDGES[start - 1].item() for start in starts[1:]) or (-1e300,)


def fine_edges(outcome: Outcome, counts: Floats) -> tuple[float, ...]:
    """The one set of groups that all of a score's figures use, so that no two differ by a few patients."""
    return group_edges(counts.round(), MOST_GROUPS, outcome.scale.threshold_heights)


def showable(outcome: Outcome, totals: StratumTotals, *, ordered: bool = True) -> list[list[int]]:
    """Runs of strata that pass the small-cell rule, in patients, in events and in the difference of the two."""
    counts = outcome.scale.small_cell_counts(totals)
    order = None if ordered else np.argsort(counts.round().min(axis=0), kind="stable")
    return sorted(sorted(run) for run in runs(counts, order=order))


def joined(totals: StratumTotals, together: Sequence[Iterable[int]]) -> StratumTotals:
    """The totals of runs of strata."""
    return StratumTotals._make(np.array([field[list(run)].sum() for run in together]) for field in totals)


def groups(outcome: Outcome, totals: StratumTotals, labels: Iterable[str]) -> tuple[Group, ...]:
    """Strata as they are shown. They must be `showable`."""
    return tuple(_group(outcome, label, StratumTotals._make(own)) for label, *own in zip(labels, *totals, strict=True))


def _group(outcome: Outcome, label: str, own: StratumTotals) -> Group:
    weight = float(own.weight)
    return Group(
        label=label,
        patients=round(float(own.patients)),
        events=outcome.scale.events(own),
        observed=outcome.scale.observed(own),
        predicted=float(outcome.in_own_units(own.predicted / weight)) if weight > 1e-6 else None,
    )
