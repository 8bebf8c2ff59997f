"""Writing a converted card's items as rows with no negative points."""

import math
from collections.abc import Mapping, Sequence
from itertools import pairwise

import numpy as np

from fedscore.scores.score import Weighted
from fedscore.scores.structure.card_rows import level_rows
from fedscore.scores.structure.conditions import joined, opposite
from fedscore.scores.structure.enumeration import evaluate, is_cut
from fedscore.study.bins import Variable
from fedscore.terms import Term, apply, number, variable

_EDGES = {"<": ["<"], ">=": ["<"], "<=": ["<="], ">": ["<="], "==": ["<", "<="]}


def rows_of(points: Mapping[Term, int], predictors: Mapping[str, Variable]) -> list[Weighted]:
    """Rows with the same totals but for a constant. None is negative, and a predictor's own exclude one another."""
    rows = [
        Weighted(term=item if worth > 0 else opposite(item, predictors), weight=abs(worth))
        for item, worth in points.items()
        if worth
    ]
    singles: list[Weighted] = []
    for name, declared in predictors.items():
        own = [row for row in rows if row.term.variables == {name}]
        singles += _exclusive(own, name, declared) if len(own) > 1 else own
    return singles + [row for row in rows if len(row.term.variables) > 1]


def _exclusive(rows: Sequence[Weighted], name: str, declared: Variable) -> list[Weighted]:
    def worth(values: Sequence[float]) -> list[float]:
        holds = evaluate((row.term for row in rows), {name: declared}, {name: np.array(values, float)})
        totals = np.array([row.weight for row in rows]) @ holds
        return list(totals - totals.min())

    if levels := declared.all_levels:
        by_level = dict(zip(levels, worth(range(len(levels))), strict=True))
        return [Weighted(term=test, weight=total) for test, total in level_rows(name, declared, by_level).items()]
    cuts = (part for row in rows for part in row.term.walk() if is_cut(part))
    edges = sorted({(cut.args[1].value, op) for cut in cuts for op in _EDGES[cut.op]})
    under = [apply(op, variable(name), number(cut)) for cut, op in edges]
    between = (joined("and", [opposite(low, {}), high]) for low, high in pairwise(under))
    firsts = [-math.inf, *(cut if op == "<" else math.nextafter(cut, math.inf) for cut, op in edges)]
    tests = [under[0], *between, opposite(under[-1], {})]
    return [Weighted(term=test, weight=total) for test, total in zip(tests, worth(firsts), strict=True)]
