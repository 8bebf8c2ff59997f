"""Cox's partial likelihood at one site, with Efron's handling of ties, in time proportional to the patients."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.compiled import compiled
from fedscore.outcomes.likelihood_terms import LikelihoodTerms

_LOG_HAZARD_LIMIT = 150.0
"""Within it, the squared inverse of a risk set's total does not overflow."""
_LEVEL_PRECISION = 1e-2
"""The partial likelihood ignores a shift of every patient alike; this keeps the working Hessian solvable."""


class RiskSets(NamedTuple):
    """The first three have an entry for each patient, and the last two for each distinct event time."""

    passed: Integers
    """How many event times come no later than the patient's own time."""
    event: Flags
    lingering: Floats
    """Times `fading`, the patient's weight at later event times: 0 but after a competing event."""
    tied: Integers
    fading: Floats


@dataclass(frozen=True, eq=False)
class CoxTerms(LikelihoodTerms):
    """The residuals are martingale residuals, and the working weights each patient's expected events."""

    sets: RiskSets
    ratio: Floats
    factors: Floats

    def derivatives(self, columns: Floats) -> tuple[Floats, Floats]:
        # A shift of a column changes nothing but the rounding.
        columns = columns - (columns @ self.weight / max(self.weight.sum(), 1e-300))[:, None]
        sets = self.sets
        means = _means(columns, self.ratio, sets.passed, sets.event, sets.lingering, sets.fading, self.factors)
        gradient = columns @ self.residual
        columns *= np.sqrt(self.weight)
        return gradient, columns @ columns.T - means @ means.T


def cox_terms(sets: RiskSets, eta: Floats, emphasis: Floats | None = None) -> CoxTerms:
    """The partial likelihood, in which each event time may count `emphasis` times."""
    eta = np.minimum(np.maximum(eta, -_LOG_HAZARD_LIMIT), _LOG_HAZARD_LIMIT)
    ratio, counted = np.exp(eta), np.ones(len(sets.tied)) if emphasis is None else emphasis
    loss, residual, weight, factors = _efron(eta, ratio, *sets, counted)
    return CoxTerms(loss, residual, weight, 1 / (weight.sum() + _LEVEL_PRECISION), sets, ratio, factors)


@compiled
def _sums(
    values: Floats, ratio: Floats, passed: Integers, event: Flags, lingering: Floats, fading: Floats
) -> tuple[Floats, Floats]:
    """Σ value × ratio at each event time, over those at risk and over those who have the event."""
    times = len(fading)
    leaving, staying, failing = np.zeros(times + 1), np.zeros(times + 1), np.zeros(times + 1)
    for row in range(len(ratio)):
        place, product = passed[row], values[row] * ratio[row]
        leaving[place] += product
        staying[place] += product * lingering[row]
        failing[place] += product * event[row]
    at_risk, later, earlier = np.empty(times), 0.0, 0.0
    for time in range(times - 1, -1, -1):
        later += leaving[time + 1]
        at_risk[time] = later
    for time in range(times):
        earlier += staying[time]
        at_risk[time] += fading[time] * earlier
    return at_risk, failing[1:]


@compiled
def _efron(
    eta: Floats,
    ratio: Floats,
    passed: Integers,
    event: Flags,
    lingering: Floats,
    tied: Integers,
    fading: Floats,
    emphasis: Floats,
) -> tuple[float, Floats, Floats, Floats]:
    """The loss, the residuals, the weights, and for each event time the factors that `_means` needs."""
    times, loss = len(tied), 0.0
    at_risk, failing = _sums(np.ones(len(ratio)), ratio, passed, event, lingering, fading)
    hazard, faded, spared, factors = np.zeros(times + 1), np.zeros(times + 1), np.zeros(times + 1), np.zeros((times, 3))
    for time in range(times):
        step = plain = mixed = square = 0.0
        for order in range(tied[time]):
            gone = order / tied[time]
            inverse = 1 / (at_risk[time] - gone * failing[time])
            loss -= emphasis[time] * math.log(inverse)
            step += emphasis[time] * inverse
            spared[time + 1] += emphasis[time] * gone * inverse
            plain, mixed, square = plain + inverse**2, mixed + gone * inverse**2, square + (gone * inverse) ** 2
        hazard[time + 1], faded[time] = hazard[time] + step, fading[time] * step
        factors[time, 0], factors[time, 1] = math.sqrt(emphasis[time] * plain), mixed / plain
        factors[time, 2] = math.sqrt(emphasis[time] * max(square - mixed * (mixed / plain), 0))
    for time in range(times - 1, -1, -1):
        faded[time] += faded[time + 1]
    residual, weight = np.empty(len(eta)), np.empty(len(eta))
    for row in range(len(eta)):
        place = passed[row]
        seen = emphasis[place - 1] if event[row] else 0.0
        weight[row] = ratio[row] * max(hazard[place] - event[row] * spared[place] + lingering[row] * faded[place], 0)
        residual[row] = seen - weight[row]
        loss -= seen * eta[row]
    return loss, residual, weight, factors


@compiled
def _means(
    columns: Floats, ratio: Floats, passed: Integers, event: Flags, lingering: Floats, fading: Floats, factors: Floats
) -> Floats:
    """A matrix whose product with itself is Σ mean × meanᵀ over the events' risk sets. Tied events need two entries."""
    means = np.empty((len(columns), len(fading) + np.count_nonzero(factors[:, 2])))
    for line in range(len(columns)):
        at_risk, failing = _sums(columns[line], ratio, passed, event, lingering, fading)
        place = len(fading)
        for time in range(len(fading)):
            means[line, time] = factors[time, 0] * (at_risk[time] - factors[time, 1] * failing[time])
            if factors[time, 2]:
                means[line, place] = factors[time, 2] * failing[time]
                place += 1
    return means
