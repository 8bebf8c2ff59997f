"""Net benefit at the thresholds that a study names, from a noised table that has an edge at each."""

import math
from collections.abc import Mapping, Sequence
from typing import TypeAlias

import numpy as np

from fedscore.arrays import Floats
from fedscore.outcomes.prediction_scales import threshold_edges
from fedscore.validation.private.bootstrap import ratio
from fedscore.validation.private.reference import at_heights
from fedscore.validation.private.table import Measuring

Decisions: TypeAlias = Mapping[float, float]
"""By threshold, the edge from which patients reach it. It is infinite if all do, or none."""


def decision_edges(measuring: Measuring, edges: Sequence[float] = ()) -> Decisions:
    """Where each threshold lies. One of these `edges` stands for it, if no patient is expected between the two."""
    thresholds, reference = sorted(measuring.context.study.outcome.thresholds), measuring.reference.eta
    known = {int(np.searchsorted(reference, edge)): edge for edge in edges} | {0: -math.inf, len(reference): math.inf}
    places = at_heights(measuring.context.outcome, measuring.score, threshold_edges(np.array(thresholds)).tolist())
    return {
        threshold: known.setdefault(int(np.searchsorted(reference, eta)), eta)
        for threshold, eta in zip(thresholds, places, strict=True)
    }


def with_decisions(edges: Sequence[float], decisions: Decisions) -> list[float]:
    """The edges that a table needs, in order."""
    return sorted({*edges, *filter(math.isfinite, decisions.values())})


def benefit(events: Floats, patients: Floats, edges: Sequence[float], threshold: float, edge: float) -> Floats:
    """Replicates of the net benefit of treating the groups from an edge on."""
    start = int(np.searchsorted([-math.inf, *edges], edge))
    return ratio((events - threshold * patients)[:, start:].sum(axis=1) / (1 - threshold), patients.sum(axis=1))
