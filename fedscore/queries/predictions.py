"""Sums over what finished scores predict."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.outcomes.outcome import Predicted
from fedscore.queries.parts import Predictions, demands_of
from fedscore.queries.query import Demands, Query
from fedscore.queries.site import Site

RUNGS = np.linspace(-12, 12, 1201)
"""The fixed steps of the linear predictor, in standard units, on which predictions are counted."""


class Lines(NamedTuple):
    """A line of sums for each line of predictions."""

    sums: Floats


class AboutPredictions(Query[Lines]):
    """A query with the same sums for each line of predictions."""

    Answer = Lines

    predictions: Predictions

    def demands(self) -> Demands:
        return demands_of(self.predictions)


class Anchoring(AboutPredictions):
    """For each score: the observed and the expected outcome, summed over all patients."""

    def answer(self, site: Site) -> Lines:
        rows, lines = site.linear_predictors(self.predictions)
        return Lines(np.array([site.setting.outcome.anchor_sums(site.cohort, rows, eta) for eta in lines]))


class Spreading(AboutPredictions):
    """For each score: how many patients it puts on each of a fixed row of steps. It does not touch the outcome."""

    def answer(self, site: Site) -> Lines:
        _, lines = site.linear_predictors(self.predictions)
        counts = [np.bincount(np.searchsorted(RUNGS, eta, side="right"), minlength=len(RUNGS) + 1) for eta in lines]
        return Lines(np.array(counts, dtype=float))


class Measurement(AboutPredictions):
    """For each score: summed losses, concordant pairs within the site, and outcomes in groups of like predictions."""

    edges: tuple[tuple[float, ...], ...] = ()
    """For each line, where its groups start, all as many. With none, all patients are one group."""

    def answer(self, site: Site) -> Lines:
        outcome = site.setting.outcome
        rows, lines = site.linear_predictors(self.predictions)
        ends = np.cumsum([len(site.rows(scored.part)) for scored in self.predictions])
        sums = []
        for line, eta in enumerate(lines):
            pieces = zip(self.predictions, np.split(outcome.centre + outcome.unit * eta, ends[:-1]), strict=True)
            value = np.concatenate([scored.scores[line].link.predict(piece) for scored, piece in pieces])
            edges = self.edges[line] if self.edges else ()
            group = np.searchsorted(edges, eta, side="right")
            sums.append(outcome.metric_sums(site.cohort, Predicted(rows, eta, value, group, len(edges) + 1)))
        return Lines(np.array(sums))
