"""Interval arithmetic: a term's bounds and monotonicity over the whole range of its variables."""

import math
import operator
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from fedscore.terms.domain import Domains
from fedscore.terms.grammar import OPERATORS, TEST, Term


class Interval(NamedTuple):
    """Every value that a term can take lies between these."""

    low: float
    high: float

    @property
    def finite(self) -> bool:
        """Whether the term is proved to be defined and bounded."""
        return math.isfinite(self.low) and math.isfinite(self.high)


class Trend(NamedTuple):
    """Monotonicity: whether a term may rise, and whether it may fall, as one variable rises and the others stay."""

    rises: bool
    falls: bool

    def times(self, factor: Interval) -> "Trend":
        """The trend after multiplying by some value in the interval."""
        up, down = factor.high > 0, factor.low < 0
        return Trend((self.rises and up) or (self.falls and down), (self.falls and up) or (self.rises and down))


_UNBOUNDED = Interval(-math.inf, math.inf)
_RISING, _FALLING = Interval(1, 1), Interval(-1, -1)

_ARITHMETIC: dict[str, Callable[[float, float], float]] = {
    "+": operator.add,
    "-": operator.sub,
    "*": operator.mul,
    "/": operator.truediv,
    "min": min,
    "max": max,
}
"""Operators whose extremes are at the ends of their operands. On so few numbers, Python is far quicker than numpy."""


class Intervals:
    """Bounds and trends for terms over given variables. Both are exact where no variable occurs twice."""

    def __init__(self, domains: Domains) -> None:
        self._domains = domains
        self.bounds = lru_cache(maxsize=20_000)(self._bounds)

    def _bounds(self, term: Term) -> Interval:
        if term.op == "number":
            return Interval(term.value, term.value)
        if term.op == "variable":
            return Interval(*self._domains[term.name].fitted or _UNBOUNDED)
        if term.binding <= TEST or term.op == "missing":
            return Interval(0.0, 1.0)
        args = [self.bounds(arg) for arg in term.args]
        if not all(arg.finite for arg in args) or (term.op == "/" and args[1].low <= 0 <= args[1].high):
            return _UNBOUNDED
        if plain := _ARITHMETIC.get(term.op):
            values = [plain(first, last) for first in args[0] for last in args[1]]
        else:
            # Each is monotone in each operand on either side of zero, so its extremes are among these corners.
            corners = [(low, high, min(max(0.0, low), high)) for low, high in args]
            with np.errstate(all="ignore"):
                compute = OPERATORS[term.op].compute
                values = (compute(*corners) if len(args) == 1 else compute.outer(*corners).ravel()).tolist()
        if term.op == "^" and args[0].low < 0 and args[1].low != args[1].high:
            return _UNBOUNDED
        return Interval(min(values), max(values)) if math.isfinite(sum(values)) else _UNBOUNDED

    def sign(self, term: Term, directions: Mapping[str, str | None]) -> int | None:
        """The sign of a weight that keeps the variables' directions: 0 if either will do, and None if neither will."""
        signs = set()
        for name in filter(directions.get, term.variables):
            rises, falls = self.trend(term, name)
            wanted = 1 if directions[name] == "increasing" else -1
            signs |= ({wanted} if rises else set()) | ({-wanted} if falls else set())
        return None if len(signs) > 1 else sum(signs)

    def trend(self, term: Term, name: str) -> Trend:
        """How the term can move as the named variable rises; a category rises along the order of its levels."""
        if name not in term.variables or term.op == "missing":
            return Trend(False, False)
        if term.op == "variable":
            return Trend(True, False)
        if term.op == "level":
            domain = self._domains[name]
            steps = np.diff([int(each in term.levels) for each in domain.ranked_levels or domain.all_levels])
            return Trend(bool((steps > 0).any()), bool((steps < 0).any()))
        parts = [self.trend(arg, name).times(slope) for arg, slope in zip(term.args, self._slopes(term), strict=False)]
        return Trend(any(part.rises for part in parts), any(part.falls for part in parts))

    def _slopes(self, term: Term) -> tuple[Interval, Interval]:
        """For each operand, an interval with the signs that the operator's slope in it can have."""
        first, last = self.bounds(term.args[0]), self.bounds(term.args[-1])
        match term.op:
            case "-" | ">=" | ">":
                return _RISING, _FALLING
            case "<" | "<=" | "not" | "negative":
                return _FALLING, _RISING
            case "square" | "abs":
                return first, first
            case "*":
                return last, first
            case "/":
                return last, Interval(-first.high, -first.low)
            case "^":
                return last if first.low >= 0 else _UNBOUNDED, _UNBOUNDED
            case "==":
                return _UNBOUNDED, _UNBOUNDED
        return _RISING, _RISING
