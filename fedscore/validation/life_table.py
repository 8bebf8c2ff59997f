"""The query for cumulative incidence over time."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.federation.site import Site
from fedscore.fitting.baseline_queries import survival_of
from fedscore.validation.strata.queries import Stratified

MOST_STEPS = 12


class LifeTableCounts(NamedTuple):
    """A line for each stratum, with an entry for each step of time. Weights make up for censoring."""

    weighted_patients: Floats
    weighted_events: Floats
    events: Floats


class LifeTable(Stratified[LifeTableCounts]):
    """In each stratum, by each equal step of time up to the horizon: patients, weighted events, and plain events."""

    name = "following"
    Answer = LifeTableCounts

    steps: int = Field(ge=1, le=MOST_STEPS)

    def answer(self, site: Site) -> LifeTableCounts:
        outcome = survival_of(site.context)
        sums = LifeTableCounts(*np.zeros((3, self.split.count, self.steps)))
        times = np.linspace(0, outcome.timeline.horizons[0], self.steps + 1)[1:]
        for stratum, line in self._filled(site):
            for step, time in enumerate(times.tolist()):
                events, weights, _ = outcome.completed(site.cohort, line.grouped(), time)
                sums.weighted_patients[stratum, step] = weights.sum()
                sums.weighted_events[stratum, step] = weights @ events
                sums.events[stratum, step] = outcome.observed(site.cohort, line.rows, time).events.sum()
        return sums
