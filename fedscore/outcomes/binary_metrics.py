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
    brier, lean = weights * (events - risk) ** 2, weights * (1 - 2 * risk)
    losses = [log_loss.sum(), log_loss @ log_loss, brier.sum(), brier @ brier]
    calibration = [
        risk.sum(),
        risk @ risk,
        risk @ (weights * events),
        (events - risk) @ lean,
        (risk - risk**2) @ lean**2,
    ]
    sides = (weights**power * side for power in (1, 2) for side in (events, 1 - events))
    by_group = [np.bincount(predicted.group, side, predicted.groups) for side in sides]
    return np.concatenate([within, [len(events)], losses, calibration, *by_group])


def binary_performance(sums: Floats, shared_error: float = 0.0) -> Performance:
    """The figures, from the consortium's total of `binary_sums`, and any error in the events that patients share."""
    patients, log_loss, log_squares, brier, brier_squares = sums[5:10]
    expected, risk_squares, products, surprise, variance = sums[10:15]
    events, others, *squares = sums[15:].reshape(4, -1)
    pooled = {}
    if len(events) > 1:
        grouped = auc_sums(events, others, max(patients, 1), np.concatenate(squares))
        # Where every pair lies within one site, the exact ranking stands for the grouped one.
        pooled["auc"] = concordance(sums[:5] if math.isclose(grouped[1], sums[1], rel_tol=1e-7) else grouped)
    pooled["log_loss"] = mean(log_loss, log_squares, patients)
    pooled["brier"] = mean(brier, brier_squares, patients)
    pooled["nagelkerke_r2"] = _explained(events.sum(), others.sum(), log_loss)
    event_squares = squares[0].sum() + shared_error**2
    pooled["observed_to_expected"] = _ratio(events.sum(), expected, (event_squares, products, risk_squares))
    # Spiegelhalter (Stat Med 1986).
    pooled["spiegelhalter_z"] = Estimate(value=surprise / math.sqrt(variance) if variance > 1e-6 else None)
    return Performance(within_site={"auc": concordance(sums[:5])}, pooled=pooled)


def _explained(events: float, others: float, loss: float) -> Estimate:
    """Nagelkerke's R² of the risks as they stand."""
    if min(events, others) < 1e-6:
        return Estimate()
    patients = events + others
    null = -events * math.log(events / patients) - others * math.log(others / patients)
    return Estimate(value=math.expm1(2 * (loss - null) / patients) / math.expm1(-2 * null / patients))


def _ratio(observed: float, expected: float, squares: tuple[float, float, float]) -> Estimate:
    """The interval is the sandwich one, which holds however badly the risks are calibrated."""
    if min(observed, expected) < 1e-6:
        return Estimate()
    ratio = observed / expected
    error = math.sqrt(max(squares[0] - 2 * ratio * squares[1] + ratio**2 * squares[2], 0)) / observed
    return Estimate(value=ratio, low=ratio * math.exp(-Z95 * error), high=ratio * math.exp(Z95 * error))
