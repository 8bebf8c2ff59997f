"""Terms, and the operators that they are made of."""

import json
import math
from collections.abc import Iterable, Iterator
from decimal import Decimal
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

FIGURES = 3
"""The most significant figures that a formula's constant has."""


class Operator(NamedTuple):
    """How an operator is computed, and how tightly it binds in print."""

    compute: np.ufunc
    binding: int


OR, AND, NOT, TEST, SUM, PRODUCT, SIGN, POWER, ATOM = range(9)

OPERATORS = {
    "or": Operator(np.logical_or, OR),
    "and": Operator(np.logical_and, AND),
    "not": Operator(np.logical_not, NOT),
    ">=": Operator(np.greater_equal, TEST),
    ">": Operator(np.greater, TEST),
    "<=": Operator(np.less_equal, TEST),
    "<": Operator(np.less, TEST),
    "==": Operator(np.equal, TEST),
    "+": Operator(np.add, SUM),
    "-": Operator(np.subtract, SUM),
    "*": Operator(np.multiply, PRODUCT),
    "/": Operator(np.divide, PRODUCT),
    "negative": Operator(np.negative, SIGN),
    "^": Operator(np.power, POWER),
    "log": Operator(np.log, ATOM),
    "exp": Operator(np.exp, ATOM),
    "sqrt": Operator(np.sqrt, ATOM),
    "square": Operator(np.square, ATOM),
    "abs": Operator(np.absolute, ATOM),
    "min": Operator(np.minimum, ATOM),
    "max": Operator(np.maximum, ATOM),
}
KEYWORDS = frozenset({"or", "and", "not", "in"})


class Term(str):
    """An expression over a patient's predictors. It is its own text, with the tree attached.

    `op` is a key of `OPERATORS`, or one of the leaves "number", "variable", "level" and "missing".
    """

    op: str
    args: tuple["Term", ...] = ()
    name: str = ""
    levels: tuple[str, ...] = ()
    value: float = 0.0
    binding: int = ATOM
    size: int = 1
    """The nodes that a reader sees: each number, variable, level tested and operator counts one."""
    variables: frozenset[str] = frozenset()

    def walk(self) -> Iterator["Term"]:
        """This term, and then every term within it."""
        yield self
        for arg in self.args:
            yield from arg.walk()

    def within(self, binding: int) -> str:
        """The text, bracketed if it binds less tightly than its place requires."""
        return f"({self})" if self.binding < binding else str(self)


@lru_cache(maxsize=5_000)
def number(value: float) -> Term:
    """A constant."""
    return _term(digits(value), op="number", value=float(value), binding=SIGN if value < 0 else ATOM)


def variable(name: str) -> Term:
    """A numeric predictor's value."""
    return _term(_quoted(name), op="variable", name=name, variables=frozenset([name]))


def level(name: str, levels: Iterable[str]) -> Term:
    """1 if a category is at one of these levels, else 0."""
    chosen = tuple(levels)
    listed = ", ".join(json.dumps(each, ensure_ascii=False) for each in chosen)
    text = f"{_quoted(name)} == {listed}" if len(chosen) == 1 else f"{_quoted(name)} in [{listed}]"
    return _term(
        text, op="level", name=name, levels=chosen, binding=TEST, size=len(chosen), variables=frozenset([name])
    )


def missing(name: str) -> Term:
    """1 if a predictor was not measured, else 0."""
    return _term(f"missing({_quoted(name)})", op="missing", name=name, variables=frozenset([name]))


@lru_cache(maxsize=50_000)
def apply(op: str, *args: Term) -> Term:
    """An operator on one term or two."""
    binding = OPERATORS[op].binding
    first, last = args[0], args[-1]
    if binding == ATOM:
        text = f"{op}({', '.join(args)})"
    elif len(args) == 1:
        text = f"not {first.within(ATOM)}" if op == "not" else f"-{first.within(POWER)}"
    else:
        symbol = op if binding >= PRODUCT else f" {op} "
        text = first.within(binding + (binding in (TEST, POWER))) + symbol + last.within(binding + 1)
    size = 1 + first.size + (last.size if len(args) == 2 else 0)
    return _term(text, op=op, args=args, binding=binding, size=size, variables=first.variables | last.variables)


def digits(value: float) -> str:
    """The shortest text that reads back as exactly this number."""
    return repr(float(value) + 0.0).removesuffix(".0")


def significant(value: float, figures: int) -> float:
    """The value, rounded to so many significant figures."""
    return float(f"{value:.{figures}g}")


def roundness(value: float) -> float:
    """The largest of 1, 2 and 5 times a power of ten that divides the number."""
    _, figures, power = Decimal(repr(float(value))).normalize().as_tuple()
    return 10.0 ** int(power) * (5 if figures[-1] == 5 else 2 - figures[-1] % 2) if value else math.inf


def _quoted(name: str) -> str:
    return name if name.isidentifier() and name.replace("_", "a").isalnum() and name not in KEYWORDS else _ticked(name)


def _ticked(name: str) -> str:
    return "`" + name.replace("`", "``") + "`"


def _term(text: str, **tree: Any) -> Term:
    term = Term(text)
    term.__dict__ = tree
    return term
