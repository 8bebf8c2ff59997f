"""Terms in SQL. What is undefined or too large for a double gives NULL, where an engine would stop the whole query."""

import math
import re
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Self

import numpy as np

from fedscore.scores.exports.sql.steps import Steps
from fedscore.scores.shapes import is_test
from fedscore.scores.structure.conditions import parts
from fedscore.terms import Program, Term
from fedscore.terms.grammar import digits

_LIMIT = 702
"""The natural logarithm of the largest size of a number. It holds a link's exp(700), and a thousand add up safely."""
_CELL_LIMIT = 461
"""That of a cell, as a dialect's `number` reads it."""
_CANCELLATION = 37
"""That of 2^53: how much smaller than its parts a sum can be, unless it is 0."""
_DEEPEST = 5
"""Brackets and cases within each other in an operand. SQL Server allows ten cases, and SQLite's parser little more."""


@dataclass(frozen=True)
class Number:
    """A number in standard SQL, with bounds on the natural logarithm of its size where it is not 0.

    The bounds show which products and powers can overflow or underflow, so that only those are guarded.
    """

    sql: str
    least: float = -_CELL_LIMIT
    most: float = _CELL_LIMIT

    @classmethod
    def constant(cls, value: float) -> Self:
        """A literal with an exponent, which no engine takes for an integer or a decimal of few digits."""
        text, size = digits(value), math.log(abs(value) or 1)
        return cls((text if "e" in text else f"{text}e0") if math.isfinite(value) else "NULL", size, size)


@dataclass(frozen=True)
class Category:
    """A working column that holds the position of a patient's level among `levels`."""

    sql: str
    levels: tuple[str, ...]

    def among(self, levels: Iterable[str]) -> str:
        """Whether the patient has one of these levels."""
        return f"{self.sql} IN ({', '.join(str(self.levels.index(level)) for level in levels)})"


Value = Number | Category


def literal(value: float) -> str:
    """A number to compare with."""
    return digits(value) if float(value).is_integer() else Number.constant(value).sql


def plus(*addends: Number) -> Number:
    """The sum, from left to right."""
    least, most = min(part.least for part in addends), max(part.most for part in addends)
    return Number(f"({' + '.join(part.sql for part in addends)})", least - _CANCELLATION, most + math.log(len(addends)))


