"""Where each predictor's missing values lie: scattered over the sites, or gathered at some and so marking them."""

import math
from collections.abc import Iterator, Mapping
from typing import Annotated, NamedTuple

import numpy as np
from pydantic import Field, PositiveFloat

from fedscore.arrays import Floats
from fedscore.binning.counting import Counting
from fedscore.binning.noised_histogram import PLAIN_COUNT
from fedscore.data.cohort import Cohort
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import KeptQuery, Known, SummedQuery
from fedscore.federation.privacy.contributions import Vectors
from fedscore.federation.query import Demands, Query
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.site import Site
from fedscore.study.bins import SMALL_CELL, Gaps, PredictorBins
from fedscore.study.search import Search
from fedscore.study.spelling import listed

_MARKING_SHARE = 0.2
"""Gaps mark the sites if this share of their variance lies between sites: as with 20% at half of them, and 65%."""

_HARDLY_MEASURED = 0.8
"""The share of its values that a site lacks, from which it hardly measures a predictor."""

_MOST_SITES, _MOST_NOISED_SITES = 0.5, 0.6
"""The share of the sites beyond which they are most; under noise, clear of an even split."""

_OWN_SHARE = 0.6
"""Of the allowance, for each site's own shares of missing values. The rest sums them up."""

_LEAST_NOISED_SHARE, _MOST_NOISED = 0.03, 24
"""Of the patients, for a predictor's gaps to be placed in a private study; and how many predictors' are."""

_NO_POINTS = "a missing value gets what imputation expects, and earns nothing for showing which site a patient is from"


class GapSums(NamedTuple):
    """For each predictor, sums over the sites."""

    squares: Floats
    """Of the missing values' square over the patients."""
    sites: Floats
    """Sites that hardly measure it."""


class GapSpread(Query[GapSums]):
    """For some predictors: how unevenly their missing values lie, and how many sites hardly measure them."""

    name = "gap spread"
    Answer = GapSums
    stage = "census"

    names: tuple[str, ...]

    def answer(self, site: Site) -> GapSums:
        patients = len(site.cohort)
        shares = np.array([np.isnan(site.cohort.columns[name]).sum() for name in self.names]) / max(patients, 1)
        return GapSums(patients * shares**2, (shares > _HARDLY_MEASURED) * float(patients >= SMALL_CELL))

    def demands(self) -> Demands:
        return Demands()


class OwnGaps(KeptQuery):
    """Nothing is sent. The site counts its patients and their missing values, with noise, and keeps the shares."""

    name = "own gaps"
    stage = "census"

    names: tuple[str, ...] = Field(min_length=1, max_length=_MOST_NOISED)

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        signs = [np.where(np.isnan(rows.columns[name]), 1.0, -1.0) for name in self.names]
        return Vectors(np.array([np.ones(len(rows)), *signs]) / math.sqrt(1 + len(signs)))

    def keep(self, total: Floats, known: Known) -> dict[str, float]:
        count, *balances = total * math.sqrt(len(total))
        patients, noise = max(count, 1), len(total) / (2 * self.rho) if self.rho else 0.0
        shares = {f"missing {name}": (1 + own / patients) / 2 for name, own in zip(self.names, balances, strict=True)}
        return shares | {"patients with gaps counted": patients, "variance of gaps": noise / (2 * patients) ** 2}

    def demands(self) -> Demands:
        return Demands()


class NoisedGapSpread(SummedQuery):
    """For some predictors: how far the share of missing values that each site has kept lies from the consortium's."""

    name = "noised gap spread"
    stage = "census"

    shares: dict[str, Annotated[float, Field(ge=0, le=1)]] = Field(min_length=1, max_length=_MOST_NOISED)
    """Of the consortium's patients who lack each."""
    usual_site: PositiveFloat
    """Toward the count of sites, one with more patients than this counts as if it had so many."""

    def contributions(self, rows: Cohort, known: Known) -> Vectors:
        kept, whole = known.kept, np.array(list(self.shares.values()))
        own = np.array([kept.get(f"missing {name}", share) for name, share in self.shares.items()])
        apart = ((own - whole) ** 2 - kept.get("variance of gaps", 0.0)) / _widest(whole)
        weight = min(1, self.usual_site / max(kept.get("patients with gaps counted", 1.0), 1))
        line = np.concatenate([apart.clip(-1, 1), weight * (own > _HARDLY_MEASURED), [weight]])
        return Vectors(np.repeat(line[:, None], len(rows), axis=1) / math.sqrt(len(whole) + 1))

    def demands(self) -> Demands:
        return Demands()


