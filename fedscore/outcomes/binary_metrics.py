"""How well risks match a yes/no outcome."""

import math

import numpy as np

from fedscore.arrays import Floats
from fedscore.outcomes.concordance import auc_sums, concordance
from fedscore.outcomes.means import mean
from fedscore.outcomes.outcome import Predicted
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Z95


def binary_sums(events: Floats, predicted: Predicted, patients: int) -> Floats:
    """One site's sums: its pairs' concordance, its losses, and its patients and events in each group."""
    risk = predicted.value
    values, rank = np.unique(predicted.eta.round(9), return_inverse=True)
    with_event = np.bincount(rank, events, len(values)).astype(float)
    within = auc_sums(with_event, np.bincount(rank, minlength=len(values)) - with_event, patients)
    log_loss = -np.log(np.maximum(np.where(events > 0, risk, 1 - risk), 1e-12))
    brier = (events - risk) ** 2
    losses = [risk.sum(), risk @ (1 - risk), log_loss.sum(), log_loss @ log_loss, brier.sum(), brier @ brier]
    by_group = [np.bincount(predicted.group, weights, predicted.groups) for weights in (None, events)]
    return np.concatenate([within, losses, *by_group])


def binary_performance(sums: Floats) -> Performance:
    """The figures, from the consortium's total of `binary_sums`."""
    expected, variance, log_loss, log_squares, brier, brier_squares = sums[5:11]
    counts, events = sums[11:].reshape(2, -1).round()
    patients, observed = counts.sum(), events.sum()
    pooled = {"auc": concordance(auc_sums(events, counts - events, max(patients, 1)))} if len(counts) > 1 else {}
    pooled["log_loss"] = mean(log_loss, log_squares, patients)
    pooled["brier"] = mean(brier, brier_squares, patients)
    pooled["observed_to_expected"] = Estimate()
    if observed and expected > 1e-6:
        ratio, spread = (
            observed / expected,
            math.exp(min(Z95 * math.sqrt(max(variance, 0) / (observed * expected)), 50)),
        )
        pooled["observed_to_expected"] = Estimate(value=ratio, low=ratio / spread, high=ratio * spread)
    return Performance(within_site={"auc": concordance(sums[:5])}, pooled=pooled)
