"""Cox's partial likelihood at one site, with Efron's handling of ties, in time proportional to the patients."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.compiled import compiled
from fedscore.outcomes.interval_sums import between, covering
from fedscore.outcomes.likelihood_terms import LikelihoodTerms

_LOG_HAZARD_LIMIT = 150.0
"""Within it, the squared inverse of a risk set's total does not overflow."""
_INTERCEPT_PRECISION = 1e-2
"""The partial likelihood ignores a shift of every patient alike; this keeps the working Hessian solvable."""


class RiskSets(NamedTuple):
    """`tied` and `uncensored` have an entry for each distinct event time, and the others for each patient."""

    passed: Integers
    """How many event times come no later than the patient's own time."""
    event: Flags
    competing_weight: Floats
    """For a patient with a competing event, one over the chance of being uncensored at that time; otherwise 0."""
    tied: Integers
    """How many events fall at each time."""
    uncensored: Floats
    """The chance of being uncensored. Times `competing_weight`, it is Fine and Gray's weight in a later risk set."""
    weights: Floats | None = None
    """Sampling weights."""
    entered: Integers | None = None
    """With delayed entry, how many event times come before the patient is at risk."""

    def sums(self, values: Floats, hazard_ratio: Floats) -> tuple[Floats, Floats]:
        """Σ value × hazard ratio at each event time, over those at risk and over those who have the event."""
        return _sums(
            values, hazard_ratio, self.passed, self.event, self.competing_weight, self.uncensored, self.entered
        )


@dataclass(frozen=True, eq=False)
class CoxTerms(LikelihoodTerms):
    """The residuals are martingale residuals, and the working weights each patient's expected events."""

    sets: RiskSets
    hazard_ratio: Floats
    """Times the sampling weight."""
    factors: Floats
    seen: Floats
    """What each patient's event counts for."""
    time_weights: Floats
    """The mean of that over the events at each time."""

    def scores(self, columns: Floats) -> Floats:
        """The score residuals (Lin and Wei, JASA 1989), with ties as in R's `coxph`."""
        sets, times = self.sets, len(self.sets.tied)
        time = np.repeat(np.arange(times), sets.tied)
        tied_share = (np.arange(len(time)) - (sets.tied.cumsum() - sets.tied)[time]) / sets.tied[time]

        def over_risk_sets(values: Floats) -> Floats:
            sums = sets.sums(values, self.hazard_ratio)
            return np.asarray(sums[0][time] - tied_share * sums[1][time])

        def by_time(values: Floats) -> Floats:
            return np.append(0, np.bincount(time, values, times))

        totals, scores = over_risk_sets(np.ones(len(self.seen))), columns * self.residual
        for line, values in zip(scores, columns, strict=True):
            means = over_risk_sets(np.ascontiguousarray(values)) / totals
            steps = means * self.time_weights[time] / totals
            later = np.append(by_time(steps * sets.uncensored[time])[:0:-1].cumsum()[::-1], 0)
            passed = _while_at_risk(by_time(steps)[1:], sets.passed, sets.entered)
            passed -= sets.event * by_time(steps * tied_share)[sets.passed]
            line += self.hazard_ratio * (passed + sets.competing_weight * later[sets.passed])
            line -= self.seen * by_time(means / sets.tied[time])[sets.passed]
        return scores

    def derivatives(self, columns: Floats) -> tuple[Floats, Floats]:
        # A shift of a column changes nothing but the rounding.
        columns = columns - (columns @ self.weight / max(self.weight.sum(), 1e-300))[:, None]
        sets = self.sets
        at_risk = sets.passed, sets.event, sets.competing_weight, sets.uncensored, sets.entered
        means = _means(columns, self.hazard_ratio, *at_risk, self.factors)
        gradient = columns @ self.residual
        columns *= np.sqrt(self.weight)
        return gradient, columns @ columns.T - means @ means.T


def cox_terms(sets: RiskSets, eta: Floats, time_weights: Floats | None = None) -> CoxTerms:
    """The partial likelihood, in which each event time may have a weight."""
    eta = np.minimum(np.maximum(eta, -_LOG_HAZARD_LIMIT), _LOG_HAZARD_LIMIT)
    hazard_ratio = np.exp(eta)
    counted: Floats = np.ones(len(sets.tied)) if time_weights is None else time_weights
    seen = 1.0 * sets.event if time_weights is None else np.append(0, time_weights)[sets.passed] * sets.event
    if sets.weights is not None:
        # As in R's `coxph`, each of some tied events counts for their mean weight in the risk set's term.
        hazard_ratio, seen = hazard_ratio * sets.weights, seen * sets.weights
        counted = np.bincount(sets.passed, seen, len(counted) + 1)[1:] / sets.tied
    loss, residual, weight, factors = _efron(eta, hazard_ratio, *sets[:5], sets.entered, counted, seen)
    variance = 1 / (weight.sum() + _INTERCEPT_PRECISION)
    return CoxTerms(loss, residual, weight, variance, sets, hazard_ratio, factors, seen, counted)


