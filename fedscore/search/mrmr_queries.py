"""Summed tables, from which a wide table's predictors are narrowed down."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats, Integers
from fedscore.binning.bin_terms import bin_codes, bin_terms_of
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.model import Model
from fedscore.fitting.site_likelihood import likelihood_at
from fedscore.search.score_test import loadings

COARSE = 3
"""The cells that a predictor's bins are merged into when it is set against another."""

MOST_CROSSED = 300

_ENOUGH_PATIENTS = 50_000


class Table(NamedTuple):
    """Sums by cell."""

    cells: Floats


class Relevance(Query[Table]):
    """For every bin of the grid: its patients' summed residuals and weights when no predictor is used."""

    name = "relevance"
    Answer = Table

    subset: Subset

    def answer(self, site: Site) -> Table:
        bins, null = bin_terms_of(site.context), Model(terms=(), parameters=tuple(site.context.outcome.start))
        loaded = loadings(*likelihood_at(site, self.subset, null, ()), np.float64)
        return Table(
            bins.by_bin(bin_codes(site), site.rows(self.subset), loaded, bins.strips(site.context.binning.predictors))
        )

    def demands(self) -> Demands:
        return self.subset.demands((), 1)


class Redundancy(Query[Table]):
    """For each pair of the predictors: a three-by-three table of counts. It touches neither the outcome nor a fold."""

    name = "redundancy"
    Answer = Table

    predictors: tuple[str, ...] = Field(max_length=MOST_CROSSED)

    def answer(self, site: Site) -> Table:
        binning, bins = site.context.binning, bin_terms_of(site.context)
        codes = bin_codes(site)[:: 1 + binning.patients // _ENOUGH_PATIENTS]
        coarse = np.array([_coarse(site, name)[codes[:, bins.strips({name})[0]]] for name in self.predictors])
        cells = (coarse[:, None, :] == np.arange(COARSE)[:, None]).reshape(-1, len(codes)).astype(np.float32)
        return Table((cells @ cells.T).astype(float))

    def demands(self) -> Demands:
        return Demands()


def _coarse(site: Site, name: str) -> Integers:
    binned = site.context.binning.predictors[name]
    count = len(binned.groups) or len(binned.cuts) + 1
    return (np.arange(count) * COARSE // count).astype(np.uint8)