@dataclass
class Arithmetic:
    """Writes terms, given the working column of each variable's value, and of its value before imputation."""

    steps: Steps
    values: Mapping[str, Value]
    given: Mapping[str, Value] = field(default_factory=dict)
    hidden_infinities: list[str] = field(default_factory=list)
    """Conditions under which a test has an infinite operand. Its NULL would pass for false, so no score is given."""
    _infinities: list[str] = field(default_factory=list)

    def number(self, term: Term) -> Number:
        """The term as a number."""
        if not term.variables:
            return Number.constant(Program.of([term], {}).run({}, np.arange(1))[0, 0])
        if is_test(term):
            return Number(f"CASE WHEN {self.test(term)} THEN 1e0 ELSE 0e0 END", 0, 0)
        if term.op == "variable":
            value = self.values[term.name]
            assert isinstance(value, Number)
            return value
        if term.op == "^" and term.args[1] == "2":
            return self._square(self.number(term.args[0]))
        if term.op in ("+", "-"):
            return self._sum(term)
        return self._operators[term.op](*(self._shallow(self.number(arg)) for arg in term.args))

    def test(self, term: Term) -> str:
        """The term as a condition. A comparison with NULL is false, also under `not`."""
        if term.op == "missing":
            return f"{self.given[term.name].sql} IS NULL"
        if term.op == "level":
            value = self.values[term.name]
            assert isinstance(value, Category)
            return value.among(term.levels)
        if term.op in ("and", "or"):
            return f"({f' {term.op.upper()} '.join(map(self.test, parts(term, term.op)))})"
        if term.op == "not":
            return f"CASE WHEN {self.test(term.args[0])} THEN 1 ELSE 0 END = 0"
        start, compared = len(self._infinities), term.args if is_test(term) else (term,)
        sides = [literal(arg.value) if arg.op == "number" else self._shallow(self.number(arg)).sql for arg in compared]
        self.hidden_infinities += self._infinities[start:]
        return f" {term.op.replace('==', '=')} ".join(sides) if is_test(term) else f"COALESCE({sides[0]}, 1) <> 0"

    def weighted(self, weight: float, term: Term) -> Number:
        """Weight × term. Whole points stay integers."""
        if is_test(term):
            return replace(
                Number.constant(weight), sql=f"CASE WHEN {self.test(term)} THEN {literal(weight)} ELSE 0 END"
            )
        return self.times(Number.constant(weight), self.number(term))

    def times(self, left: Number, right: Number) -> Number:
        """The product."""
        least, most = left.least + right.least, left.most + right.most
        if _is_safe(least, most):
            return Number(f"({left.sql} * {right.sql})", least, most)
        a, b = self._named(left), self._named(right)
        return self._guarded(f"{a} * {b}", self.steps.add("size", f"{_size(a)} + {_size(b)}"), least, most)

    @property
    def _operators(self) -> dict[str, Callable[..., Number]]:
        return {
            "negative": _negative,
            "abs": lambda operand: replace(operand, sql=f"ABS({operand.sql})"),
            "*": self.times,
            "/": self._quotient,
            "square": self._square,
            "^": self._power,
            "exp": self._exp,
            "log": self._log,
            "sqrt": self._root,
            "min": lambda left, right: self._either("<=", left, right),
            "max": lambda left, right: self._either(">=", left, right),
        }

    def _sum(self, term: Term) -> Number:
        """A run of + and -, in one pair of brackets however long it is."""
        later = []
        while term.op in ("+", "-"):
            part = self._shallow(self.number(term.args[1]))
            later.append(part if term.op == "+" else _negative(part))
            term = term.args[0]
        return plus(self._shallow(self.number(term)), *reversed(later))

    def _shallow(self, operand: Number) -> Number:
        """The operand, as a working column if it is nested deeply."""
        depths = accumulate(1 if each in ("(", "CASE") else -1 for each in re.findall(r"[()]|CASE|END", operand.sql))
        return replace(operand, sql=self._named(operand)) if max(depths, default=0) > _DEEPEST else operand

    def _square(self, operand: Number) -> Number:
        named = replace(operand, sql=self._named(operand))
        return self.times(named, named)

    def _quotient(self, left: Number, right: Number) -> Number:
        least, most, b = left.least - right.most, left.most - right.least, self._named(right)
        self._infinities.append(f"{b} = 0 AND {left.sql} <> 0")
        if _is_safe(least, most):
            return Number(f"({left.sql} / NULLIF({b}, 0))", least, most)
        a = self._named(left)
        return self._guarded(f"{a} / NULLIF({b}, 0)", self.steps.add("size", f"{_size(a)} - {_size(b)}"), least, most)

    def _power(self, base: Number, exponent: Number) -> Number:
        a, b = self._named(base), self._named(exponent)
        self._infinities.append(f"{a} = 0 AND {b} < 0")
        real = self.steps.add(
            "part", f"CASE WHEN {a} > 0 OR {a} = 0 AND {b} >= 0 OR {a} < 0 AND {b} = FLOOR({b}) THEN {a} END"
        )
        size = self.times(exponent, Number(_size(a), -_CANCELLATION, math.log(2 * _LIMIT)))
        power = f"POWER(CAST({real} AS DOUBLE PRECISION), {b})"
        return self._guarded(
            power, self.steps.add("size", f"CASE WHEN {real} IS NOT NULL THEN {size.sql} END"), -_LIMIT, _LIMIT
        )

    def _exp(self, operand: Number) -> Number:
        a, reach = self._named(operand), math.exp(min(operand.most, _LIMIT))
        return self._guarded(f"EXP({a})", a, -reach, reach)

    def _log(self, operand: Number) -> Number:
        a = self._named(operand)
        self._infinities.append(f"{a} = 0")
        return Number(f"LN(CASE WHEN {a} > 0 THEN {a} END)", -_CANCELLATION, math.log(2 * _LIMIT))

    def _root(self, operand: Number) -> Number:
        a = self._named(operand)
        return Number(f"SQRT(CASE WHEN {a} >= 0 THEN {a} END)", operand.least / 2, operand.most / 2)

    def _either(self, test: str, left: Number, right: Number) -> Number:
        # LEAST and GREATEST pass over a NULL in some engines.
        a, b = self._named(left), self._named(right)
        sql = f"CASE WHEN {a} {test} {b} THEN {a} WHEN {b} {test} {a} THEN {b} END"
        return Number(sql, min(left.least, right.least), max(left.most, right.most))

    def _guarded(self, sql: str, size: str, least: float, most: float) -> Number:
        """An operation whose result has this logarithm of its size: 0 on underflow, and NULL on overflow.

        Where a factor is 0 there is no size, and the operation is safe.
        """
        self._infinities.append(f"{size} > {_LIMIT}")
        guarded = f"CASE WHEN {size} > {_LIMIT} THEN NULL WHEN {size} < -{_LIMIT} THEN 0e0 ELSE {sql} END"
        return Number(guarded, max(least, -_LIMIT), min(most, _LIMIT))

    def _named(self, operand: Number) -> str:
        """An operand that is used more than once. Written out each time, a deep term would grow exponentially."""
        is_short = not {" ", "("} & set(operand.sql)
        return operand.sql if is_short else self.steps.add("part", f"CAST({operand.sql} AS DOUBLE PRECISION)")


def _negative(operand: Number) -> Number:
    return replace(operand, sql=f"(- {operand.sql})")


def _size(sql: str) -> str:
    return f"LN(NULLIF(ABS({sql}), 0))"


def _is_safe(least: float, most: float) -> bool:
    return least >= -_LIMIT and most <= _LIMIT
