"""Summed tables, from which a wide table's predictors are narrowed down."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats, Integers
from fedscore.evolution.screening import loadings
from fedscore.queries.parts import Model, Part
from fedscore.queries.query import Demands, Query
from fedscore.queries.site import Site

COARSE = 3
"""The cells that a predictor's bins are merged into when it is set against another."""

MOST_CROSSED = 300
_ENOUGH_PATIENTS = 50_000


class Table(NamedTuple):
    """Sums by cell."""

    cells: Floats


class Relevance(Query[Table]):
    """For every bin of the grid: its patients' summed residuals and weights when no predictor is used."""

    Answer = Table

    part: Part

    def answer(self, site: Site) -> Table:
        bins, null = site.setting.bins, Model(terms=(), parameters=tuple(site.setting.outcome.start))
        loaded = loadings(*site.anchored(self.part, null, ()), np.float64)
        return Table(bins.by_bin(site.codes, site.rows(self.part), loaded, bins.strips(site.setting.grid.axes)))

    def demands(self) -> Demands:
        return self.part.demands((), 1)


class Redundancy(Query[Table]):
    """For each pair of the predictors: a three-by-three table of counts. It touches neither the outcome nor a fold."""

    Answer = Table

    predictors: tuple[str, ...] = Field(max_length=MOST_CROSSED)

    def answer(self, site: Site) -> Table:
        grid, bins = site.setting.grid, site.setting.bins
        codes = site.codes[:: 1 + grid.patients // _ENOUGH_PATIENTS]
        coarse = np.array([_coarse(site, name)[codes[:, bins.strips({name})[0]]] for name in self.predictors])
        cells = (coarse[:, None, :] == np.arange(COARSE)[:, None]).reshape(-1, len(codes)).astype(np.float32)
        return Table((cells @ cells.T).astype(float))

    def demands(self) -> Demands:
        return Demands()


def _coarse(site: Site, name: str) -> Integers:
    axis = site.setting.grid.axes[name]
    count = len(axis.groups) or len(axis.cuts) + 1
    return (np.arange(count) * COARSE // count).astype(np.uint8)