@compiled
def _sums(
    values: Floats,
    hazard_ratio: Floats,
    passed: Integers,
    event: Flags,
    competing_weight: Floats,
    uncensored: Floats,
    entered: Integers | None,
) -> tuple[Floats, Floats]:
    times = len(uncensored)
    leaving, competing, failing = np.zeros(times + 1), np.zeros(times + 1), np.zeros(times + 1)
    for row in range(len(hazard_ratio)):
        place, product = passed[row], values[row] * hazard_ratio[row]
        leaving[place] += product
        competing[place] += product * competing_weight[row]
        failing[place] += product * event[row]
    at_risk: Floats = np.empty(times)
    later = earlier = 0.0
    if entered is None:
        for time in range(times - 1, -1, -1):
            later += leaving[time + 1]
            at_risk[time] = later
    else:
        at_risk = covering(values * hazard_ratio, entered, passed, times)
    for time in range(times):
        earlier += competing[time]
        at_risk[time] += uncensored[time] * earlier
    return at_risk, failing[1:]


@compiled
def _while_at_risk(steps: Floats, passed: Integers, entered: Integers | None) -> Floats:
    """For each patient, the sum of the steps at the event times up to their own, and since their entry."""
    if entered is not None:
        return between(steps, entered, passed)
    totals, found = np.zeros(len(steps) + 1), np.empty(len(passed))
    for time in range(len(steps)):
        totals[time + 1] = totals[time] + steps[time]
    for row in range(len(passed)):
        found[row] = totals[passed[row]]
    return found


@compiled
def _efron(
    eta: Floats,
    hazard_ratio: Floats,
    passed: Integers,
    event: Flags,
    competing_weight: Floats,
    tied: Integers,
    uncensored: Floats,
    entered: Integers | None,
    time_weights: Floats,
    seen: Floats,
) -> tuple[float, Floats, Floats, Floats]:
    """The loss, the residuals, the weights, and for each event time the factors that `_means` needs."""
    times, loss = len(tied), 0.0
    at_risk, failing = _sums(np.ones(len(eta)), hazard_ratio, passed, event, competing_weight, uncensored, entered)
    steps, later_hazard, tie_correction, factors = (
        np.zeros(times),
        np.zeros(times + 1),
        np.zeros(times + 1),
        np.zeros((times, 3)),
    )
    for time in range(times):
        step = plain = mixed = square = 0.0
        for order in range(tied[time]):
            tied_share = order / tied[time]
            inverse = 1 / (at_risk[time] - tied_share * failing[time])
            loss -= time_weights[time] * math.log(inverse)
            step += time_weights[time] * inverse
            tie_correction[time + 1] += time_weights[time] * tied_share * inverse
            plain, mixed, square = (
                plain + inverse**2,
                mixed + tied_share * inverse**2,
                square + (tied_share * inverse) ** 2,
            )
        steps[time], later_hazard[time] = step, uncensored[time] * step
        factors[time, 0], factors[time, 1] = math.sqrt(time_weights[time] * plain), mixed / plain
        factors[time, 2] = math.sqrt(time_weights[time] * max(square - mixed * (mixed / plain), 0))
    for time in range(times - 1, -1, -1):
        later_hazard[time] += later_hazard[time + 1]
    hazard, residual, weight = _while_at_risk(steps, passed, entered), np.empty(len(eta)), np.empty(len(eta))
    for row in range(len(eta)):
        place = passed[row]
        weight[row] = hazard_ratio[row] * max(
            hazard[row] - event[row] * tie_correction[place] + competing_weight[row] * later_hazard[place], 0
        )
        residual[row] = seen[row] - weight[row]
        loss -= seen[row] * eta[row]
    return loss, residual, weight, factors


@compiled
def _means(
    columns: Floats,
    hazard_ratio: Floats,
    passed: Integers,
    event: Flags,
    competing_weight: Floats,
    uncensored: Floats,
    entered: Integers | None,
    factors: Floats,
) -> Floats:
    """A matrix whose product with itself is Σ mean × meanᵀ over the events' risk sets. Tied events need two entries."""
    means = np.empty((len(columns), len(uncensored) + np.count_nonzero(factors[:, 2])))
    for line in range(len(columns)):
        at_risk, failing = _sums(columns[line], hazard_ratio, passed, event, competing_weight, uncensored, entered)
        place = len(uncensored)
        for time in range(len(uncensored)):
            means[line, time] = factors[time, 0] * (at_risk[time] - factors[time, 1] * failing[time])
            if factors[time, 2]:
                means[line, place] = factors[time, 2] * failing[time]
                place += 1
    return means
