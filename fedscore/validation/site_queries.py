"""The queries for single sites' sizes and missing values. Each fills only its own place in a sum."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.study.bins import SMALL_CELL
from fedscore.validation.strata.splits import BySite, is_large


class Sizes(NamedTuple):
    """An entry for each site."""

    doublings: Floats
    """0 under ten patients, 1 under 20, 2 under 40, and so on."""
    large: Floats


class SiteSizes(Query[Sizes]):
    """For each site: its patients to within a factor of two, and whether it passes the small-cell rule."""

    name = "sizing"
    Answer = Sizes

    sites: tuple[str, ...]

    def answer(self, site: Site) -> Sizes:
        own = np.array([name == site.name for name in self.sites], float)
        return Sizes(own * (len(site.cohort) // SMALL_CELL).bit_length(), own * is_large(site))

    def demands(self) -> Demands:
        return Demands(site_level=True)


class Missingness(NamedTuple):
    """A column for each predictor."""

    missing: Floats
    """A line for each slot."""
    lacking: Floats
    """A line for each site, in the order of the slots."""


class MissingCounts(Query[Missingness]):
    """For each large site, and the small ones together: missing values in tens, and whether most are missing."""

    name = "gaps"
    Answer = Missingness

    split: BySite
    names: tuple[str, ...]

    def answer(self, site: Site) -> Missingness:
        patients, sites = len(site.cohort), [name for slot in self.split.slots for name in slot]
        missing = np.array([np.isnan(site.cohort.columns[name]).sum() for name in self.names], float)
        fewer = np.minimum(missing, patients - missing)
        fewer = np.where(fewer < SMALL_CELL, 0, fewer.round(-1))
        mostly = missing > patients / 2
        sums = Missingness(np.zeros((self.split.count, len(missing))), np.zeros((len(sites), len(missing))))
        sums.missing[self.split.slot(site)] = np.where(mostly, patients - fewer, fewer)
        sums.lacking[sites.index(site.name)] = mostly & (patients >= SMALL_CELL)
        return sums

    def demands(self) -> Demands:
        return Demands(site_level=True)
