"""Sums for each stratum of the patients whom one score predicts."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.federation.query import Demands, Query, Total
from fedscore.federation.site import Site
from fedscore.fitting.derivatives import Curvatures
from fedscore.fitting.predictions import OutcomeTotals, Placed, placed
from fedscore.fitting.scored import Predictions, demands_of
from fedscore.outcomes import Outcome
from fedscore.validation.strata.splits import AnySplit, ByPrediction, BySite


def has_events(outcome: Outcome) -> bool:
    """Whether scores give the risk of an event, rather than a measurement."""
    return outcome.link(outcome.start).quantity == "risk"


def standard(site: Site, line: Placed) -> Floats:
    """The predictions in the units of `observed`."""
    return (line.value - site.context.outcome.centre) / site.context.outcome.unit


class Stratified(Query[Total]):
    """A query about the first line of some predictions, a stratum at a time."""

    predictions: Predictions
    split: AnySplit

    def demands(self) -> Demands:
        demands = replace(demands_of(self.predictions), site_level=isinstance(self.split, BySite))
        if isinstance(self.split, ByPrediction) and self.split.card:
            return replace(demands, terms=(*demands.terms, *(each.term for each in self.split.card.terms)))
        return demands

    def _placed(self, site: Site) -> tuple[Placed, Integers]:
        line = next(placed(site, self.predictions))
        return line, self.split.strata(site, line)

    def _filled(self, site: Site) -> Iterator[tuple[int, Placed]]:
        line, strata = self._placed(site)
        return ((int(stratum), line.take(np.flatnonzero(strata == stratum))) for stratum in np.unique(strata))


class StratumTotals(NamedTuple):
    """An entry for each stratum. Values are in standard units, and weights make up for censoring."""

    patients: Floats
    predicted: Floats
    events: Floats
    """Unweighted, and only for an outcome that has events."""
    weight: Floats
    weight_squares: Floats
    observed: Floats
    squares: Floats
    """Of the weighted outcomes."""
    shared_error: Floats
    """The standard error of `observed` that comes of projecting short follow-up."""
    values: Floats
    """Of the predictor that the strata are split by."""


class StratumSums(Stratified[StratumTotals]):
    """In each stratum: the patients, their events, and their summed outcomes and predictions."""

    name = "tallying"
    Answer = StratumTotals

    outcomes: bool = True
    """Without them it counts patients alone, to find out which strata are large enough."""

    def answer(self, site: Site) -> StratumTotals:
        line, strata = self._placed(site)
        outcome = site.context.outcome
        value, weight, errors = outcome.completed(site.cohort, line.grouped())
        seen = outcome.observed(site.cohort, line.rows)
        events = seen.events if seen else np.zeros(len(value))
        others = weight * standard(site, line), events, weight, weight**2, weight * value, (weight * value) ** 2
        summed = None, *others, errors, self.split.values(site, line)
        patients, *sums = (np.bincount(strata, each, self.split.count).astype(float) for each in summed)
        return StratumTotals(patients, *(each * self.outcomes for each in sums))


class StratumMeasurement(Stratified[OutcomeTotals]):
    """In each stratum: summed losses, and concordant pairs within the site."""

    name = "stratum measurement"
    Answer = OutcomeTotals

    def answer(self, site: Site) -> OutcomeTotals:
        outcome, nobody = site.context.outcome, Placed(np.zeros(0, int), np.zeros(0), np.zeros(0), np.zeros(0))
        lines = [outcome.metric_sums(site.cohort, nobody.grouped())] * self.split.count
        for stratum, line in self._filled(site):
            lines[stratum] = outcome.metric_sums(site.cohort, line.grouped())
        return OutcomeTotals.of(lines)


class StratumRecalibration(Stratified[Curvatures]):
    """In each stratum: the loss, and its gradient and Hessian in an intercept and one slope for the whole score."""

    name = "stratum recalibration"
    Answer = Curvatures

    trials: tuple[tuple[int, tuple[float, ...]], ...]
    """A stratum, with the nuisance parameters and the slope at which it is tried."""

    def answer(self, site: Site) -> Curvatures:
        count, size = len(self.trials), len(self.trials[0][1])
        sums = Curvatures(np.zeros(1), np.zeros(count), np.zeros((count, size)), np.zeros((count, size, size)))
        filled = dict(self._filled(site))
        for place, (stratum, tried) in enumerate(self.trials):
            if line := filled.get(stratum):
                at = site.context.outcome.likelihood(site.cohort, line.rows, "site")
                likelihood = at(tried[-1] * line.eta, np.array(tried[:-1]))
                sums.loss[place] = likelihood.loss
                sums.gradient[place], sums.hessian[place] = likelihood.derivatives(line.eta[None])
        return sums
