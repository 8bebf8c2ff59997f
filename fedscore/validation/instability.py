"""Instability: how far one patient's prediction would move if the score were developed again on other patients.

Riley and Collins measure it by developing the score on many bootstrap samples, which across hospitals would take
hundreds of searches. Here it is worked out from one number: the correlation between two such scores.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.federation.site import Site
from fedscore.fitting.predictions import AboutPredictions, linear_predictors
from fedscore.outcomes import Outcome
from fedscore.scores.score import Z95, Score
from fedscore.validation.distribution import on_everyone
from fedscore.validation.findings import Instability, Redeveloped
from fedscore.validation.grouping import fine_edges
from fedscore.validation.queries import HISTOGRAM_EDGES, PredictionHistogram
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import ByPrediction

_COHORT_OVER_FOLD = 3.5
"""How much further a score from other patients departs from the published one than a fold's does, in variance.

It would be 8 if only weights were fitted, and is 2 for a choice that a fold makes as freely as another cohort would.
"""

_CENTILES = (0.05, 0.25, 0.5, 0.75, 0.95)
"""Of the predictions, at which a patient's range is given."""

_QUANTILES = ndtri((np.arange(64) + 0.5) / 64)
"""Stand for a normal distribution."""

_LEAST_SIDE = 0.05
"""A threshold is of interest if this share of the patients lies on each side."""


class Moments(NamedTuple):
    """Sums of linear predictors in standard units, with an entry for each score."""

    weight: Floats
    values: Floats
    squares: Floats
    products: Floats
    """With the first score's."""


class PredictionMoments(AboutPredictions[Moments]):
    """For each score: its summed predictions, their squares, and their products with the first score's. No outcome."""

    name = "prediction moments"
    Answer = Moments

    def answer(self, site: Site) -> Moments:
        rows, eta = linear_predictors(site, self.predictions)
        weights = site.weights[rows]
        return Moments(np.ones_like(eta) @ weights, eta @ weights, eta**2 @ weights, (eta * eta[0]) @ weights)


def instability_from_folds(context: StudyContext, score: Score, by_fold: list[Score]) -> Procedure[Instability | None]:
    """One round: the published score against the folds' scores of its size, on all patients."""
    if not (score.terms and by_fold):
        return None
    sums, counts = yield from both(
        ask(PredictionMoments(predictions=on_everyone(score, *by_fold))),
        ask(PredictionHistogram(predictions=on_everyone(score))),
    )
    means = sums.values / sums.weight
    variances = (sums.squares / sums.weight - means**2).clip(1e-6)
    correlations = (sums.products / sums.weight - means * means[0]) / np.sqrt(variances * variances[0])
    with_folds = float(np.clip(correlations[1:].mean(), 0, 1))
    middles = np.concatenate(
        [HISTOGRAM_EDGES[:1], (HISTOGRAM_EDGES[1:] + HISTOGRAM_EDGES[:-1]) / 2, HISTOGRAM_EDGES[-1:]]
    )
    patients = yield from _in_population(context, score, counts.patients[0].round())
    return instability(context.outcome, score, middles, patients, with_folds**_COHORT_OVER_FOLD)


def _in_population(context: StudyContext, score: Score, counts: Floats) -> Procedure[Floats]:
    """A histogram of predictions with sampling weights. A weight may tell an outcome, so they are summed in groups."""
    if not context.outcome.is_weighted:
        return counts
    edges = fine_edges(context.outcome, counts)
    totals = yield from ask(StratumSums(predictions=on_everyone(score), split=ByPrediction(edges=edges)))
    group = np.searchsorted(edges, np.append(-1e300, HISTOGRAM_EDGES), side="right")
    return np.asarray(counts * (totals.population / totals.patients.clip(1))[group])


def instability(outcome: Outcome, score: Score, heights: Floats, patients: Floats, correlation: float) -> Instability:
    """From the patients at each of some rising heights, and the correlation of two scores from different cohorts.

    The other score is normal about its regression on this one. Each also has the error of its own calibration line.
    """
    scale, heights, shares = outcome.scale, heights[patients > 0], patients[patients > 0] / patients.sum()
    mean = shares @ heights
    expected = mean + correlation * (heights - mean)
    variance, line = float(shares @ (heights - mean) ** 2), score.uncertainty
    of_line = (line.at_centre / outcome.unit) ** 2 + line.of_slope**2 * variance if line else 0.0
    spread = max(math.sqrt(variance * (1 - correlation**2) + 2 * of_line), 1e-9)
    predicted = scale.predictions(heights)
    changes = np.abs(scale.predictions(expected[:, None] + spread * _QUANTILES) - predicted[:, None]).mean(axis=1)
    lows, highs = (scale.predictions(expected + side * Z95 * spread) for side in (-1, 1))
    crossing = [
        (float(threshold), _rounded(shares @ ndtr(np.where(above, edge - expected, expected - edge) / spread)))
        for threshold, edge in zip(scale.thresholds, scale.threshold_heights, strict=True)
        if _LEAST_SIDE <= shares @ (above := heights >= edge) <= 1 - _LEAST_SIDE
    ]
    return Instability(
        correlation=_rounded(correlation),
        mean_change=_rounded(shares @ changes),
        patients=tuple(
            Redeveloped(predicted=predicted[place], low=lows[place], high=highs[place])
            for place in np.unique(np.searchsorted(shares.cumsum(), _CENTILES))
        ),
        crossing=tuple(crossing),
    )


def _rounded(value: float | Floats) -> float:
    return float(f"{float(value):.3g}")
