"""Sums for validating scores that were developed elsewhere."""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats, NamedSums
from fedscore.errors import RefusalError
from fedscore.federation.site import Site
from fedscore.fitting.predictions import AboutPredictions, placed
from fedscore.outcomes.concordance import concordance_sums
from fedscore.outcomes.means import mean_sums
from fedscore.scores.score import Score
from fedscore.study.bins import SMALL_CELL
from fedscore.validation.queries import HISTOGRAM_EDGES
from fedscore.validation.strata.queries import standard

CONTRAST_UNIT = 50.0
"""Divides differences in squared error, to keep the sums of their squares within what a message can hold."""

MOST_WILD = 0.1
"""A score that puts a larger share of a site's patients beyond the histogram has a wrong intercept or unit."""


class Faults(NamedTuple):
    """Always 0, since a site that finds a fault refuses to answer."""

    faults: Floats


class Applicability(AboutPredictions[Faults]):
    """No sums. A site refuses it if a score cannot be worked out for each of its patients."""

    name = "applicability"
    Answer = Faults

    def answer(self, site: Site) -> Faults:
        for scored in self.predictions:
            for score in scored.scores:
                if fault := _fault(site, score):
                    raise RefusalError(fault)
        return Faults(np.zeros(1))


def _fault(site: Site, score: Score) -> str | None:
    for name in score.variables:
        declared, values = score.predictors[name], site.cohort.columns[name]
        if declared.typical is None and name not in score.scored_when_missing and np.isnan(values).any():
            return f"{name!r} has missing values, and {score.name!r} gives it no `typical` value for them to count as"
        if declared.range and ((values < declared.range[0]) | (values > declared.range[1])).any():
            return f"{name!r} has values outside the `range` that {score.name!r} gives it; is it in another unit?"
    totals, outcome = score.totals(site.cohort.columns, np.arange(len(site.cohort))), site.context.outcome
    if not np.isfinite(totals).all():
        return f"{score.name!r} has no finite value for some patients; give its predictors a `fitted` range"
    # Predictions beyond the histogram's bins cannot be ranked.
    competing = score.competing_totals(site.cohort.columns, np.arange(len(site.cohort)))
    wild = np.abs(outcome.eta_of(score.link, score.linear_predictor(totals, competing))) > HISTOGRAM_EDGES[-1]
    if score.link.from_regression and wild.sum() > max(SMALL_CELL, len(wild) * MOST_WILD):
        return absurd_predictions(score)
    return None


def absurd_predictions(score: Score) -> str:
    """What to say of a score that puts too many patients beyond the histogram."""
    return (
        f"{score.name!r} gives absurd predictions for many patients; check its intercept and units, or if it "
        'gives only points add "link": {"kind": "points"}'
    )


class Differences(NamedTuple):
    """The first score less the second, summed over patients."""

    squared_error: NamedSums
    """For its mean, in standard units divided by `CONTRAST_UNIT`."""
    concordance: NamedSums
    """Of no pairs, if the outcome has no concordance."""


class Contrast(AboutPredictions[Differences]):
    """For two scores: the patients' differences in squared error, and in concordant pairs within the site."""

    name = "contrast"
    Answer = Differences

    def answer(self, site: Site) -> Differences:
        first, second = placed(site, self.predictions)
        value, weight, _ = site.context.outcome.completed(site.cohort, first.grouped())
        squares = (site.context.outcome.errors(value, standard(site, line)) ** 2 for line in (first, second))
        errors = weight * np.subtract(*squares) / CONTRAST_UNIT
        own, other = (site.context.outcome.placements(site.cohort, first.rows, line.eta) for line in (first, second))
        gained, compared = (own[0] - other[0], own[1]) if own and other else (np.zeros(0), np.zeros(0))
        pairs = concordance_sums(gained, compared, site.context.binning.patients)
        sampling = site.weights[first.rows]
        # A site whose follow-up stops short of the horizon has no weights, and does not count.
        counted = slice(None if weight.any() else 0)
        return Differences(mean_sums([(errors / sampling)[counted]], sampling[counted]), pairs)
