"""Terms as standardised columns. Every party works the scaling out from the grid, so it costs no round."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from fedscore.arrays import Columns, Flags, Floats, Integers
from fedscore.study.grid import Axis, Grid
from fedscore.terms import Program, Term
from fedscore.terms.grammar import TEST
from fedscore.terms.intervals import Intervals

_PHANTOMS = np.arange(512)

_FURTHEST = 25
"""No held column is further from 0 than this, whatever the patient, which bounds every sum."""


@dataclass(frozen=True, eq=False)
class Design:
    """Columns `(term - centre) / scale`. A yes/no test is left as 0 and 1."""

    program: Program
    centre: Floats
    scale: Floats
    is_test: Flags
    expected: Floats
    """Each term's mean if the predictors were independent."""
    tame: Flags
    """Whether a term stays near its mean, for its spread, in every corner of its range."""

    def blocks(self, columns: Columns, rows: Integers, dtype: type[np.floating]) -> Iterator[tuple[slice, Floats]]:
        """The columns, a stretch of rows at a time."""
        plain = self.is_test.all()
        centre, factor = self.centre[:, None].astype(dtype), (1 / self.scale)[:, None].astype(dtype)
        for span, block in self.program.blocks(columns, rows, dtype):
            if not plain:
                block -= centre
                block *= factor
            yield span, block

    def values(self, columns: Columns, rows: Integers) -> Floats:
        """The columns, a line a term."""
        values = np.empty((len(self.centre), len(rows)))
        for span, block in self.blocks(columns, rows, np.float64):
            values[:, span] = block
        return values


class Designs:
    """Makes designs on one grid, from phantom patients: each predictor drawn by itself from its agreed bins."""

    def __init__(self, grid: Grid, intervals: Intervals) -> None:
        self._grid, self._intervals = grid, intervals
        self.phantoms = {
            name: np.random.default_rng(list(name.encode())).permutation(_draws(axis, grid.patients))
            for name, axis in grid.axes.items()
        }
        self.of = lru_cache(maxsize=256)(self.make)

    def make(self, terms: tuple[Term, ...], held: bool = True) -> Design:
        """The design for these terms, with variables `held` to their fitted ranges or not. `of` caches it."""
        program = Program.of(terms, self._grid.variables if held else self._grid.free_variables)
        values = program.run(self.phantoms, _PHANTOMS)
        expected, scale = values.mean(axis=1), values.std(axis=1)
        is_test = np.array([term.binding <= TEST or term.op == "missing" for term in terms], dtype=bool)
        centre = np.where(is_test, 0, expected)
        for line, term in enumerate(terms):
            if not held and term.op == "variable":
                spread = self._grid.axes[term.name].spread
                centre[line], scale[line] = spread.centre, spread.scale
        scale = np.where(is_test | (scale <= 1e-12 * abs(centre)), 1, scale)
        bounds = np.array([self._intervals.bounds(term) for term in terms]).reshape(-1, 2)
        least = np.abs(bounds - centre[:, None]).max(axis=1) / _FURTHEST
        widened = np.where(held & np.isfinite(least), np.maximum(scale, least), scale)
        return Design(program, centre, widened, is_test, expected, least <= scale)


def _draws(axis: Axis, patients: int) -> Floats:
    """Evenly spaced quantiles of a predictor, with its share of gaps."""
    edges, reached = np.array(axis.spread.edges), np.cumsum([0, *axis.spread.counts])
    ranks = (_PHANTOMS + 0.5) * patients / len(_PHANTOMS)
    discrete = axis.variable.whole or bool(axis.variable.levels)
    values: Floats = np.interp(ranks, reached, edges, right=np.nan)
    return np.floor(values) if discrete else values
