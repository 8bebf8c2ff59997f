"""Sums over what finished scores predict."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.outcomes.outcome import Predicted
from fedscore.outcomes.projection import HazardShape
from fedscore.queries.parts import Predictions, demands_of
from fedscore.queries.query import Demands, Query
from fedscore.queries.site import Site

THRESHOLDS = np.array([0.1, 0.2, 0.5, 1, 2, 3, 4, 5, 7.5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 95]) / 100
"""The risks at which a decision might be taken."""

THRESHOLD_RUNGS = np.log(THRESHOLDS / (1 - THRESHOLDS)) - 1e-9
"""A hair lower, so that a risk that is exactly on a threshold reaches it."""

RUNGS = np.union1d(np.linspace(-12, 12, 1201), THRESHOLD_RUNGS)
"""The fixed steps on which predictions are counted: log odds for a risk, and else standard units."""


class Placed(NamedTuple):
    """What one line of predictions says of a site's patients."""

    rows: Integers
    eta: Floats
    value: Floats
    height: Floats
    """Where the prediction lies on the scale of `RUNGS`."""
    shape: HazardShape | None = None
    among: tuple[Predicted, Integers] | None = None

    def take(self, places: Integers) -> "Placed":
        """Some of the patients."""
        own = self.rows[places], self.eta[places], self.value[places], self.height[places]
        return Placed(*own, self.shape, (self.grouped(), places))

    def grouped(self, edges: tuple[float, ...] = ()) -> Predicted:
        """The patients in groups that start at these heights."""
        group = np.searchsorted(edges, self.height, side="right")
        return Predicted(self.rows, self.eta, self.value, group, len(edges) + 1, self.shape, self.among)


def placed(site: Site, predictions: Predictions) -> Iterator[Placed]:
    """Each line of predictions at one site."""
    outcome = site.setting.outcome
    rows, lines = site.linear_predictors(predictions)
    ends = np.cumsum([len(site.rows(scored.part)) for scored in predictions])
    for line, eta in enumerate(lines):
        pieces = zip(predictions, np.split(outcome.centre + outcome.unit * eta, ends[:-1]), strict=True)
        value = np.concatenate([scored.scores[line].link.predict(piece) for scored, piece in pieces])
        with np.errstate(divide="ignore"):
            height = np.log(value / (1 - value)) if predictions[0].scores[line].link.quantity == "risk" else eta
        yield Placed(rows, eta, value, height, predictions[0].shapes[line] if predictions[0].shapes else None)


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
        steps = (np.searchsorted(RUNGS, line.height, side="right") for line in placed(site, self.predictions))
        return Lines(np.array([np.bincount(step, minlength=len(RUNGS) + 1) for step in steps], dtype=float))


class Measurement(AboutPredictions):
    """For each score: summed losses, concordant pairs within the site, and outcomes in groups of like predictions."""

    edges: tuple[tuple[float, ...], ...] = ()
    """For each line, where its groups start, all as many. With none, all patients are one group."""

    def answer(self, site: Site) -> Lines:
        lines = enumerate(placed(site, self.predictions))
        grouped = (each.grouped(self.edges[line] if self.edges else ()) for line, each in lines)
        return Lines(np.array([site.setting.outcome.metric_sums(site.cohort, each) for each in grouped]))
