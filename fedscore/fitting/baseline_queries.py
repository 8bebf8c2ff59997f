"""Sums for the baseline hazard and the cumulative incidence of a time to an event."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats, NamedSums, stacked
from fedscore.errors import RefusalError
from fedscore.federation.context import StudyContext
from fedscore.federation.site import Site
from fedscore.fitting.predictions import AboutPredictions, OutcomeTotals, linear_predictors, placed
from fedscore.outcomes.survival import Survival
from fedscore.scores.links import Hazards
from fedscore.scores.score import Score


def survival_of(context: StudyContext) -> Survival:
    """The outcome, which must be a time to an event."""
    if not isinstance(context.outcome, Survival):
        raise RefusalError("the outcome has no time")
    return context.outcome


def hazards_of(score: Score) -> Hazards:
    """The score's link, which must give risks by a time."""
    if not isinstance(score.link, Hazards):
        raise RefusalError("the score gives no risk by a time")
    return score.link


class Shapes(NamedTuple):
    """What the shape of the baseline hazard is estimated from."""

    sums: NamedSums
    """A line for each line of predictions."""
    sites: Floats
    """How many have patients."""
    short_sites: Floats
    """How many of those stop short of the first horizon."""


class HazardShapeSums(AboutPredictions[Shapes]):
    """For each score and interval of time: events, and those expected from the site's own earlier hazard."""

    name = "hazard shape"
    Answer = Shapes

    own_slope: bool
    """Whether each site first fits a slope, as scores need that were not fitted on these patients."""

    def answer(self, site: Site) -> Shapes:
        outcome, (rows, lines) = survival_of(site.context), linear_predictors(site, self.predictions)
        sums = [outcome.shape_sums(site.cohort, rows, eta, self.own_slope) for eta in lines]
        short = outcome.stops_short(site.cohort, rows)
        return Shapes(stacked(sums), np.array(len(rows) > 0, float), np.array(short, float))


class BaselineSums(AboutPredictions[OutcomeTotals]):
    """For each score and horizon: the observed events, and the risks summed at some shifts of the baseline."""

    name = "baseline hazard"
    Answer = OutcomeTotals

    def answer(self, site: Site) -> OutcomeTotals:
        outcome, links = survival_of(site.context), map(hazards_of, self.predictions[0].scores)
        lines = zip(placed(site, self.predictions), links, strict=True)
        return OutcomeTotals.of(outcome.matching_sums(site.cohort, line.grouped(), link) for line, link in lines)
