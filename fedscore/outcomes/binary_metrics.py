"""Metrics of risks against a yes/no outcome: AUC, log loss, Brier score, R² and calibration."""

import math

import numpy as np

from fedscore.arrays import Floats, NamedSums, nested, subsums
from fedscore.outcomes.concordance import auc_placements, auc_sums, concordance, concordance_sums
from fedscore.outcomes.means import Means, mean_sums
from fedscore.outcomes.outcome import Predicted
from fedscore.scores.performance import Estimate, Performance
from fedscore.scores.score import Z95


def binary_sums(events: Floats, predicted: Predicted, patients: int, weights: Floats, sampling: Floats) -> NamedSums:
    """One site's sums: its pairs' concordance, its losses, and who did and did not have the event in each group.

    `weights` are the `sampling` weights, raised to make up for censoring, and 0 where the outcome is not known.
    """
    risk, expected = predicted.value, sampling * predicted.value
    within = concordance_sums(*auc_placements(events, predicted.eta, weights), patients)
    log_loss = -weights * np.log(np.maximum(np.where(events > 0, risk, 1 - risk), 1e-12))
    brier, lean = weights * (events - risk) ** 2, weights * (1 - 2 * risk)
    with_event, without = weights * events, weights * (1 - events)
    losses = mean_sums([log_loss / sampling, brier / sampling], sampling)
    return (
        nested("auc", within)
        | nested("losses", losses)
        | {
            "patients": len(events),
            "log_loss": log_loss.sum(),
            "brier": brier.sum(),
            "brier_squares": brier @ brier,
            "brier_of_events": brier @ with_event,
            "brier_of_others": brier @ without,
            "expected": expected.sum(),
            "risk_squares": expected @ expected,
            "risk_of_events": expected @ with_event,
            "spiegelhalter": (events - risk) @ lean,
            "spiegelhalter_variance": (risk - risk**2) @ lean**2,
            "spiegelhalter_squares": (events - risk) ** 2 @ lean**2,
            "events": np.bincount(predicted.group, with_event, predicted.groups),
            "others": np.bincount(predicted.group, without, predicted.groups),
            "event_weight_squares": np.bincount(predicted.group, weights * with_event, predicted.groups),
            "other_weight_squares": np.bincount(predicted.group, weights * without, predicted.groups),
        }
    )


def binary_performance(sums: NamedSums, weighted: bool, shared_error: float = 0.0) -> Performance:
    """The figures, from the consortium's total of `binary_sums`, and any error in the events that patients share."""
    patients, events, others = sums["patients"], sums["events"], sums["others"]
    within = subsums("auc", sums)
    pooled = {}
    if len(events) > 1:
        squares = np.concatenate([sums["event_weight_squares"], sums["other_weight_squares"]])
        grouped = auc_sums(events, others, max(patients, 1), squares)
        # Where every pair lies within one site, the exact ranking stands for the grouped one.
        pooled["auc"] = concordance(
            within if math.isclose(grouped["pairs"], within["pairs"], rel_tol=1e-7) else grouped
        )
    pooled["log_loss"], pooled["brier"] = map(Means(subsums("losses", sums)).estimate, range(2))
    pooled["scaled_brier"] = _scaled_brier(sums)
    pooled["nagelkerke_r2"] = _explained(events.sum(), others.sum(), sums["log_loss"])
    pooled["observed_to_expected"] = _observed_to_expected(sums, shared_error)
    # Spiegelhalter (Stat Med 1986). His variance does not hold where a sampling weight rests on the outcome.
    variance = sums["spiegelhalter_squares" if weighted else "spiegelhalter_variance"]
    pooled["spiegelhalter_z"] = Estimate(value=sums["spiegelhalter"] / math.sqrt(variance) if variance > 1e-6 else None)
    return Performance(within_site={"auc": concordance(within)}, pooled=pooled)


def _scaled_brier(sums: NamedSums) -> Estimate:
    """The share of the Brier score that is saved against giving everyone the observed risk.

    It is the index of prediction accuracy (Kattan and Gerds, Diagn Progn Res 2018). The interval is the sandwich one
    for the logarithm of the two scores' ratio.
    """
    events, others, brier = sums["events"].sum(), sums["others"].sum(), sums["brier"]
    if min(events, others, brier) < 1e-6:
        return Estimate()
    risk = events / (events + others)
    null, errors = risk * others, np.array([1 - risk, risk]) ** 2
    products = errors @ [sums["brier_of_events"], sums["brier_of_others"]]
    null_squares = errors**2 @ [sums["event_weight_squares"].sum(), sums["other_weight_squares"].sum()]
    variance = sums["brier_squares"] / brier**2 - 2 * products / (brier * null) + null_squares / null**2
    ratio, spread = brier / null, math.exp(Z95 * math.sqrt(max(variance, 0)))
    return Estimate(value=1 - ratio, low=1 - ratio * spread, high=1 - ratio / spread)


def _explained(events: float, others: float, loss: float) -> Estimate:
    """Nagelkerke's R² of the risks as they stand."""
    if min(events, others) < 1e-6:
        return Estimate()
    patients = events + others
    null = -events * math.log(events / patients) - others * math.log(others / patients)
    return Estimate(value=math.expm1(2 * (loss - null) / patients) / math.expm1(-2 * null / patients))


def _observed_to_expected(sums: NamedSums, shared_error: float) -> Estimate:
    """The interval is the sandwich one, which holds however badly the risks are calibrated."""
    observed, expected = sums["events"].sum(), sums["expected"]
    if min(observed, expected) < 1e-6:
        return Estimate()
    ratio = observed / expected
    event_squares = sums["event_weight_squares"].sum() + shared_error**2
    variance = event_squares - 2 * ratio * sums["risk_of_events"] + ratio**2 * sums["risk_squares"]
    error = math.sqrt(max(variance, 0)) / observed
    return Estimate(value=ratio, low=ratio * math.exp(-Z95 * error), high=ratio * math.exp(Z95 * error))
