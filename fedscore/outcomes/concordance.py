"""Concordance (the AUC or C-index), with its standard error, from sums."""

import math

import numpy as np

from fedscore.arrays import Floats, NamedSums
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Z95


def concordance_sums(agreeing: Floats, pairs: Floats, patients: float, count: Floats | float = 1.0) -> NamedSums:
    """Sums over patients, each of whom is in `pairs` pairs of which `agreeing` are in the right order.

    An entry may stand for `count` like patients. Dividing by the consortium's `patients` keeps the sums small.
    """
    right, all_pairs = agreeing / patients, pairs / patients
    counted_right, counted_pairs = count * right, count * all_pairs
    return {
        "concordant": counted_right.sum(),
        "pairs": counted_pairs.sum(),
        "concordant_squares": counted_right @ right,
        "products": counted_right @ all_pairs,
        "pair_squares": counted_pairs @ all_pairs,
    }


def concordance(sums: NamedSums) -> Estimate:
    """The share of pairs in the right order, with the infinitesimal jackknife's interval on the logit scale.

    For the AUC this is the variance of DeLong et al. (Biometrics 1988).
    """
    if sums["pairs"] < 1e-8:
        return Estimate()
    value, error = share_of_pairs(sums)
    if abs(value - 0.5) < 1e-7 and error < 1e-4:
        # Every pair is tied, and the rest is the rounding of masked sums.
        return Estimate(value=0.5, low=0.5, high=0.5)
    value = min(max(value, 0.0), 1.0)
    if not 1e-9 < value < 1 - 1e-9:
        return Estimate(value=value)
    spread = math.exp(min(Z95 * error / (value * (1 - value)), 50))
    odds = value / (1 - value)
    return Estimate(value=value, low=odds / (odds + spread), high=odds / (odds + 1 / spread))


def share_of_pairs(sums: NamedSums) -> tuple[float, float]:
    """The share, or the difference between two scores' shares, and its standard error."""
    value = sums["concordant"] / sums["pairs"]
    variance = sums["concordant_squares"] - 2 * value * sums["products"] + value**2 * sums["pair_squares"]
    return value, 2 * math.sqrt(max(variance, 0)) / sums["pairs"]


def auc_placements(events: Floats, eta: Floats, weights: Floats | float = 1.0) -> tuple[Floats, Floats]:
    """For each patient, the pairs with someone of the other outcome that `eta` puts in order, and all such pairs."""
    values, rank = np.unique(eta.round(9), return_inverse=True)
    sides = (np.bincount(rank, weights * side, len(values)).astype(float) for side in (events, 1 - events))
    place = np.where(events > 0, rank, rank + len(values))
    agreeing, pairs = _by_value(*sides)
    return weights * agreeing[place], weights * pairs[place]


def auc_sums(events: Floats, others: Floats, patients: float, squares: Floats) -> NamedSums:
    """`concordance_sums` from the summed weights with and without the event at each value of a score, in rising order.

    `squares` are the sums of the squared weights, for `events` and then for `others`.
    """
    placements = _by_value(events, others)
    plain = concordance_sums(*placements, patients, np.concatenate([events, others]))
    return concordance_sums(*placements, patients, squares) | {name: plain[name] for name in ("concordant", "pairs")}


def _by_value(events: Floats, others: Floats) -> tuple[Floats, Floats]:
    below, above = np.cumsum(others) - others / 2, events.sum() - np.cumsum(events) + events / 2
    return np.concatenate([below, above]), np.repeat([others.sum(), events.sum()], len(events))
