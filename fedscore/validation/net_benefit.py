"""Net benefit at the thresholds that a study names (Vickers and Elkin, Med Decis Making 2006), with intervals."""

import numpy as np

from fedscore.arrays import Flags, Floats, NamedSums
from fedscore.errors import RefusalError
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both, together
from fedscore.federation.site import Site
from fedscore.fitting.baseline_hazard import projecting
from fedscore.fitting.predictions import AboutPredictions, OutcomeTotals, Placed, placed
from fedscore.fitting.scored import Predictions
from fedscore.outcomes.means import Means, mean_sums
from fedscore.outcomes.prediction_scales import threshold_edges
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Z95
from fedscore.study.bins import SMALL_CELL
from fedscore.validation.findings import NetBenefit
from fedscore.validation.strata.queries import StratumSums
from fedscore.validation.strata.splits import ByPrediction


class NetBenefitSums(AboutPredictions[OutcomeTotals]):
    """At thresholds that the study names: the summed net benefit of treating everyone, and of each score."""

    name = "net benefit"
    Answer = OutcomeTotals

    thresholds: tuple[float, ...]

    def answer(self, site: Site) -> OutcomeTotals:
        if not set(self.thresholds) <= set(site.study.outcome.thresholds):
            raise RefusalError("net benefit is given only at the study's `thresholds`")
        lines = list(placed(site, self.predictions))
        sampling, everyone = site.weights[lines[0].rows], np.ones(len(lines[0].rows), bool)
        # A site whose follow-up stops short of the horizon may have no weights, and then does not count.
        known = all(site.context.outcome.completed(site.cohort, line.grouped()).weights.any() for line in lines)
        sums = []
        for threshold, edge in zip(self.thresholds, threshold_edges(np.array(self.thresholds)), strict=True):
            policies = [(lines[0], everyone), *((line, line.height >= edge) for line in lines)]
            gains, errors = zip(*(_gains(site, line, who & known, threshold) for line, who in policies), strict=True)
            counted = slice(None if known else 0)
            sums.append(
                mean_sums([each[counted] for each in gains], sampling[counted]) | {"shared_error": np.array(errors)}
            )
        return OutcomeTotals.of(sums)


def _gains(site: Site, line: Placed, treated: Flags, threshold: float) -> tuple[Floats, float]:
    """Each patient's outcome less the threshold, if they are treated; and the error in their sum that sites share.

    Censoring is estimated among the treated, so that their mean outcome is their own Kaplan–Meier risk (Vickers et
    al., BMC Med Inform Decis Mak 2008). A censored patient counts at that risk, which keeps the interval narrow.
    """
    gains, outcome = np.zeros(len(treated)), site.context.outcome
    if not treated.any():
        return gains, 0.0
    own = line.take(np.flatnonzero(treated))
    events, weights, errors = outcome.completed(site.cohort, own.grouped())
    if weights.any():
        risk = np.average(events, weights=weights)
    else:
        everyone = outcome.completed(site.cohort, line.grouped())
        risk = np.average(everyone.outcomes, weights=everyone.weights)
        events, weights, errors = (each[treated] for each in everyone)
    gains[treated] = weights / site.weights[own.rows] * (events - risk) + risk - threshold
    return gains, float(errors.sum())


def net_benefits(context: StudyContext, predictions: Predictions) -> Procedure[tuple[NetBenefit, ...]]:
    """Of the first line of predictions, beside a second if there is one. Patients are first counted by risk alone."""
    thresholds = sorted(context.study.outcome.thresholds)
    if not thresholds:
        return ()
    split, lines = ByPrediction(edges=tuple(threshold_edges(np.array(thresholds)))), len(predictions[0].scores)
    alone = (
        tuple(each.model_copy(update={"scores": (each.scores[line],)}) for each in predictions) for line in range(lines)
    )
    counting = together(ask(StratumSums(predictions=own, split=split, outcomes=False)) for own in alone)
    counted, projected = yield from both(counting, projecting(context, predictions))
    sides = np.array([(each.patients.cumsum()[:-1], each.patients[::-1].cumsum()[-2::-1]) for each in counted]).round()
    too_few = np.asarray(((sides > 0) & (sides < SMALL_CELL)).any(axis=(0, 1)))
    found = {each: NetBenefit(threshold=each) for each in thresholds}
    if asked := tuple(each for each, few in zip(thresholds, too_few, strict=True) if not few):
        totals = yield from ask(NetBenefitSums(predictions=projected, thresholds=asked))
        found |= {each: _net_benefit(each, sums) for each, sums in zip(asked, totals.lines(), strict=True)}
    return tuple(found.values())


def _net_benefit(threshold: float, sums: NamedSums) -> NetBenefit:
    means = Means(sums)

    def of(contrast: Floats) -> Estimate:
        own = means.around(float(contrast @ means.values), contrast)
        if own.value is None or own.high is None:
            return own
        shared = float(contrast @ sums["shared_error"] / sums["totals"][0])
        return Estimate.around(own.value, ((own.high - own.value) / Z95) ** 2 + shared**2)

    everyone, score, *rivals = np.eye(len(means.values)) / (1 - threshold)
    return NetBenefit(
        threshold=threshold,
        score=of(score),
        treat_all=of(everyone),
        over_treat_all=of(score - everyone),
        rival=of(rivals[0]) if rivals else None,
        over_rival=of(score - rivals[0]) if rivals else None,
    )
