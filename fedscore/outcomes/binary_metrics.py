"""How well risks match a yes/no outcome."""

import math

import numpy as np

from fedscore.arrays import Floats
from fedscore.outcomes.concordance import auc_placements, auc_sums, concordance, concordance_sums
from fedscore.outcomes.means import mean
from fedscore.outcomes.outcome import Predicted
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Z95


def binary_sums(events: Floats, predicted: Predicted, patients: int, weights: Floats | None = None) -> Floats:
    """One site's sums: its pairs' concordance, its losses, and who did and did not have the event in each group.

    `weights` make up for censoring; they are 0 for a patient whose outcome is not known.
    """
    risk, weights = predicted.value, np.ones(len(events)) if weights is None else weights
    within = concordance_sums(*auc_placements(events, predicted.eta, weights), patients)
    log_loss = -weights * np.log(np.maximum(np.where(events > 0, risk, 1 - risk), 1e-12))
    brier, variance, lean = weights * (events - risk) ** 2, weights**2 * risk * (1 - risk), 1 - 2 * risk
    losses = [log_loss.sum(), log_loss @ log_loss, brier.sum(), brier @ brier]
    calibration = [risk.sum(), variance.sum(), (weights * (events - risk)) @ lean, variance @ lean**2]
    sides = (weights**power * side for power in (1, 2) for side in (events, 1 - events))
    by_group = [np.bincount(predicted.group, side, predicted.groups) for side in sides]
    return np.concatenate([within, [len(events)], losses, calibration, *by_group])


def binary_performance(sums: Floats) -> Performance:
    """The figures, from the consortium's total of `binary_sums`."""
    patients, log_loss, log_squares, brier, brier_squares, expected, variance, surprise, its_variance = sums[5:14]
    events, others, *squares = sums[14:].reshape(4, -1)
    pooled = {}
    if len(events) > 1:
        pooled["auc"] = concordance(auc_sums(events, others, max(patients, 1), np.concatenate(squares)))
    pooled["log_loss"] = mean(log_loss, log_squares, patients)
    pooled["brier"] = mean(brier, brier_squares, patients)
    pooled["observed_to_expected"] = _ratio(events.sum(), expected, variance)
    # Spiegelhalter (Stat Med 1986).
    pooled["spiegelhalter_z"] = Estimate(value=surprise / math.sqrt(its_variance) if its_variance > 1e-6 else None)
    return Performance(within_site={"auc": concordance(sums[:5])}, pooled=pooled)


def _ratio(observed: float, expected: float, variance: float) -> Estimate:
    if min(observed, expected) < 1e-6:
        return Estimate()
    ratio, spread = observed / expected, math.exp(min(Z95 * math.sqrt(max(variance, 0) / (observed * expected)), 50))
    return Estimate(value=ratio, low=ratio / spread, high=ratio * spread)
