"""How the sites' own scores do beside the shared one, when neither has seen the patients whom it predicts.

This is for exact studies. Each fold's own score is fitted afresh for the query, and no bedside score is read.
"""

from typing import NamedTuple

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.federation.site import Site
from fedscore.fitting.baseline_hazard import projecting
from fedscore.fitting.predictions import placed
from fedscore.fitting.scored import Predictions, Scored
from fedscore.recalibration.own_score import own_score
from fedscore.recalibration.spread import spreads
from fedscore.validation.findings import OwnScores, OwnSite
from fedscore.validation.grouping import groups, showable
from fedscore.validation.sites import SiteGroups, slot_label
from fedscore.validation.strata.queries import Stratified, StratumSums, standard
from fedscore.validation.strata.splits import ByPrediction


class OwnTotals(NamedTuple):
    """Sums over patients who are weighted for censoring, in standard units."""

    predicted: Floats
    """By the own scores, in each stratum."""
    squared_errors: Floats
    """Of the shared scores and of the own ones, over all strata."""


class OwnScoreSums(Stratified[OwnTotals]):
    """For scores that are recalibrated on the site's other folds: summed predictions and squared errors."""

    name = "own scores out of fold"
    Answer = OwnTotals

    def answer(self, site: Site) -> OwnTotals:
        line, strata = self._placed(site)
        observed, weight, _ = site.context.outcome.completed(site.cohort, line.grouped())
        own = standard(site, next(placed(site, tuple(_recalibrated(site, each) for each in self.predictions))))
        errors = np.array(
            [weight @ site.context.outcome.errors(observed, each) ** 2 for each in (standard(site, line), own)]
        )
        return OwnTotals(np.bincount(strata, weight * own, self.split.count).astype(float), errors)


def _recalibrated(site: Site, scored: Scored) -> Scored:
    training = site.cohort.take(site.rows(scored.subset.rest))
    return Scored(subset=scored.subset, scores=(own_score(scored.scores[0], training, site.study, site.name),))


def own_scores_out_of_fold(context: StudyContext, site_groups: SiteGroups, folds: Predictions) -> Procedure[OwnScores]:
    """Calibration at each site and the squared error over all. Even the spread is estimated without the fold."""
    outcome, slots = context.outcome, site_groups.slots
    estimating = spreads(context, [(each.subset.rest, each.scores[0]) for each in folds])
    found, folds = yield from both(estimating, projecting(context, folds))
    predictions = tuple(
        Scored(subset=each.subset, scores=(each.scores[0].model_copy(update={"spread": spread}),), shapes=each.shapes)
        for each, spread in zip(folds, found, strict=True)
    )
    split = slots or ByPrediction(edges=())
    summing = ask(StratumSums(predictions=predictions, split=split))
    shared, own = yield from both(summing, ask(OwnScoreSums(predictions=predictions, split=split)))
    sites: tuple[OwnSite, ...] = ()
    if slots and showable(outcome, shared):
        labels = list(map(slot_label, slots.slots))
        by_own = groups(outcome, shared._replace(predicted=own.predicted), labels)
        pairs = zip(groups(outcome, shared, labels), by_own, strict=True)
        sites = tuple(OwnSite(group=group, own=other.predicted) for group, other in pairs)
    errors = outcome.error_unit**2 * own.squared_errors / max(float(shared.weight.sum()), 1)
    return OwnScores(sites=sites, shared_error=errors[0], own_error=errors[1])
