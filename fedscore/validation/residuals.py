"""Counts of the residuals of a continuous outcome, from which prediction intervals are made."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.fitting.predictions import placed
from fedscore.fitting.scored import Predictions, demands_of
from fedscore.validation.strata.queries import standard

_SIZES = 2.0 ** np.arange(-16, 8.1, 0.25)
STEPS = np.concatenate([-_SIZES[::-1], _SIZES])
"""In standard units. Each is 19% beyond the last, so a close fit and a heavy tail are both counted finely enough."""


class ResidualCounts(NamedTuple):
    """A line for each score, with an entry for each of its groups. Values are in standard units, and weighted."""

    counts: Floats
    """Patients between each two `STEPS`. The outermost cells also hold any beyond them."""
    absolute: Floats
    """The summed sizes of the residuals."""
    eta: Floats
    """The summed linear predictors."""


class ResidualHistogram(Query[ResidualCounts]):
    """For each score, in groups of like predictions: how many outcomes lie how far from the prediction."""

    name = "residuals"
    Answer = ResidualCounts

    predictions: Predictions
    edges: tuple[tuple[float, ...], ...]
    """For each line, where its groups start."""
    local: tuple[str, ...] = ()
    """The sites that use the score with an intercept of their own."""

    def answer(self, site: Site) -> ResidualCounts:
        shape = len(self.edges), 1 + max(map(len, self.edges))
        sums = ResidualCounts(np.zeros((*shape, len(STEPS) - 1)), np.zeros(shape), np.zeros(shape))
        for line, each in enumerate(placed(site, self.predictions)):
            residual = site.context.outcome.completed(site.cohort, each.grouped()).outcomes - standard(site, each)
            weights = site.weights[each.rows]
            if site.name in self.local and len(residual):
                residual -= np.average(residual, weights=weights)
            residual, group = residual.clip(STEPS[0], STEPS[-1]), each.grouped(self.edges[line]).group
            np.add.at(sums.counts[line], (group, np.searchsorted(STEPS[1:-1], residual)), weights)
            sums.absolute[line] = np.bincount(group, weights * np.abs(residual), shape[1])
            sums.eta[line] = np.bincount(group, weights * each.eta.clip(STEPS[0], STEPS[-1]), shape[1])
        return sums

    def demands(self) -> Demands:
        return demands_of(self.predictions)
