"""The queries that measure a score's performance."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.site import Site
from fedscore.fitting.predictions import AboutPredictions, OutcomeTotals, placed
from fedscore.outcomes.prediction_scales import THRESHOLD_EDGES

HISTOGRAM_EDGES = np.union1d(np.linspace(-12, 12, 1201), THRESHOLD_EDGES)
"""The fixed edges of the bins in which predictions are counted: log odds for a risk, and else standard units."""


class PredictionCounts(NamedTuple):
    """A line for each score."""

    patients: Floats
    """In each bin of `HISTOGRAM_EDGES`."""


class PredictionHistogram(AboutPredictions[PredictionCounts]):
    """For each score: how many patients it puts in each bin of a fixed histogram. It does not touch the outcome."""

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
