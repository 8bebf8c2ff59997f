"""Sums for each stratum of the patients whom one score predicts."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.federation.query import Demands, Query, Total
from fedscore.federation.site import Site
from fedscore.fitting.derivatives import Curvatures, Trials, recalibration_sums
from fedscore.fitting.predictions import OutcomeTotals, Placed, linear_predictors, placed
from fedscore.fitting.scored import Predictions, demands_of
from fedscore.outcomes.prediction_scales import StratumTotals
from fedscore.validation.strata.splits import AnySplit, ByPrediction, BySite


def standard(site: Site, line: Placed) -> Floats:
    """The predictions in the units of `observed`."""
    return site.context.outcome.standardised(line.value)


class Stratified(Query[Total]):
    """A query about the first line of some predictions, a stratum at a time."""

    predictions: Predictions
    split: AnySplit

    def demands(self) -> Demands:
        demands = replace(demands_of(self.predictions), site_level=isinstance(self.split, BySite))
        if isinstance(self.split, ByPrediction) and self.split.card:
            return replace(demands, terms=(*demands.terms, *self.split.card.all_terms))
        return demands

    def _placed(self, site: Site) -> tuple[Placed, Integers]:
        line = next(placed(site, self.predictions))
        return line, self.split.strata(site, line)

    def _filled(self, site: Site) -> Iterator[tuple[int, Placed]]:
        line, strata = self._placed(site)
        return ((int(stratum), line.take(np.flatnonzero(strata == stratum))) for stratum in np.unique(strata))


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
        sampling = site.weights[line.rows]
        summed = None, *others, errors, sampling * self.split.values(site, line), sampling, weight**2 * value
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

    trials: Trials

    def answer(self, site: Site) -> Curvatures:
        outcome, tried = site.context.outcome, {stratum for stratum, _ in self.trials}
        strata, (rows, (eta, *_)) = self._placed(site)[1], linear_predictors(site, self.predictions, as_fitted=True)
        lines = {
            stratum: (outcome.likelihood(site.cohort, rows[own], "site"), eta[own], rows[own])
            for stratum in tried
            if (own := strata == stratum).any()
        }
        return recalibration_sums(site, self.trials, lines, 0)
