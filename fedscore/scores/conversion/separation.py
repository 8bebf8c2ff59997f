"""Points and thresholds that put every case in its band, by linear and integer programming."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.optimize import Bounds, LinearConstraint, linprog, milp

from fedscore.arrays import Flags, Floats, Integers

_MOST_BRANCH_NODES = 2000
"""Bounds the branch and bound. It is a count and not a time, so that the result is the same on every machine."""


class Shortfall(NamedTuple):
    """How far some items are from separating the bands; 0 if they do."""

    amount: float
    gradient: Floats
    """For each case, what a point more would gain. An item can help only if its cases' gradients do not cancel."""


def patterns(items: Flags) -> Integers:
    """A number for each case, the same for cases that these items cannot tell apart."""
    numbers = np.zeros(items.shape[1], np.int64)
    for start in range(0, len(items), 32):
        block = items[start : start + 32]
        numbers = np.unique((numbers << 32) + (1 << np.arange(len(block))) @ block, return_inverse=True)[1]
    return numbers


class Separation:
    """Linear constraints: each case's total reaches its band's threshold, and stays a point under the next."""

    def __init__(self, items: Flags, bands: Integers, rising: bool) -> None:
        """`items` has a line an item and a column a case. `bands` are numbered from 0, with none left empty.

        If `rising`, no item may have negative points.
        """
        self._rising = rising
        self._items, top = len(items), int(bands.max())
        _, first, self._group, self._counts = np.unique(
            patterns(items) * (top + 1) + bands, return_index=True, return_inverse=True, return_counts=True
        )
        own = bands[first]
        above, below = np.flatnonzero(own > 0), np.flatnonzero(own < top)
        self._rows = np.concatenate([above, below])
        self._signs = np.repeat([1.0, -1.0], [len(above), len(below)])
        thresholds = np.eye(top)[np.concatenate([own[above] - 1, own[below]])]
        self._matrix = self._signs[:, None] * np.hstack([items[:, first[self._rows]].T, -thresholds])
        self._margin = (self._signs < 0).astype(float)

    def shortfall(self) -> Shortfall:
        """The least summed miss over all cases, from the dual programme, which has only a row an unknown."""
        limits = [(0.0, float(count)) for count in self._counts[self._rows]]
        held = self._items if self._rising else 0
        found = linprog(
            -self._margin,
            A_ub=self._matrix.T[:held],
            b_ub=np.zeros(held),
            A_eq=self._matrix.T[held:],
            b_eq=np.zeros(self._matrix.shape[1] - held),
            bounds=limits,
            options={"presolve": False},
        )
        gradient = np.bincount(self._rows, self._signs * np.asarray(found.x), len(self._counts)) / self._counts
        return Shortfall(round(-float(found.fun or 0), 6), gradient[self._group])

    def whole_points(self) -> Integers | None:
        """Whole points with the least sum that the search finds."""
        count, matrix = self._items, self._matrix
        costs = np.concatenate([np.ones(2 * count), np.zeros(matrix.shape[1] - count)])
        found = milp(
            costs,
            constraints=LinearConstraint(sparse.csr_array(np.hstack([-matrix[:, :count], matrix])), self._margin),
            integrality=np.ones(len(costs), int),
            bounds=Bounds(
                np.where(costs > 0, 0, -np.inf), np.where(np.arange(len(costs)) < count * self._rising, 0, np.inf)
            ),
            options={"node_limit": _MOST_BRANCH_NODES},
        )
        return None if found.x is None else (found.x[count : 2 * count] - found.x[:count]).round().astype(int)
