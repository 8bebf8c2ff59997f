"""Sums for the baseline hazard and the cumulative incidence of a time to an event."""

from typing import NamedTuple

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.errors import RefusalError
from fedscore.outcomes.survival import Survival
from fedscore.queries.parts import Predictions, demands_of
from fedscore.queries.predictions import AboutPredictions, Lines, placed
from fedscore.queries.query import Demands, Query
from fedscore.queries.setting import Setting
from fedscore.queries.site import Site
from fedscore.queries.strata import Stratified
from fedscore.scores.links import Hazards
from fedscore.scores.score import Score

MOST_STEPS = 12


def survival_of(setting: Setting) -> Survival:
    """The outcome, which must be a time to an event."""
    if not isinstance(setting.outcome, Survival):
        raise RefusalError("the outcome has no time")
    return setting.outcome


def hazards_of(score: Score) -> Hazards:
    """The score's link, which must give risks by a time."""
    if not isinstance(score.link, Hazards):
        raise RefusalError("the score gives no risk by a time")
    return score.link


class Shapes(NamedTuple):
    """What the shape of the baseline hazard is estimated from."""

    sums: Floats
    """A line for each line of predictions."""
    sites: Floats
    """How many have patients, and how many of those stop short of the first horizon."""


class Shaping(Query[Shapes]):
    """For each score and interval of time: events, and those expected from the site's own earlier hazard."""

    Answer = Shapes

    predictions: Predictions
    own_slope: bool
    """Whether each site first fits a slope, as scores need that were not fitted on these patients."""

    def answer(self, site: Site) -> Shapes:
        outcome, (rows, lines) = survival_of(site.setting), site.linear_predictors(self.predictions)
        sums = [outcome.shape_sums(site.cohort, rows, eta, self.own_slope) for eta in lines]
        return Shapes(np.array(sums), np.array([len(rows) > 0, outcome.stops_short(site.cohort, rows)], float))

    def demands(self) -> Demands:
        return demands_of(self.predictions)


class Matching(AboutPredictions):
    """For each score and horizon: the observed events, and the risks summed at some shifts of the baseline."""

    def answer(self, site: Site) -> Lines:
        outcome, links = survival_of(site.setting), map(hazards_of, self.predictions[0].scores)
        lines = zip(placed(site, self.predictions), links, strict=True)
        return Lines(np.array([outcome.matching_sums(site.cohort, line.grouped(), link) for line, link in lines]))


class Following(Stratified[Lines]):
    """In each stratum, by each equal step of time up to the horizon: patients, weighted events, and plain events."""

    Answer = Lines

    steps: int = Field(ge=1, le=MOST_STEPS)

    def answer(self, site: Site) -> Lines:
        outcome, sums = survival_of(site.setting), np.zeros((self.split.count, 3, self.steps))
        times = np.linspace(0, outcome.timeline.horizons[0], self.steps + 1)[1:]
        for stratum, line in self._filled(site):
            for step, time in enumerate(times.tolist()):
                events, weights, _ = outcome.completed(site.cohort, line.grouped(), time)
                sums[stratum, :2, step] = weights.sum(), weights @ events
                sums[stratum, 2, step] = outcome.observed(site.cohort, line.rows, time).events.sum()
        return Lines(sums)
