"""The life table: the query for cumulative incidence over time."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.federation.site import Site
from fedscore.validation.strata.queries import Stratified

MOST_STEPS = 12
"""Enough to draw a curve, and too few to tell the time of any one event."""


class LifeTableCounts(NamedTuple):
    """A line for each stratum, with an entry for each step of time. Weights make up for censoring."""

    weighted_patients: Floats
    weighted_events: Floats
    events: Floats


class LifeTable(Stratified[LifeTableCounts]):
    """In each stratum, at equal steps of time: patients and their events, with and without weights for censoring."""

    name = "following"
    Answer = LifeTableCounts

    steps: int = Field(ge=1, le=MOST_STEPS)

    def answer(self, site: Site) -> LifeTableCounts:
        outcome = site.context.outcome
        sums = LifeTableCounts(*np.zeros((3, self.split.count, self.steps)))
        times = outcome.incidence_times(self.steps)
        for stratum, line in self._filled(site):
            for step, time in enumerate(times):
                (events, weights, _), seen = outcome.incidence(site.cohort, line.grouped(), time)
                sums.weighted_patients[stratum, step] = weights.sum()
                sums.weighted_events[stratum, step] = weights @ events
                sums.events[stratum, step] = seen.events.sum()
        return sums
