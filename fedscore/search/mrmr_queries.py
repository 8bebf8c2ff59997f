"""The queries of minimum-redundancy maximum-relevance selection."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats, Integers
from fedscore.binning.assignment import bin_count
from fedscore.binning.bin_terms import bin_codes, bin_terms_of
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.model import null_model
from fedscore.fitting.site_likelihood import likelihood_at
from fedscore.search.score_test import loadings

COARSE = 3
"""The cells that a predictor's bins are merged into when it is set against another."""

MOST_CROSSED = 300
"""The most predictors that one query may cross, since the answer grows with their square."""

_ENOUGH_PATIENTS = 50_000
"""A larger consortium crosses only every so many patients: a three-by-three table needs no more."""


class BinSums(NamedTuple):
    """For each bin, in the order of `BinTerms`: sums over its patients when no predictor is used."""

    residuals: Floats
    weights: Floats


class CrossTables(NamedTuple):
    """Every pair of predictors' table of counts."""

    patients: Floats
    """Entry (3i + a, 3j + b) counts those in coarse bin a of predictor i and in coarse bin b of predictor j."""


class Relevance(Query[BinSums]):
    """For every bin: its patients' summed residuals and weights when no predictor is used."""

    name = "relevance"
    Answer = BinSums

    subset: Subset

    def answer(self, site: Site) -> BinSums:
        bins = bin_terms_of(site.context)
        null = null_model(site.context)
        loaded = loadings(*likelihood_at(site, self.subset, null, ()), np.float64)
        strips = bins.strips(site.context.binning.predictors)
        residuals, weights = bins.by_bin(bin_codes(site), site.rows(self.subset), loaded, strips).T
        return BinSums(residuals=residuals, weights=weights)

    def demands(self) -> Demands:
        return self.subset.demands((), 1)


class Redundancy(Query[CrossTables]):
    """For each pair of the predictors: a three-by-three table of counts. It touches neither the outcome nor a fold."""

    name = "redundancy"
    Answer = CrossTables

    predictors: tuple[str, ...] = Field(max_length=MOST_CROSSED)

    def answer(self, site: Site) -> CrossTables:
        binning, bins = site.context.binning, bin_terms_of(site.context)
        codes = bin_codes(site)[:: 1 + binning.patients // _ENOUGH_PATIENTS]
        coarse = np.array([_coarse(site, name)[codes[:, bins.strips({name})[0]]] for name in self.predictors])
        cells = (coarse[:, None, :] == np.arange(COARSE)[:, None]).reshape(-1, len(codes)).astype(np.float32)
        return CrossTables(patients=(cells @ cells.T).astype(float))

    def demands(self) -> Demands:
        return Demands()


def _coarse(site: Site, name: str) -> Integers:
    binned = site.context.binning.predictors[name]
    count = bin_count(binned)
    return (np.arange(count) * COARSE // count).astype(np.uint8)
