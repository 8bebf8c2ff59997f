"""Concordance from the comparable pairs between groups of like predictions."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.validation.private.bootstrap import ratio

_MOST_LEAD = 0.9
"""Keeps the lead between neighbouring groups, which noise can carry past 1, within the inverse of tanh."""


def ordered_pairs(counts: Floats) -> Floats:
    """From patients by group and grade: the pairs whose higher grade is in one group, and the lower in another."""
    return np.asarray(counts @ (counts.cumsum(axis=2) - counts).transpose(0, 2, 1))


def grouped_concordance(pairs: Floats, points: Floats) -> Floats:
    """The share of pairs in the right order. `pairs` are by the group of who fared worse, and then of the other.

    A pair within one group is not a tie unless its predictions are equal. Its chance of being in order is taken to
    grow with their distance as it does between neighbouring groups.
    """
    right, wrong = np.diagonal(pairs, -1, 1, 2), np.diagonal(pairs, 1, 1, 2)
    compared, gaps = (right + wrong).clip(0), np.diff(points.mean(axis=2), axis=1)
    lead = ratio((right - wrong).sum(axis=1), compared.sum(axis=1)).clip(-_MOST_LEAD, _MOST_LEAD)
    steepness = np.nan_to_num(ratio(np.arctanh(lead), ratio((compared * gaps).sum(axis=1), compared.sum(axis=1))))
    within = np.tanh(steepness[:, None] * _mean_distance(points[0]))
    order = np.arange(pairs.shape[1])
    leading = np.einsum("rgh,gh->r", pairs, np.sign(order[:, None] - order)) + np.einsum("rgg,rg->r", pairs, within)
    return 0.5 + ratio(leading, pairs.sum(axis=(1, 2))) / 2


def _mean_distance(points: Floats) -> Floats:
    """Between two patients of each group. Two who share a point still differ, so the points' own mean falls short."""
    count = points.shape[1]
    return np.asarray(np.abs(points[:, :, None] - points[:, None]).mean(axis=(1, 2)) * (1 + 0.5 / count**2))
