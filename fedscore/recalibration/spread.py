"""The spread between sites of intercepts and of weights, by empirical Bayes from the sum of the sites' evidence."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.query import Demands, Query
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.scored import Scored, demands_of
from fedscore.outcomes.cause_parts import seen_for
from fedscore.recalibration.baseline import intercept_evidence
from fedscore.recalibration.departures import Departures
from fedscore.recalibration.local_fit import leading
from fedscore.recalibration.patients import Patients
from fedscore.scores.ownership import Spread
from fedscore.scores.score import Score
from fedscore.terms.grammar import significant

_INTERCEPT_SPREADS = np.geomspace(0.04, 2.5, 13)
_WEIGHT_SPREADS = np.geomspace(0.05, 1.6, 11)
"""The spreads that are tried, in standard units. Each is 1.4 times the one before: finer than a few sites can tell."""

_INTERCEPT_PRIOR = _INTERCEPT_SPREADS / (1 + (_INTERCEPT_SPREADS / 0.5) ** 2)
"""A half-Cauchy prior with a scale of 0.5, which keeps a few sites' spread from 0 (Gelman, Bayesian Analysis 2006)."""

_WEIGHTS_EVIDENCE = np.log(10)
"""The Bayes factor at which the sites' weights count as different: strong evidence, on Jeffreys' scale."""

_MOST_EVIDENCE = 1000.0
"""For each patient. It bounds a site's sums, and is far beyond any real log likelihood."""


class Evidence(NamedTuple):
    """Log marginal likelihoods, a line a score and a column for each spread that is tried."""

    intercept: Floats
    weights: Floats


class SpreadEvidence(Query[Evidence]):
    """For each score: how likely the site's outcomes are under each spread of intercepts, and of weights."""

    name = "spread between sites"
    Answer = Evidence

    scored: tuple[Scored, ...]

    def answer(self, site: Site) -> Evidence:
        pairs = [(each.subset, score) for each in self.scored for score in each.scores]
        sums = Evidence(np.zeros((len(pairs), len(_INTERCEPT_SPREADS))), np.zeros((len(pairs), len(_WEIGHT_SPREADS))))
        for line, (subset, score) in enumerate(pairs):
            patients = Patients(*seen_for(score, site.cohort.take(site.rows(subset)), site.study))
            if lead := leading(patients.fits(patients.shared)):
                unit, most = site.context.outcome.unit / lead.unit, _MOST_EVIDENCE * len(patients.cohort)
                sums.intercept[line] = intercept_evidence(lead, unit * _INTERCEPT_SPREADS).clip(-most, most)
                sums.weights[line] = Departures(patients, lead).evidence(unit * _WEIGHT_SPREADS).clip(-most, most)
        return sums

    def demands(self) -> Demands:
        return demands_of(self.scored)


def spreads(context: StudyContext, scores: Sequence[tuple[Subset, Score]]) -> Procedure[list[Spread | None]]:
    """The spread between sites about each score, among the patients of its subset. It takes one round.

    On a common baseline there is none, so that a score stays the same however its patients are split over sites.
    """
    if context.study.search.baseline == "common":
        return [None] * len(scores)
    sums = yield from ask(SpreadEvidence(scored=tuple(Scored(subset=own, scores=(score,)) for own, score in scores)))
    return [_spread(*lines, context.outcome.unit) for lines in zip(*sums, strict=True)]


def _spread(of_intercepts: Floats, of_weights: Floats, unit: float) -> Spread:
    """The posterior means."""
    intercept = softmax(of_intercepts + np.log(_INTERCEPT_PRIOR)) @ _INTERCEPT_SPREADS
    differ = logsumexp(of_weights, b=1 / len(of_weights)) >= _WEIGHTS_EVIDENCE
    weights = softmax(of_weights) @ _WEIGHT_SPREADS if differ else 0
    return Spread(intercept=significant(float(unit * intercept), 2), weights=significant(float(unit * weights), 2))
