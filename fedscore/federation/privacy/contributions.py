"""What each row adds to a total, and the clipping that bounds a patient's effect on it (the L2 sensitivity).

Each row's contribution is clipped to a length of 1, multiplied by the row's share of its patient, and cut toward zero
to a whole number of 1 / `SCALE`. A contribution that is not finite counts as zero. Whole numbers add up exactly, so
one patient moves a total by at most `SCALE`, and no rounding has to be allowed for.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.compiled import compiled, compiled_as_written

SCALE = 2**24
"""Whole units in a bound of 1. A float adds them exactly for up to 2²⁹ patients."""
_JUST_UNDER = 1 - 2.0**-30
"""Covers the rounding in a length that is summed over up to a million entries."""
_ON_DIAGONAL, _OFF_DIAGONAL = 5, 7
"""A product off the diagonal is sent once for its two places, so it may be √2 times as large; 7/5 is just under."""


class Contributions(ABC):
    """Some rows' contributions. Arrays have a column for each row, which must rest on that row alone."""

    @abstractmethod
    def total(self, shares: Floats) -> Floats:
        """Their sum, in whole units of 1 / `SCALE`. The shares of one patient's rows add up to 1."""


@dataclass(frozen=True, eq=False)
class Vectors(Contributions):
    """Each row adds its column of `values`."""

    values: Floats

    def total(self, shares: Floats) -> Floats:
        values, factors = _with_factors(self.values, SCALE * shares)
        _add_cut(values, factors, total := np.zeros(len(values)))
        return total


@dataclass(frozen=True, eq=False)
class Largest(Contributions):
    """Each row adds its column of `values`, with each entry clipped by itself. Only a choice may rest on these."""

    values: Floats

    def total(self, shares: Floats) -> Floats:
        bounded = np.where(np.isfinite(self.values), self.values, 0).clip(-1, 1)
        return np.asarray(np.trunc(bounded * (SCALE * _JUST_UNDER * shares)).sum(axis=1))


@dataclass(frozen=True, eq=False)
class Cells(Contributions):
    """Histograms laid end to end. In each, a row adds its value to its one cell, if there is such a cell."""

    sizes: tuple[int, ...]
    cells: Integers
    """A line for each histogram."""
    values: Floats
    """Likewise, or anything that broadcasts to that."""

    def total(self, shares: Floats) -> Floats:
        inside = (self.cells >= 0) & (self.cells < np.array(self.sizes)[:, None])
        clipped = _clipped(np.where(inside, self.values, 0.0), SCALE * shares)
        lines = zip(np.where(inside, self.cells, 0), clipped, self.sizes, strict=True)
        return np.concatenate([np.bincount(*line) for line in lines], dtype=float)


@dataclass(frozen=True, eq=False)
class Products(Contributions):
    """Each row adds the upper triangle of its column times the column's transpose. `products_of` reads the total."""

    values: Floats

    def total(self, shares: Floats) -> Floats:
        clipped = _clipped(self.values, np.sqrt(SCALE / _ON_DIAGONAL * shares))
        upper, factors = _triangle(len(clipped))
        return np.asarray((clipped @ clipped.T)[upper] * factors)


def products_of(total: Floats) -> Floats:
    """The symmetric matrix that a total of `Products` stands for. Off its diagonal, the noise's variance is halved."""
    size = math.isqrt(2 * len(total))
    upper, factors = _triangle(size)
    matrix = np.empty((size, size))
    matrix[upper] = matrix.T[upper] = total * _ON_DIAGONAL / factors
    return matrix


def row_product(matrix: Floats, values: Floats) -> Floats:
    """`matrix @ values`, added up in one fixed order.

    A dense product rounds a column differently by its place among the others. A steep question could magnify that,
    and one patient would then move the contributions of the rest.
    """
    matrix = np.array(matrix, float, order="C", ndmin=2)
    if matrix.shape[1:] != values.shape[:1]:
        raise ValueError("the weights do not match the lines")
    lines = np.ascontiguousarray(values, float).reshape(len(values), math.prod(values.shape[1:]))
    _add_multiples(matrix, lines, product := np.zeros((len(matrix), lines.shape[1])))
    return product.reshape(len(matrix), *values.shape[1:])


def lengths(values: Floats) -> Floats:
    """The L2 length of each column, added up in one fixed order."""
    _add_squares(np.ascontiguousarray(values, float), squares := np.zeros(values.shape[1]))
    return np.asarray(np.sqrt(squares))


def _clipped(values: Floats, limits: Floats) -> Floats:
    """The columns in whole numbers, each no longer than its limit, which a length of 1 is scaled to."""
    clipped = np.multiply(*_with_factors(values, limits))
    return np.asarray(np.trunc(clipped, out=clipped))


def _with_factors(values: Floats, limits: Floats) -> tuple[Floats, Floats]:
    """The columns, with zeros for any that is not finite, and the factor that brings each within its limit."""
    values = np.ascontiguousarray(values, float)
    length = lengths(values)
    if not (finite := np.isfinite(length)).all():
        values, length = np.where(finite, values, 0), np.where(finite, length, 0)
    return values, limits * _JUST_UNDER / np.maximum(length, 1)


@compiled_as_written
def _add_multiples(matrix: Floats, values: Floats, product: Floats) -> None:
    for line in range(len(matrix)):
        for other in range(len(values)):
            weight = matrix[line, other]
            for row in range(values.shape[1] if weight else 0):
                product[line, row] += weight * values[other, row]


@compiled_as_written
def _add_squares(values: Floats, squares: Floats) -> None:
    for line in range(len(values)):
        for row in range(len(squares)):
            squares[row] += values[line, row] * values[line, row]


@compiled
def _add_cut(values: Floats, factors: Floats, totals: Floats) -> None:
    """The sums of `_clipped`, without its array. They are of whole numbers, so their order does not matter."""
    for line in range(len(values)):
        total = 0.0
        for row in range(len(factors)):
            total += np.trunc(values[line, row] * factors[row])
        totals[line] = total


def _triangle(size: int) -> tuple[tuple[Integers, Integers], Integers]:
    first, second = np.triu_indices(size)
    return (first, second), np.where(first == second, _ON_DIAGONAL, _OFF_DIAGONAL)
