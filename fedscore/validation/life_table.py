"""The query for cumulative incidence over time."""

import numpy as np
from pydantic import Field

from fedscore.federation.site import Site
from fedscore.fitting.baseline_queries import survival_of
from fedscore.fitting.predictions import Lines
from fedscore.validation.strata.queries import Stratified

MOST_STEPS = 12


class LifeTable(Stratified[Lines]):
    """In each stratum, by each equal step of time up to the horizon: patients, weighted events, and plain events."""

    name = "following"
    Answer = Lines

    steps: int = Field(ge=1, le=MOST_STEPS)

    def answer(self, site: Site) -> Lines:
        outcome, sums = survival_of(site.context), np.zeros((self.split.count, 3, self.steps))
        times = np.linspace(0, outcome.timeline.horizons[0], self.steps + 1)[1:]
        for stratum, line in self._filled(site):
            for step, time in enumerate(times.tolist()):
                events, weights, _ = outcome.completed(site.cohort, line.grouped(), time)
                sums[stratum, :2, step] = weights.sum(), weights @ events
                sums[stratum, 2, step] = outcome.observed(site.cohort, line.rows, time).events.sum()
        return Lines(sums)
