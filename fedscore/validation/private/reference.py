"""What a score is expected to predict, from which the groups of a noised table are chosen at no cost."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Self

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.outcomes import Outcome
from fedscore.scores.score import Score
from fedscore.validation.grouping import runs
from fedscore.validation.private.population import population_shares
from fedscore.validation.private.splits import places, standard_predictions

POINTS = 4
"""Stand for the patients of a group: enough to show the skew of an outer one."""
_LEAST_SHARE = 0.65
"""Of an even share of the patients, that a group between round numbers must hold."""
_WIDE_GAP, _SPARE_GROUPS = 0.25, 1.3
"""In standard deviations of the predictions; and how far the planned number of groups may be exceeded for gaps."""
_LEAST_SCALE = 1e-4
"""Keeps a perfect fit's residuals from being divided by zero."""
_ETA_STEPS = np.linspace(-40, 40, 8001)
"""A link is inverted by interpolation between these linear predictors, in standard units."""


def at_heights(outcome: Outcome, score: Score, heights: Sequence[float]) -> list[float]:
    """The linear predictors, in standard units, at which the score's predictions have these heights."""
    along = outcome.scale.heights(outcome.predicted(score.link, _ETA_STEPS), _ETA_STEPS)
    return [*np.interp(heights, along[np.isfinite(along)], _ETA_STEPS[np.isfinite(along)]).tolist()]


@dataclass(frozen=True)
class Reference:
    """Linear predictors like those of the real patients, in standard units and rising order, each of equal weight."""

    eta: Floats
    residual_scale: float
    """For a measured outcome, the root mean square of the residuals."""

    @classmethod
    def of(cls, outcome: Outcome, score: Score, synthetic: Cohort) -> Self:
        """From public synthetic patients."""
        eta = standard_predictions(outcome, score, synthetic)
        residuals = outcome.standardised(synthetic.outcome) - eta
        order = np.argsort(eta)[: np.isfinite(eta).sum()]
        # Oversampled patients are thinned out evenly.
        reached = np.floor(population_shares(outcome.binning, synthetic.outcome[order]).cumsum())
        return cls(
            eta[order][np.diff(reached, prepend=0) > 0].round(9), max(math.sqrt(np.nanmean(residuals**2)), _LEAST_SCALE)
        )

    def shares(self, edges: Sequence[float]) -> Floats:
        """The share of the patients in each group."""
        return np.asarray(np.bincount(places(tuple(edges), self.eta), minlength=len(edges) + 1) / len(self.eta))

    def chosen(self, marks: Sequence[float], groups: float) -> list[int]:
        """The places of those marks that make about so many groups, or fewer, with enough patients in each."""
        return [run[0] - 1 for run in runs(self.shares(marks), _LEAST_SHARE / max(groups, 1))[1:]]

    def edges(self, groups: int, marks: Sequence[float] = ()) -> tuple[float, ...]:
        """The edges of about so many groups: the marks, and between them even divisions that split no tie."""
        edges = list(marks)
        for low, high in pairwise([-math.inf, *marks, math.inf]):
            values, counts = np.unique(self.eta[(self.eta >= low) & (self.eta < high)], return_counts=True)
            parts = round(groups * counts.sum() / len(self.eta))
            if parts > 1 and len(values) > 1:
                below = counts.cumsum()[:-1] / counts.sum()
                nearest = np.unique(np.abs(below[:, None] - np.arange(1, parts) / parts).argmin(axis=0))
                edges += ((values[nearest] + values[nearest + 1]) / 2).tolist()
        return tuple(sorted(edges))

    def with_gaps(self, edges: Sequence[float], groups: int) -> tuple[float, ...]:
        """The edges, with a group of its own in each wide gap between predictions, while there are groups to spare.

        An adjustment for site moves patients into those gaps. Without them it would be lost on a card of few totals.
        """
        places = np.searchsorted(self.eta, edges)
        gaps = self.eta[places] - self.eta[places - 1]
        widest = np.argsort(-gaps, kind="stable")[: max(round(_SPARE_GROUPS * groups) - len(edges) - 1, 0)]
        split = {int(place) for place in widest if gaps[place] > _WIDE_GAP * self.eta.std()}
        sides = ([-gap / 4, gap / 4] if place in split else [0] for place, gap in enumerate(gaps.tolist()))
        return tuple(edge + side for edge, own in zip(edges, sides, strict=True) for side in own)

    def points(self, edges: Sequence[float]) -> Floats:
        """For each group, `POINTS` values with the mean and the variance of its linear predictors."""
        groups = np.split(self.eta, np.searchsorted(self.eta, edges))
        bounds = [*edges[:1], *edges, *edges[-1:]] or [0.0, 0.0]
        return np.array(
            [_points(own if len(own) else np.array(ends)) for own, ends in zip(groups, pairwise(bounds), strict=True)]
        )


def _points(values: Floats) -> Floats:
    means = np.repeat(values, POINTS).reshape(POINTS, -1).mean(axis=1)
    apart = means - means.mean()
    return np.asarray(means.mean() + apart * values.std() / max(apart.std(), 1e-12))