def place_gaps(
    counting: Counting, names: list[str], sites: int, allowance: Allowance | None
) -> Procedure[dict[str, Gaps]]:
    """Where the missing values of those predictors that have any lie. It takes a round if there are several sites."""
    counted, patients = counting.columns, counting.patients
    plain = {name: max(SMALL_CELL, PLAIN_COUNT * counted[name].noise) for name in names}
    often = sorted((name for name in names if counted[name].missing >= plain[name]), key=lambda n: -counted[n].missing)
    gaps: dict[str, Gaps] = {name: "few" for name in names if counted[name].missing and not allowance}
    gaps |= dict.fromkeys(often, "scattered")
    shares = {name: min(counted[name].missing / patients, 1) for name in often}
    if allowance:
        shares = {name: share for name, share in shares.items() if share >= _LEAST_NOISED_SHARE}
    if not shares or sites < 2:
        return gaps
    # A gap that has not been shown to be scattered takes no points from the outcome.
    gaps |= dict.fromkeys(shares, "by site")
    found = yield from _noised(shares, patients, sites, allowance) if allowance else _exact(shares, patients, sites)
    for name, (between, at_most_sites) in found.items():
        marks_sites = between > _MARKING_SHARE * shares[name] * (1 - shares[name])
        gaps[name] = "scattered" if not marks_sites else "at most sites" if at_most_sites else "by site"
    return gaps


def notes_on_gaps(predictors: Mapping[str, PredictorBins], search: Search, counting: Counting) -> Iterator[str]:
    """A note on each predictor that whole sites lack, and one on the others whose gaps tell the sites apart."""
    uneven = []
    for name, binned in predictors.items():
        lacking = counting.columns[name].sites_lacking
        where = f"{lacking} of {counting.sites} sites" if 0 < lacking < counting.sites else None
        if binned.gaps == "at most sites":
            asked = search.regression_only or name in search.required
            effect = "its weight rests on the rest" if asked else "no card or formula has it unless it is `required`"
            yield f"{name!r} is mostly missing at {where or 'most sites'}; {effect}."
        elif binned.gaps == "by site" and where:
            yield f"{name!r} is mostly missing at {where}; {_NO_POINTS}."
        elif binned.gaps == "by site":
            uneven.append(name)
        elif where:
            yield f"{name!r} is mostly missing at {where}; what a missing value earns may partly mark the site."
    if uneven:
        yield f"Some sites lack {listed(uneven)} far more often than others; {_NO_POINTS}."


def _exact(shares: dict[str, float], patients: int, sites: int) -> Procedure[dict[str, tuple[float, bool]]]:
    """For each predictor: the variance of its gaps between sites, less chance, and whether most hardly measure it."""
    sums = yield from ask(GapSpread(names=tuple(shares)))
    whole = np.array(list(shares.values()))
    between = sums.squares / patients - whole**2 - whole * (1 - whole) * (sites - 1) / patients
    return dict(zip(shares, zip(between, sums.sites.round() > _MOST_SITES * sites, strict=True), strict=True))


def _noised(
    shares: dict[str, float], patients: int, sites: int, allowance: Allowance
) -> Procedure[dict[str, tuple[float, bool]]]:
    """The same from noised totals, for the predictors that are most often missing."""
    shares = dict(list(shares.items())[:_MOST_NOISED])
    keeping = OwnGaps(rho=allowance.rho * _OWN_SHARE, names=tuple(shares))
    summing = NoisedGapSpread(rho=allowance.rho - keeping.rho, shares=shares, usual_site=patients / sites)
    _, sums = yield [keeping, summing]
    apart, hardly, (everyone,) = np.split(sums.total * math.sqrt(len(shares) + 1), [len(shares), -1])
    whole = np.array(list(shares.values()))
    # Were most sites to lack a predictor, so would a good part of the patients. That guards against the noise.
    at_most_sites = (hardly > _MOST_NOISED_SITES * everyone) & (whole > _MOST_SITES / 2)
    return dict(zip(shares, zip(apart / patients * _widest(whole), at_most_sites, strict=True), strict=True))


def _widest(shares: Floats) -> Floats:
    """The largest squared distance of a site's share from each of these."""
    return np.maximum(shares, 1 - shares) ** 2
