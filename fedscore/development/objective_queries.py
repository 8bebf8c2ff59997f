"""The queries for the objectives that a study can add to the front."""

import math
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.site import Site
from fedscore.fitting.predictions import AboutPredictions, linear_predictors
from fedscore.scores.links import Logistic
from fedscore.study.bins import Binning

_MOST_MARKS, _PATIENTS_A_MARK = 400, 5
"""The values at which two distributions are compared for the Wasserstein distance: finely, but fewer than patients."""

_LEAST_SHARE_OF_A_FIFTH = 0.02
"""A rarer fifth of the outcome's range is weighted as if it held this share, so that a few patients do not rule."""


class ClassTotals(NamedTuple):
    """A line for each score. The last three have an entry for each group."""

    loss_of_events: Floats
    loss_of_others: Floats
    patients: Floats
    events: Floats
    expected: Floats


class Classification(AboutPredictions[ClassTotals]):
    """For each score: its loss in each class, and patients, events and summed risks in groups of ten or more."""

    name = "classification"
    Answer = ClassTotals

    edges: tuple[tuple[float, ...], ...]
    """For each line, where its groups start."""

    def answer(self, site: Site) -> ClassTotals:
        rows, lines = linear_predictors(site, self.predictions)
        events = site.cohort.outcome[rows]
        groups = 1 + max(map(len, self.edges))
        sums = []
        for eta, edges in zip(lines, self.edges, strict=True):
            # Weighting the classes equally moves the best intercept to even odds; the published one stays as it is.
            loss = np.logaddexp(0, (1 - 2 * events) * (eta - site.context.outcome.start[0]))
            group = np.searchsorted(edges, eta, side="right")
            by_group = (np.bincount(group, weights, groups) for weights in (None, events, Logistic().predict(eta)))
            sums.append((loss @ events, loss @ (1 - events), *by_group))
        return ClassTotals._make(np.array(field, float) for field in zip(*sums, strict=True))


class DistillationTotals(NamedTuple):
    """A line for each score. Values are in standard units."""

    patients: Floats
    weight: Floats
    weighted_squares: Floats
    pairs: Floats
    """Within sites, divided by the consortium's patients."""
    agreement: Floats
    """Those pairs times Kendall's tau."""
    bias: Floats
    """Predictions less outcomes."""
    excess: Floats
    """At each mark, how far the predictions exceed it, less how far the outcomes do."""


class Distillation(AboutPredictions[DistillationTotals]):
    """For each score: weighted squared errors, Kendall's tau, and how predictions and outcomes are distributed."""

    name = "distillation"
    Answer = DistillationTotals

    def answer(self, site: Site) -> DistillationTotals:
        from scipy.stats import kendalltau

        binning, outcome = site.context.binning, site.context.outcome
        rows, lines = linear_predictors(site, self.predictions)
        weight = _rarity(binning, site.cohort.outcome[rows])
        observed = (site.cohort.outcome[rows] - outcome.centre) / outcome.unit
        count = min(_MOST_MARKS, 2 + binning.patients // _PATIENTS_A_MARK)
        marks = (
            np.linspace(binning.outcome.edges[0], binning.outcome.edges[-1], count) - outcome.centre
        ) / outcome.unit
        reached = _excess(observed, marks)
        sums = []
        for eta in lines:
            tau = kendalltau(eta.round(9), observed).statistic if len(rows) > 1 else math.nan
            pairs = 0 if math.isnan(tau) else len(rows) * (len(rows) - 1) / binning.patients
            errors = [len(rows), weight.sum(), weight @ (observed - eta) ** 2, pairs, pairs and pairs * tau]
            sums.append((*errors, np.sum(eta - observed), _excess(eta, marks) - reached))
        return DistillationTotals._make(np.array(field, float) for field in zip(*sums, strict=True))


def _rarity(binning: Binning, values: Floats) -> Floats:
    """Weights under which each fifth of the outcome's range counts alike, up to ten times the usual."""
    spread = binning.outcome
    fifths = np.linspace(spread.edges[0], spread.edges[-1], 6)
    shares = np.diff(np.interp(fifths, spread.edges, np.cumsum([0, *spread.counts]))) / binning.patients
    weights: Floats = (0.2 / np.maximum(shares, _LEAST_SHARE_OF_A_FIFTH))[
        np.searchsorted(fifths[1:-1], values, side="right")
    ]
    return weights


def _excess(values: Floats, marks: Floats) -> Floats:
    """Σ max(value − mark, 0) at each mark: the area beyond it under the values' survival curve."""
    ordered = np.sort(values)
    below = np.searchsorted(ordered, marks)
    excess: Floats = values.sum() - np.concatenate([[0], ordered.cumsum()])[below] - (len(values) - below) * marks
    return excess
