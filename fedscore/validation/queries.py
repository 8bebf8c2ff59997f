"""The queries that measure a score's performance."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.site import Site
from fedscore.fitting.predictions import AboutPredictions, OutcomeTotals, placed

THRESHOLDS = np.array([0.1, 0.2, 0.5, 1, 2, 3, 4, 5, 7.5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 95]) / 100
"""The risks at which a decision might be taken."""

THRESHOLD_EDGES = np.log(THRESHOLDS / (1 - THRESHOLDS)) - 1e-9
"""A hair lower, so that a risk that is exactly on a threshold reaches it."""

HISTOGRAM_EDGES = np.union1d(np.linspace(-12, 12, 1201), THRESHOLD_EDGES)
"""The fixed steps on which predictions are counted: log odds for a risk, and else standard units."""


class PredictionCounts(NamedTuple):
    """A line for each score."""

    patients: Floats
    """In each bin of `HISTOGRAM_EDGES`."""


class PredictionHistogram(AboutPredictions[PredictionCounts]):
    """For each score: how many patients it puts on each of a fixed row of steps. It does not touch the outcome."""

    name = "spreading"
    Answer = PredictionCounts

    def answer(self, site: Site) -> PredictionCounts:
        steps = (np.searchsorted(HISTOGRAM_EDGES, line.height, side="right") for line in placed(site, self.predictions))
        return PredictionCounts(
            np.array([np.bincount(step, minlength=len(HISTOGRAM_EDGES) + 1) for step in steps], dtype=float)
        )


class PerformanceSums(AboutPredictions[OutcomeTotals]):
    """For each score: summed losses, concordant pairs within the site, and outcomes in groups of like predictions."""

    name = "measurement"
    Answer = OutcomeTotals

    edges: tuple[tuple[float, ...], ...] = ()
    """For each line, where its groups start, all as many. With none, all patients are one group."""

    def answer(self, site: Site) -> OutcomeTotals:
        lines = enumerate(placed(site, self.predictions))
        grouped = (each.grouped(self.edges[line] if self.edges else ()) for line, each in lines)
        return OutcomeTotals.of(site.context.outcome.metric_sums(site.cohort, each) for each in grouped)
