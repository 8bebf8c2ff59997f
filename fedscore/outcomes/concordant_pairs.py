"""Counting the concordant pairs of Harrell's C-index, in n log n steps."""

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums
from fedscore.compiled import compiled
from fedscore.outcomes.concordance import concordance
from fedscore.scores.performance import Performance


def stage_placements(stages: Integers, first: Floats, second: Floats, eta: Floats) -> tuple[Floats, Floats]:
    """Each patient's pairs in the right order, and all their pairs.

    A pair is a patient and one at a later stage, who should score lower. It weighs the one's `first` times the other's
    `second`, so `first` is 0 for a patient who did not fail.
    """
    values, rank = np.unique(eta.round(9), return_inverse=True)
    order = np.argsort(stages)
    as_first = first * _against_earlier(order[::-1].copy(), stages, rank, second, len(values))
    as_second = second * _against_earlier(order, stages, len(values) - 1 - rank, first, len(values))
    agreeing, pairs = as_first + as_second
    return agreeing, pairs


def led_by_c_index(performance: Performance, sums: NamedSums) -> Performance:
    """The figures, with the concordance of some `concordance_sums` first."""
    return performance.model_copy(update={"within_site": {"c_index": concordance(sums), **performance.within_site}})


@compiled
def _against_earlier(order: Integers, stages: Integers, rank: Integers, weights: Floats, ranks: int) -> Floats:
    """For each patient, the weight at stages earlier in the order: of those who rank lower, and of all.

    A tie counts a half. The running counts are kept in a Fenwick tree.
    """
    found, tree, level = np.zeros((2, len(order))), np.zeros(ranks + 1), np.zeros(ranks)
    entered, total = 0, 0.0
    for row in order:
        while stages[order[entered]] != stages[row]:
            other, entered = order[entered], entered + 1
            weight = weights[other]
            if weight != 0:
                total, node = total + weight, rank[other] + 1
                level[rank[other]] += weight
                while node <= ranks:
                    tree[node] += weight
                    node += node & -node
        lower, node = level[rank[row]] / 2, rank[row]
        while node:
            lower += tree[node]
            node -= node & -node
        found[0, row], found[1, row] = lower, total
    return found
