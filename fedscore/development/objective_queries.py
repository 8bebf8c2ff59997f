"""The queries for the objectives that a study can add to the front."""

import math
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.site import Site
from fedscore.fitting.predictions import AboutPredictions, linear_predictors
from fedscore.outcomes.concordant_pairs import stage_placements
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
        events, weights = site.cohort.outcome[rows], site.weights[rows]
        groups = 1 + max(map(len, self.edges))
        sums = []
        for eta, edges in zip(lines, self.edges, strict=True):
            # Weighting the classes equally moves the best intercept to even odds; the published one stays as it is.
            loss = weights * np.logaddexp(0, (1 - 2 * events) * (eta - site.context.outcome.start[0]))
            group = np.searchsorted(edges, eta, side="right")
            by_group = (np.bincount(group, weights * each, groups) for each in (1, events, Logistic().predict(eta)))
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
        binning, outcome = site.context.binning, site.context.outcome
        rows, lines = linear_predictors(site, self.predictions)
        sampling = site.weights[rows]
        weight = sampling * _rarity(binning, site.cohort.outcome[rows])
        observed = outcome.standardised(site.cohort.outcome[rows])
        count = min(_MOST_MARKS, 2 + binning.patients // _PATIENTS_A_MARK)
        low, high = outcome.standardised(np.take(binning.outcome.edges, [0, -1]))
        marks = np.linspace(low, high, count)
        reached = _excess(observed, sampling, marks)
        sums = []
        for eta in lines:
            tau = _kendall_tau(eta.round(9), observed, sampling)
            pairs = 0 if math.isnan(tau) else (sampling.sum() ** 2 - sampling @ sampling) / binning.patients
            errors = [sampling.sum(), weight.sum(), weight @ (observed - eta) ** 2, pairs, pairs and pairs * tau]
            sums.append((*errors, sampling @ (eta - observed), _excess(eta, sampling, marks) - reached))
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


def _kendall_tau(first: Floats, second: Floats, weights: Floats) -> float:
    """Tau-b, in which a pair counts for the product of its weights. It is NaN if either is constant."""
    ranks = [np.unique(each, return_inverse=True)[1] for each in (first, second)]
    if not all(each.any() for each in ranks):
        return math.nan
    agreeing, pairs = (each.sum() for each in stage_placements(-ranks[1], weights, weights, first))
    untied = weights.sum() ** 2 - np.sum(np.bincount(ranks[0], weights) ** 2)
    return float((2 * agreeing - pairs) / math.sqrt(max(pairs * untied, 1e-300)))


def _excess(values: Floats, weights: Floats, marks: Floats) -> Floats:
    """Σ weight × max(value − mark, 0) at each mark: the area beyond it under the values' survival curve."""
    order = np.argsort(values)
    below = np.searchsorted(values[order], marks)
    total, weight = (each.sum() - np.append(0, each[order].cumsum())[below] for each in (weights * values, weights))
    return np.asarray(total - weight * marks)
