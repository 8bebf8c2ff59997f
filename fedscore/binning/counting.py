"""Taking the census: every column is counted on round numbers, more finely wherever there are enough patients."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.census import EVENT_TIMES, ROUND_NUMBERS, Census, Counts, first_edges
from fedscore.binning.histogram import Histogram
from fedscore.binning.timeline import MOST_INTERVALS, marked_times
from fedscore.errors import InputError
from fedscore.federation.rounds import Procedure, ask
from fedscore.study.bins import SMALL_CELL, LifeCurves, RiskCurve
from fedscore.study.study import Study

_USUAL_REFINEMENTS, _MOST_REFINEMENTS = 5, 11
"""Rounds of counting, each with one figure more. Only a column with a crowded cell goes past the usual."""

_CROWDED_SHARE = 1 / 3
"""A cell that still holds this share of the patients, as after a huge offset, hides the column's spread."""


@dataclass(frozen=True, eq=False)
class Counted:
    """One column's counts, summed over the sites."""

    counts: Floats
    """At each code of a category, or between the first census's round numbers."""
    missing: int
    sites_lacking: int = 0
    signature: float = math.nan
    noise: float = 0.0
    """The standard deviation of the noise in a count."""

    def copies(self, other: "Counted") -> bool:
        """Whether the two columns hold the same values for every patient."""
        alike = abs(self.signature - other.signature) < 1e-6
        return alike and np.array_equal(self.counts[self.counts > 0], other.counts[other.counts > 0])


@dataclass(frozen=True)
class Counting:
    """Every column's counts, with a histogram for each numeric one that has values."""

    patients: int
    sites: int
    """Those large enough to say whether they lack a column."""
    columns: dict[str, Counted]
    histograms: dict[str, Histogram]
    follow_up: LifeCurves | None = None
    curves: tuple[RiskCurve, ...] | None = None


def count_columns(study: Study) -> Procedure[Counting]:
    """Take the census, in as few rounds as the columns' figures need."""
    horizons = marked_times(study.outcome)
    edges = first_edges(study, horizons)
    first = yield from ask(Census(horizons=horizons))
    columns, histograms = {}, {}
    for index, (name, own, within, exactly) in enumerate(_by_column(edges, first)):
        missing, lacking, fractions = (
            round(each[index]) for each in (first.missing, first.sites_lacking, first.fractions)
        )
        columns[name] = Counted(within, missing, lacking, first.signature[index])
        if own[0] < 0 and within.any():
            histograms[name] = Histogram.trimmed(own, within, exactly, not fractions)
    patients = max(round(each.counts.sum()) + each.missing for each in columns.values())
    for name, each in columns.items():
        if edges[name][0] < 0 and (each.counts[-1] or each.counts.sum() + each.missing < patients):
            raise InputError(f"{name!r} holds values beyond ±{ROUND_NUMBERS[-1]:g}; give it in a larger unit")
    if study.outcome.time and EVENT_TIMES in histograms:
        histograms[EVENT_TIMES] = replace(histograms[EVENT_TIMES], whole=histograms[study.outcome.time].whole)
    yield from _refine(histograms)
    return Counting(patients, round(first.sites[0]), columns, histograms)


def _refine(histograms: dict[str, Histogram]) -> Procedure[None]:
    """Count again on finer numbers, wherever a cell holds enough patients."""
    bins = {EVENT_TIMES: MOST_INTERVALS}
    for done in range(_MOST_REFINEMENTS):
        edges = {
            name: finer
            for name, each in histograms.items()
            if done < _USUAL_REFINEMENTS or np.max(each.within - each.exactly) > _CROWDED_SHARE * each.patients
            if (finer := each.refined(SMALL_CELL, bins.get(name)))
        }
        if not edges:
            return
        counts = yield from ask(Census(edges=edges))
        for name, own, within, exactly in _by_column(edges, counts):
            histograms[name] = Histogram.trimmed(own, within, exactly, histograms[name].whole)


def _by_column(edges: Mapping[str, tuple[float, ...]], counts: Counts) -> Iterator[tuple[str, Floats, Floats, Floats]]:
    start = 0
    for name, own in edges.items():
        span = slice(start, start := start + len(own))
        yield name, np.array(own), counts.within[span].round(), counts.exactly[span].round()
