"""Concordance over pairs of patients, with its standard error, from sums."""

import math

import numpy as np

from fedscore.arrays import Floats
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Z95


def concordance_sums(agreeing: Floats, pairs: Floats, patients: float, count: Floats | float = 1.0) -> Floats:
    """Sums over patients, each of whom is in `pairs` pairs of which `agreeing` are in the right order.

    An entry may stand for `count` like patients. Dividing by the consortium's `patients` keeps the sums small.
    """
    right, all_pairs = agreeing / patients, pairs / patients
    return np.array([np.sum(count * each) for each in (right, all_pairs, right**2, right * all_pairs, all_pairs**2)])


def concordance(sums: Floats) -> Estimate:
    """The share of pairs in the right order, with the infinitesimal jackknife's interval on the logit scale.

    For the AUC this is the variance of DeLong et al. (Biometrics 1988).
    """
    right, pairs, squares, products, pair_squares = sums
    if pairs < 1e-8:
        return Estimate()
    value = min(max(right / pairs, 0.0), 1.0)
    error = 2 * math.sqrt(max(squares - 2 * value * products + value**2 * pair_squares, 0)) / pairs
    if not 1e-9 < value < 1 - 1e-9:
        return Estimate(value=value)
    spread = math.exp(min(Z95 * error / (value * (1 - value)), 50))
    odds = value / (1 - value)
    return Estimate(value=value, low=odds / (odds + spread), high=odds / (odds + 1 / spread))


def auc_sums(events: Floats, others: Floats, patients: float) -> Floats:
    """`concordance_sums` from the counts with and without the event at each value of a score, in rising order."""
    below, above = np.cumsum(others) - others / 2, events.sum() - np.cumsum(events) + events / 2
    pairs = np.repeat([others.sum(), events.sum()], len(events))
    return concordance_sums(np.concatenate([below, above]), pairs, patients, np.concatenate([events, others]))
