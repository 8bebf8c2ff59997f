"""Computing many terms at once."""

from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from fedscore.arrays import Columns, Floats, Integers
from fedscore.errors import InputError
from fedscore.records import suggestion
from fedscore.terms.domain import Domains
from fedscore.terms.grammar import OPERATORS, Term

_BLOCK = 1 << 19
"""Values worked on at a time, few enough to stay in the processor's cache."""

_Operand: TypeAlias = "_Node | float"


class _Node(NamedTuple):
    """Nodes with the same `step` are computed by one call: the depth, the operator and which operands are constant."""

    step: tuple[int, str, tuple[bool, ...]]
    operands: tuple[Any, ...]


class Program:
    """Terms laid out so that a shared part is computed once, and like operators run as one array operation."""

    def __init__(self, terms: Iterable[tuple[Term, Domains]]) -> None:
        self._nodes: dict[_Node, None] = {}
        outputs = [self._row(self._add(term, domains)) for term, domains in terms]
        ordered = sorted(self._nodes, key=lambda node: node.step)
        place = {node: row for row, node in enumerate(ordered)}
        self._outputs = np.array([place[node] for node in outputs], dtype=np.intp)
        self._size = len(ordered)
        self._names = [node.operands[0] for node in ordered if node.step[0] == 0]
        self._steps: list[tuple[str, slice, list[Any]]] = []
        for (_, op, constant), group in groupby(ordered, key=lambda node: node.step):
            nodes = list(group)
            operands = [
                np.array(column)[:, None] if fixed else np.array([place[node] for node in column])
                for fixed, column in zip(
                    constant, zip(*(node.operands[-len(constant) :] for node in nodes), strict=True), strict=False
                )
            ]
            self._steps.append((op, slice(place[nodes[0]], place[nodes[-1]] + 1), operands))
        del self._nodes

    @classmethod
    def of(cls, terms: Iterable[Term], domains: Domains) -> Self:
        """A program for terms that share their variables."""
        return cls((term, domains) for term in terms)

    def run(self, columns: Columns, rows: Integers, dtype: type[np.floating[Any]] = np.float64) -> Floats:
        """The terms' values for these rows, a line a term."""
        values = np.empty((len(self._outputs), len(rows)), dtype)
        for span, block in self.blocks(columns, rows, dtype):
            values[:, span] = block
        return values

    def blocks(
        self, columns: Columns, rows: Integers, dtype: type[np.floating[Any]] = np.float64
    ) -> Iterator[tuple[slice, Floats]]:
        """`run` a stretch of rows at a time, each with its place among `rows`."""
        length = max(256, _BLOCK // max(1, self._size))
        for start in range(0, len(rows), length):
            span = slice(start, start + length)
            yield span, self._compute(columns, rows[span], dtype)

    @np.errstate(all="ignore")
    def _compute(self, columns: Columns, rows: Integers, dtype: type[np.floating[Any]]) -> Floats:
        work = np.empty((self._size, len(rows)), dtype)
        for row, name in enumerate(self._names):
            work[row] = columns[name][rows]
        for op, span, operands in self._steps:
            out = work[span]
            given = [work[each] if each.ndim == 1 else each.astype(dtype, copy=False) for each in operands]
            if op == "variable":
                typical, low, high = given
                np.copyto(out, typical, where=np.isnan(out))
                np.minimum(np.maximum(out, low, out=out), high, out=out)
            elif op == "missing":
                np.isnan(out, out=out)
            elif op == "number":
                out[:] = given[0]
            else:
                OPERATORS[op].compute(*given, out=out)
        return work[self._outputs]

    def _add(self, term: Term, domains: Domains) -> _Operand:
        if term.args:
            return self._operation(term.op, *(self._add(arg, domains) for arg in term.args))
        if term.op == "number":
            return term.value
        if term.name not in domains:
            raise InputError(f"{term}: there is no predictor {term.name!r}{suggestion(term.name, list(domains))}")
        if term.op == "missing":
            return self._keep(_Node((0, "missing", ()), (term.name,)))
        domain = domains[term.name]
        levels, typical = domain.all_levels, domain.typical
        if unknown := [each for each in term.levels if each not in levels]:
            raise InputError(f"{term}: {term.name!r} has no level {unknown[0]!r}{suggestion(unknown[0], list(levels))}")
        if levels and not term.levels:
            raise InputError(f'{term.name!r} is a category: test one of its levels, as in {term} == "{levels[-1]}"')
        fill = np.nan if typical is None else float(levels.index(str(typical)) if levels else typical)
        held = domain.fitted or (-np.inf, np.inf)
        value = self._keep(_Node((0, "variable", (True,) * 3), (term.name, fill, *held)))
        tests = [self._operation("==", value, float(levels.index(each))) for each in term.levels]
        while len(tests) > 1:
            tests = [*tests[2:], self._operation("+", *tests[:2])]
        return tests[0] if tests else value

    def _operation(self, op: str, *operands: _Operand) -> _Node:
        depth = 1 + max((each.step[0] for each in operands if isinstance(each, _Node)), default=0)
        return self._keep(_Node((depth, op, tuple(isinstance(each, float) for each in operands)), operands))

    def _row(self, operand: _Operand) -> _Node:
        return operand if isinstance(operand, _Node) else self._operation("number", operand)

    def _keep(self, node: _Node) -> _Node:
        self._nodes[node] = None
        return node
