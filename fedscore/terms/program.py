"""Evaluating many terms at once on a table's columns, with missing values imputed and ranges applied."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import lru_cache, partial, reduce
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from fedscore.arrays import Columns, Floats, Integers
from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.terms.domain import Domains
from fedscore.terms.grammar import OPERATORS, Term, apply, missing
from fedscore.terms.imputation import Equations, Imputation, addends

_BLOCK_VALUES = 1 << 19
"""Values worked on at a time, few enough to stay in the processor's cache."""

_FEWEST_BLOCK_ROWS = 256
"""With fewer rows at a time, the calls to numpy would cost more than the arithmetic."""

_PLAIN_POWERS: dict[float, Callable[[Floats], Floats]] = {
    -1.0: np.reciprocal,
    0.5: np.sqrt,
    1.0: np.positive,
    2.0: np.square,
    3.0: lambda base: base * base * base,
}
"""These are many times as quick. numpy takes most of them for some numbers of rows and not for others."""

_Step: TypeAlias = tuple[int, str, tuple[bool, ...]]
"""A depth, an operator, and which operands are constant. The nodes that share one are computed by one call."""


class Program:
    """Terms laid out so that a shared part is computed once, and like operators run as one array operation."""

    def __init__(self, terms: Iterable[tuple[Term, Domains]], means: Mapping[Term, float] | None = None) -> None:
        """A term among `means` takes its mean where one of its predictors is missing."""
        graph = _Graph(means or {})
        outputs = [graph.row(term, domains) for term, domains in terms]
        steps = sorted(graph.steps.items())
        place = np.argsort([node for _, nodes in steps for node in nodes.values()])
        self._outputs = place[outputs]
        self._size, self._count = len(place), len(outputs)
        self._names = [operands[0] for step, nodes in steps if step[0] == 0 for operands in nodes]
        self._steps: list[tuple[str, slice, list[Any]]] = []
        start = 0
        for (depth, op, constant), nodes in steps:
            columns = list(zip(*nodes, strict=True))[depth == 0 :]
            given = zip(constant, map(np.array, columns), strict=True)
            operands = [column[:, None] if fixed else _as_slice(place[column]) for fixed, column in given]
            self._steps.append((op, slice(start, start := start + len(nodes)), operands))

    @staticmethod
    def of(terms: Iterable[Term], domains: Domains, imputation: Imputation | None = None) -> "Program":
        """A program for terms that share their variables, and their imputation if they have one."""
        if not imputation:
            return Program((term, domains) for term in terms)
        imputed, listed = imputation.terms, list(terms)
        means = {term: each.mean for term, each in imputed.items()}
        parts = (part for term in listed for part, _ in addends(term, imputed))
        if targets := [part for part in dict.fromkeys(parts) if part in imputed and imputed[part].equations]:
            return _Estimating(listed, domains, means, Equations(imputation, targets), targets)
        return Program(((term, domains) for term in listed), means)

    @staticmethod
    def check(terms: Iterable[Term], domains: Domains) -> None:
        """Refuse terms that no program could work out on these variables."""
        for leaf in dict.fromkeys(each for term in terms for each in term.walk() if each.name):
            _check_leaf(leaf, domains)

    def run(self, columns: Columns, rows: Integers, dtype: type[np.floating[Any]] = np.float64) -> Floats:
        """The terms' values for these rows, one line for each term."""
        return joined(self.blocks(columns, rows, dtype), self._count, len(rows), dtype)

    def blocks(
        self, columns: Columns, rows: Integers, dtype: type[np.floating[Any]] = np.float64
    ) -> Iterator[tuple[slice, Floats]]:
        """`run` on a block of rows at a time, each with its place among `rows`."""
        length = max(_FEWEST_BLOCK_ROWS, _BLOCK_VALUES // max(1, self._size))
        for start in range(0, len(rows), length):
            span = slice(start, start + length)
            yield span, self._compute(columns, rows[span], dtype)

    @np.errstate(all="ignore")
    def _compute(self, columns: Columns, rows: Integers, dtype: type[np.floating[Any]]) -> Floats:
        work = np.empty((self._size, len(rows)), dtype)
        for row, name in enumerate(self._names):
            work[row] = columns[name].take(rows)
        for op, span, operands in self._steps:
            out = work[span]
            given = [_operand(each, work) for each in operands]
            if op == "variable":
                imputed, low, high = given
                np.copyto(out, imputed, where=np.isnan(out))
                np.minimum(np.maximum(out, low, out=out), high, out=out)
            elif op == "missing":
                np.isnan(out, out=out)
            elif op == "fill":
                out[:] = given[0]
                np.copyto(out, given[2], where=given[1] != 0)
            elif op == "number":
                out[:] = given[0]
            elif op == "^":
                _power(given[0], given[1], out)
            else:
                OPERATORS[op].compute(*given, out=out)
        return work.take(self._outputs, axis=0)


class _Estimating(Program):
    """A program that moves each missing term from its mean to its equation's estimate."""

    def __init__(
        self, terms: list[Term], domains: Domains, means: dict[Term, float], equations: Equations, targets: list[Term]
    ) -> None:
        super().__init__(((term, domains) for term in (*terms, *means, *map(missing, equations.names))), means)
        self._count, self._equations = len(terms), equations
        place = {term: index for index, term in enumerate(targets)}
        self._addends = [
            (line, place[part], sign)
            for line, term in enumerate(terms)
            for part, sign in addends(term, means)
            if part in place
        ]

    @np.errstate(all="ignore")
    def _compute(self, columns: Columns, rows: Integers, dtype: type[np.floating[Any]]) -> Floats:
        ends = self._count, self._count + len(self._equations.terms)
        lines = super()._compute(columns, rows, dtype)
        values, sources, is_missing = lines[: ends[0]], lines[ends[0] : ends[1]], lines[ends[1] :]
        if is_missing.any():
            departures = self._equations.departures(sources, is_missing > 0)
            for line, target, sign in self._addends:
                values[line] += sign * departures[target]
        return values


def joined(blocks: Iterable[tuple[slice, Floats]], lines: int, rows: int, dtype: type[np.floating[Any]]) -> Floats:
    """Blocks of rows as one array. A block that holds them all is not copied."""
    values = np.empty((lines, rows), dtype)
    for span, block in blocks:
        if block.shape == values.shape:
            return block
        values[:, span] = block
    return values


def _as_slice(lines: Integers) -> Integers | slice:
    """Lines that follow each other as a slice, which needs no copy; and so too one line, however often it is named."""
    listed = lines.tolist()
    first, count = listed[0], len(listed)
    if listed.count(first) == count:
        return slice(first, first + 1)
    return slice(first, first + count) if listed == [*range(first, first + count)] else lines


def _operand(place: slice | NDArray[Any], work: Floats) -> Floats:
    """Some lines of the work, or a column of constants."""
    if isinstance(place, slice):
        return work[place]
    return work.take(place, axis=0) if place.ndim == 1 else place.astype(work.dtype, copy=False)


def _power(base: Floats, exponent: Floats, out: Floats) -> None:
    """Powers whose last bits do not rest on the other rows, as a private study's bound on one patient needs."""
    left = np.ones(exponent.shape, bool)
    for value, compute in _PLAIN_POWERS.items():
        if (plain := exponent == value).any():
            np.copyto(out, compute(base), where=plain)
            left &= ~plain
    if left.any():
        np.power(base, exponent, out=out, where=left)


@lru_cache(maxsize=1000)
def _lacks_any(names: frozenset[str]) -> Term:
    return reduce(partial(apply, "or"), map(missing, sorted(names)))


def _check_leaf(term: Term, domains: Domains) -> None:
    if term.name not in domains:
        raise InputError(f"{term}: there is no predictor {term.name!r}{suggestion(term.name, list(domains))}")
    levels = () if term.op == "missing" else domains[term.name].all_levels
    if unknown := [each for each in term.levels if each not in levels]:
        raise InputError(f"{term}: {term.name!r} has no level {unknown[0]!r}{suggestion(unknown[0], list(levels))}")
    if levels and not term.levels:
        raise InputError(f'{term.name!r} is a category: test one of its levels, as in {term} == "{levels[-1]}"')


class _Graph:
    """The distinct nodes of some terms. An operand is a node's number, or a constant as a float."""

    def __init__(self, means: Mapping[Term, float]) -> None:
        self._means, self._lacked = means, {name for term in means for name in term.variables}
        self.steps: dict[_Step, dict[tuple[Any, ...], int]] = defaultdict(dict)
        self._depths: list[int] = []
        self._known: dict[tuple[Term, int], int | float] = {}

    def row(self, term: Term, domains: Domains) -> int:
        operand = self._filled(term, domains)
        return operand if isinstance(operand, int) else self._operation("number", operand)

    def _filled(self, term: Term, domains: Domains) -> int | float:
        if self._lacked.isdisjoint(term.variables):
            return self._operand(term, domains)
        if term in self._means:
            lacking = self._operand(_lacks_any(term.variables), domains)
            return self._operation("fill", self._operand(term, domains), lacking, float(self._means[term]))
        if term.op in ("+", "-"):
            return self._operation(term.op, *[self._filled(arg, domains) for arg in term.args])
        return self._operand(term, domains)

    def _operand(self, term: Term, domains: Domains) -> int | float:
        if (found := self._known.get(key := (term, id(domains)))) is None:
            if term.args:
                found = self._operation(term.op, *[self._operand(arg, domains) for arg in term.args])
            else:
                found = self._leaf(term, domains)
            self._known[key] = found
        return found

    def _leaf(self, term: Term, domains: Domains) -> int | float:
        if term.op == "number":
            return term.value
        _check_leaf(term, domains)
        if term.op == "missing":
            return self._node((0, "missing", ()), (term.name,))
        domain = domains[term.name]
        levels, imputed = domain.all_levels, domain.typical
        fill = np.nan if imputed is None else float(levels.index(str(imputed)) if levels else imputed)
        held = domain.fitted or (-np.inf, np.inf)
        value = self._node((0, "variable", (True,) * 3), (term.name, fill, *held))
        tests = [self._operation("==", value, float(levels.index(each))) for each in term.levels]
        while len(tests) > 1:
            tests = [*tests[2:], self._operation("+", *tests[:2])]
        return tests[0] if tests else value

    def _operation(self, op: str, *operands: int | float) -> int:
        depth = 0
        constant: tuple[bool, ...] = ()
        for each in operands:
            if isinstance(each, int) and self._depths[each] > depth:
                depth = self._depths[each]
            constant += (not isinstance(each, int),)
        return self._node((depth + 1, op, constant), operands)

    def _node(self, step: _Step, operands: tuple[Any, ...]) -> int:
        node = self.steps[step].setdefault(operands, len(self._depths))
        if node == len(self._depths):
            self._depths.append(step[0])
        return node
