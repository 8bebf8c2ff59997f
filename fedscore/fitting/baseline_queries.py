"""Sums for the baseline hazard and the cumulative incidence of a time to an event."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats, NamedSums, stacked
from fedscore.federation.site import Site
from fedscore.fitting.predictions import AboutPredictions, OutcomeTotals, placed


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
        outcome = self.outcome(site)
        rows = site.rows(*(scored.subset for scored in self.predictions))
        sums = [
            outcome.shape_sums(site.cohort, line.grouped(), self.own_slope) for line in placed(site, self.predictions)
        ]
        short = outcome.stops_short(site.cohort, rows)
        return Shapes(stacked(sums), np.array(len(rows) > 0, float), np.array(short, float))


class BaselineSums(AboutPredictions[OutcomeTotals]):
    """For each score and horizon: the observed events, and those expected under a few baseline hazards."""

    name = "baseline hazard"
    Answer = OutcomeTotals

    def answer(self, site: Site) -> OutcomeTotals:
        outcome = self.outcome(site)
        links = (score.link for score in self.predictions[0].scores)
        lines = zip(placed(site, self.predictions), links, strict=True)
        return OutcomeTotals.of(outcome.matching_sums(site.cohort, line.grouped(), link) for line, link in lines)
