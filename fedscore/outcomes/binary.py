"""A yes/no outcome, by logistic regression."""

import math
from functools import cached_property

import numpy as np

from fedscore.arrays import Floats, Integers, NamedSums
from fedscore.compiled import compiled
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.outcomes.binary_metrics import binary_performance, binary_sums
from fedscore.outcomes.concordance import auc_placements
from fedscore.outcomes.families import BERNOULLI
from fedscore.outcomes.likelihood_terms import Likelihood, LikelihoodTerms
from fedscore.outcomes.outcome import Observed, Outcome, Predicted
from fedscore.outcomes.row_models import GradedRows
from fedscore.scores.links import Logistic
from fedscore.scores.performance import Performance
from fedscore.study.bins import Binning
from fedscore.study.outcome import Declaration
from fedscore.study.search import Baseline

SHIFTS = np.array([-4, -2.2, -1.2, -0.6, -0.25, 0, 0.25, 0.6, 1.2, 2.2, 4])
"""Expected events are summed at each of these shifts of the log odds, so that one round finds the intercept."""

_FEWEST_EVENTS = 0.5
"""No events count as so many, which keeps the intercept finite."""


class Binary(Outcome):
    """The loss is the log loss, and the one nuisance parameter the intercept."""

    link_type = Logistic
    family = BERNOULLI

    def __init__(self, declared: Declaration, binning: Binning) -> None:
        super().__init__(declared, binning)
        others, events = self.class_totals
        if not (events and others):
            who = "every" if events else "no"
            raise InputError(
                f"{who} patient has the event in {declared.column!r}: with one class, nothing can be predicted"
            )
        self.start = np.array([math.log(events / others)])

    def likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        events, weights = cohort.outcome[rows], self.fitting_weights(cohort, rows)

        def at(eta: Floats, nuisance: Floats) -> LikelihoodTerms:
            return BERNOULLI.terms(eta + nuisance[0], events, own_intercept=baseline == "site", weights=weights)

        return at

    def search_likelihood(self, cohort: Cohort, rows: Integers, baseline: Baseline) -> Likelihood:
        """With sampling weights, cases and controls each count for as many as they tell, and an offset makes up for it.

        Weighted to the population, a rare outcome's fit would rest on the few controls at high risk, and a term that
        singles out only cases would seem to gain without limit (Scott and Wild, J R Stat Soc B 2002).
        """
        if not self.is_weighted:
            return self.likelihood(cohort, rows, baseline)
        events, (weights, offset), own = cohort.outcome[rows], self._balanced(cohort, rows), baseline == "site"
        return lambda eta, nuisance: BERNOULLI.terms(
            eta + nuisance[0] + offset, events, own_intercept=own, weights=weights
        )

    def _balanced(self, cohort: Cohort, rows: Integers) -> tuple[Floats, float]:
        """The search's weights, and what they add to the log odds. Without sampling weights they are 1, and add 0."""
        of_others, of_events = self._balancing
        factors = np.where(cohort.outcome[rows] > 0, of_events, of_others)
        return self.weights(cohort, rows) * factors, math.log(of_events / of_others)

    @cached_property
    def _balancing(self) -> Floats:
        """The factors under which each class's weights add up to its effective number of patients."""
        weighting = self.binning.weighting
        squares = np.array(weighting.squares) if weighting else self.class_totals
        return self.class_totals / np.where(squares > 0, squares, self.class_totals)

    @property
    def effective_patients(self) -> float:
        return float(self._balancing @ self.class_totals) if self.is_weighted else self.binning.patients

    def mean_loss(self, loss: float, patients: float) -> float:
        return loss / patients * (self.binning.patients / self.effective_patients)

    def link(self, nuisance: Floats) -> Logistic:
        return Logistic()

    def intercept_sums(self, cohort: Cohort, rows: Integers, eta: Floats) -> NamedSums:
        # Matched in the population, a case-control card's risks come out a tenth too high: its controls are overfitted.
        weights, offset = self._balanced(cohort, rows)
        events = weights @ cohort.outcome[rows]
        return {"patients": weights.sum(), "events": events, "expected": expected_events(eta + offset, weights)}

    def fit_intercept(self, sums: NamedSums) -> tuple[float, Logistic]:
        return matching_shift(sums["patients"], sums["events"], sums["expected"]), Logistic()

    @cached_property
    def rows(self) -> GradedRows:
        return GradedRows(self.binning.outcome.counts)

    def linked(self, levels: Floats) -> tuple[float, Logistic]:
        # Sampling by outcome moves only the intercept (Prentice and Pyke, Biometrika 1979).
        return float(levels[0]) - math.log(self.binning.control_weight or 1), Logistic()

    def observed(self, cohort: Cohort, rows: Integers) -> Observed:
        return Observed(cohort.outcome[rows], self.weights(cohort, rows))

    def placements(self, cohort: Cohort, rows: Integers, eta: Floats) -> tuple[Floats, Floats]:
        return auc_placements(cohort.outcome[rows], eta, self.weights(cohort, rows))

    def metric_sums(self, cohort: Cohort, predicted: Predicted) -> NamedSums:
        events, weights = self.observed(cohort, predicted.rows)
        return binary_sums(events, predicted, self.binning.patients, weights, weights)

    def performance(self, sums: NamedSums) -> Performance:
        return binary_performance(sums, self.is_weighted)


def expected_events(eta: Floats, weights: Floats, shifts: Floats = SHIFTS) -> Floats:
    """The weighted sum of the risks at each shift."""
    return _expected(BERNOULLI.transformed(eta, 1.0), weights, np.exp(shifts))


def matching_shift(patients: float, events: float, expected: Floats, shifts: Floats = SHIFTS) -> float:
    """The shift at which expected events equal those observed. In log odds the relation is nearly a straight line."""
    if patients < 1e-6:
        return 0.0
    least = min(_FEWEST_EVENTS, patients / 2)
    # Only none at all is raised, since events with light sampling weights may add up to less.
    events = least if events < 1e-6 else patients - least if events > patients - 1e-6 else events
    counts = np.append(expected, events).clip(1e-9, patients - 1e-9)
    odds = np.log(counts / (patients - counts))
    misses = odds[:-1] - odds[-1]
    nearest = np.argsort(np.abs(misses))[:4]
    if not misses[0] < 0 < misses[-1] or np.diff(np.sort(misses[nearest])).min() < 1e-3:
        return float(shifts[nearest[0]])
    return float(np.linalg.solve(np.vander(misses[nearest]), shifts[nearest])[-1])


@compiled
def _expected(odds: Floats, weights: Floats, factors: Floats) -> Floats:
    sums = np.empty(len(factors))
    for index in range(len(factors)):
        total, inverse = 0.0, 1 / factors[index]
        for row in range(len(odds)):
            total += weights[row] * odds[row] / (odds[row] + inverse)
        sums[index] = total
    return sums
