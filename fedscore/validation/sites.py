"""Figures for single sites: who may have their own, their cohorts, and how the score does at each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.federation.subsets import Subset
from fedscore.fitting.scored import Predictions
from fedscore.validation.findings import Forest, SiteCohort
from fedscore.validation.grouping import groups, showable
from fedscore.validation.meta_analysis import pool
from fedscore.validation.site_queries import MissingCounts, SiteSizes
from fedscore.validation.strata.measuring import measure_strata
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import BySite

MOST_SITE_FOLDS = 5
"""Each fold repeats the whole search, so many sites are left out several at a time."""


@dataclass(frozen=True)
class SiteGroups:
    """How sites are grouped for their own figures and for being left out. The largest come first, if that is known."""

    sites: tuple[str, ...]
    sized: bool = False
    """Whether sites may be asked about themselves."""
    tiny: int = 0
    """How many of them have fewer than ten patients."""
    slots: BySite | None = None
    """None where no site may have figures of its own."""

    @property
    def folds(self) -> list[Subset]:
        """Sites dealt out to be left out in turn. A tiny site is never left out alone."""
        count = min(MOST_SITE_FOLDS, len(self.sites) - self.tiny)
        return [Subset(sites=self.sites[start::count]) for start in range(count)] if count >= 3 else []


def assign_slots(sites: Sequence[str]) -> Procedure[SiteGroups]:
    """Give each large site a slot: a stratum of its own in answers. Small sites share one with the smallest large site.

    To learn whether they are enough by themselves, the coordinator would have to be told their total.
    """
    doublings, large = np.round((yield from ask(SiteSizes(sites=tuple(sites)))))
    by_size = np.argsort(-doublings, kind="stable")
    alone = [sites[place] for place in by_size if large[place]]
    shared = sorted({*sites} - {*alone[:-1]}) if len(alone) < len(sites) else []
    slots = (
        *((site,) for site in sorted({*alone} - {*shared}, key=_in_reading_order)),
        *([tuple(shared)] if shared else []),
    )
    ordered = tuple(sites[place] for place in by_size)
    return SiteGroups(ordered, True, int(np.sum(doublings == 0)), BySite(slots=slots) if len(slots) > 1 else None)


def _in_reading_order(site: str) -> str:
    return re.sub(r"\d+", lambda number: number[0].zfill(20), site)


def slot_label(sites: Sequence[str]) -> str:
    """What a slot is called."""
    return " + ".join(sites) if len(sites) <= 2 else f"{len(sites)} smaller sites"


def cohorts(
    context: StudyContext, site_groups: SiteGroups, predictions: Predictions
) -> Procedure[tuple[tuple[SiteCohort, ...], dict[str, tuple[str, ...]]]]:
    """Each slot's cohort, and the sites that mostly lack each of the score's variables."""
    split, names = site_groups.slots or BySite(slots=(site_groups.sites,)), tuple(predictions[0].scores[0].variables)
    summing = ask(StratumSums(predictions=predictions, split=split))
    totals, counted = yield from both(summing, ask(MissingCounts(split=split, names=names)))
    sites = np.array([site for slot in split.slots for site in slot], object)
    lacking = {
        name: tuple(sites[own > 0.5]) for name, own in zip(names, counted.lacking.T, strict=True) if own.max() > 0.5
    }
    found = groups(context.outcome, totals, map(slot_label, split.slots)) if showable(context.outcome, totals) else ()
    described = tuple(
        SiteCohort(
            sites=slot,
            group=group.model_copy(update={"predicted": None}),
            missing=dict(zip(names, (missing / group.patients).round(2).tolist(), strict=True)),
        )
        for slot, group, missing in zip(split.slots, found, counted.missing, strict=False)
    )
    return described, lacking


def forest(context: StudyContext, split: BySite, predictions: Predictions, rounds: int) -> Procedure[Forest]:
    """Each slot's figures and their meta-analysis, for a forest plot."""
    sites = yield from measure_strata(context, predictions, split, list(map(slot_label, split.slots)), rounds)
    pooled = {name: pool(name, [site.figures[name] for site in sites]) for name in sites[0].figures}
    return Forest(sites=sites, pooled={name: each for name, each in pooled.items() if each})
