"""The census query: each column's counts between round numbers, from which the binning is agreed."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from pydantic import PositiveFloat

from fedscore.arrays import Floats
from fedscore.binning.imputation import lacks_column
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.study.bins import SMALL_CELL
from fedscore.study.study import Study

_POSITIVE = [float(f"{digit}e{power}") for power in range(-9, 15) for digit in range(1, 10)]
ROUND_NUMBERS = (*(-step for step in reversed(_POSITIVE)), 0.0, *_POSITIVE)
"""Every number with one significant figure, over the magnitudes that fedscore takes."""

EVENT_TIMES = " event times"
"""Stands for the times of those who had the event. Its cells include their upper ends, as a horizon does."""
FOLLOW_UP_TIMES = " follow-up times"
"""Stands for everyone's times as a life table counts them, where there is one."""


class Counts(NamedTuple):
    """The columns' counts laid end to end, and, in the first census, a few facts about each."""

    within: Floats
    """Values from each edge up to the next. What lies below the first edge is not counted."""
    exactly: Floats
    """Values on each edge; none for times, which are only ever counted between edges."""
    fractions: Floats
    """For each column, values that are not whole."""
    missing: Floats
    sites_lacking: Floats
    """Sites at which most values are missing."""
    signature: Floats
    """A sum with secret random weights, equal for columns that are duplicates."""
    sites: Floats
    """Sites large enough to count toward `sites_lacking`."""


class Census(Query[Counts]):
    """How many values of each column fall between round numbers. No column is set against another."""

    name = "census"
    Answer = Counts
    stage = "census"

    edges: dict[str, tuple[float, ...]] | None = None
    """For the columns that are being refined. None asks about every column, on `first_edges`."""
    horizons: tuple[PositiveFloat, ...] = ()
    """Times to count at, beside the round numbers. A score that is being validated brings its own."""

    def answer(self, site: Site) -> Counts:
        cohort, declared = site.cohort, site.study.outcome
        columns = {**cohort.columns, declared.column: cohort.outcome}
        if declared.time and cohort.time is not None:
            columns[declared.time] = cohort.time
            columns[EVENT_TIMES] = np.where(cohort.outcome == 1, np.nextafter(cohort.time, 0), np.nan)
        if declared.entry and cohort.entry is not None:
            columns[declared.entry] = cohort.entry
        large_enough = len(cohort) >= SMALL_CELL
        secret = np.random.default_rng(site.key("signature")).standard_normal(0 if self.edges else len(cohort))
        within, exactly, facts = [], [], []
        for name, edges in (self.edges or first_edges(site.study, self.horizons)).items():
            is_missing = np.isnan(columns[name])
            values = np.sort(columns[name])[: len(cohort) - np.count_nonzero(is_missing)]
            below = values.searchsorted(_from_and_past(edges))
            within.append(below[2] - below[0])
            exactly.append((below[1] - below[0]) * (name not in (declared.time, EVENT_TIMES)))
            if not self.edges:
                signature = secret @ np.where(is_missing, np.euler_gamma, np.arcsinh(columns[name]))
                facts.append(
                    [
                        np.sum(values != values.round()),
                        is_missing.sum(),
                        large_enough and lacks_column(is_missing),
                        signature,
                    ]
                )
        cells = (np.concatenate(counts, dtype=float) for counts in (within, exactly))
        return Counts._make([*cells, *np.array(facts, dtype=float).reshape(-1, 4).T, np.array([float(large_enough)])])

    def demands(self) -> Demands:
        return Demands()


def first_edges(study: Study, horizons: tuple[float, ...]) -> dict[str, tuple[float, ...]]:
    """Where the first census counts: at the codes of a category, and else at round numbers and declared cuts."""
    declared = study.outcome
    edges = {
        name: _codes(len(each.all_levels)) if each.levels else _round_numbers(each.cuts or ())
        for name, each in study.predictors.items()
    }
    edges[declared.column] = _codes(max(declared.codes.values()) + 1) if declared.codes else ROUND_NUMBERS
    if declared.time:
        edges[declared.time] = edges[EVENT_TIMES] = _round_numbers(horizons)
    if declared.entry:
        edges[declared.entry] = _round_numbers(horizons)
    return edges


@lru_cache(maxsize=256)
def _from_and_past(edges: tuple[float, ...]) -> Floats:
    """The edges, the numbers just above them, and the next edges. Past the last is NaN, which sorts last."""
    return np.array([edges, np.nextafter(edges, np.inf), np.append(edges, np.nan)[1:]])


def _codes(count: int) -> tuple[float, ...]:
    return tuple(map(float, range(count)))


def _round_numbers(cuts: tuple[float, ...]) -> tuple[float, ...]:
    return tuple(sorted({*ROUND_NUMBERS, *cuts})) if cuts else ROUND_NUMBERS
