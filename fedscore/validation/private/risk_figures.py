"""The figures of predicted risks against a yes/no outcome, from patients and events in groups."""

import numpy as np
from scipy.special import logit, xlogy

from fedscore.arrays import Floats
from fedscore.validation.private.bootstrap import Figures, ratio
from fedscore.validation.private.calibration_line import LOGISTIC, fit_line
from fedscore.validation.private.pairs import grouped_concordance, ordered_pairs

_LEAST_RISK = 1e-12


def grouped_auc(patients: Floats, events: Floats, points: Floats) -> Floats:
    """The area under the ROC curve."""
    return grouped_concordance(ordered_pairs(np.stack([patients - events, events], axis=2)), points)


def risk_figures(patients: Floats, events: Floats, points: Floats, risks: Floats, sd: float) -> Figures:
    """Discrimination, losses and calibration. A group's events are spread over its points as a logistic fit says."""
    risks = risks.clip(_LEAST_RISK, 1 - _LEAST_RISK)
    odds = logit(risks)
    line = fit_line(LOGISTIC, events[..., None], patients[..., None], odds, sd)
    level = fit_line(LOGISTIC, events[..., None], patients[..., None], odds, 0, free_slope=False)
    each, fitted = patients[..., None] / points.shape[2], line.fitted[:, :, 0]
    had = events[..., None] / points.shape[2] + each * (fitted - fitted.mean(axis=2, keepdims=True))
    everyone, observed = patients.sum(axis=1), events.sum(axis=1)

    def mean(values: Floats) -> Floats:
        return ratio(values.sum(axis=(1, 2)), everyone)

    log_loss, risk = mean(-had * np.log(risks) - (each - had) * np.log1p(-risks)), ratio(observed, everyone)
    null_loss = -xlogy(risk, risk) - xlogy(1 - risk, 1 - risk)
    auc, lean = grouped_auc(patients, events, points), mean((had - each * risks) * (1 - 2 * risks))
    brier = mean(had * (1 - 2 * risks) + each * risks**2)
    return {
        "auc": auc,
        "log_loss": log_loss,
        "brier": brier,
        "scaled_brier": 1 - ratio(brier, risk * (1 - risk)),
        "nagelkerke_r2": ratio(-np.expm1(2 * (log_loss - null_loss).clip(max=50)), -np.expm1(-2 * null_loss)),
        "observed_to_expected": ratio(observed, (each * risks).sum(axis=(1, 2))),
        # Spiegelhalter (Stat Med 1986), over a standard error that includes the noise.
        "spiegelhalter_z": ratio(lean, np.asarray(lean.std())),
        "calibration_intercept": level.intercepts[:, 0],
        "calibration_slope": line.slope,
        "intercept_with_slope": line.intercepts[:, 0],
        "dxy": 2 * auc - 1,
    }


def led_by(c_index: Floats, slope: Floats, figures: Figures) -> Figures:
    """The figures where grades or times say more than yes or no. Such a score has no one intercept."""
    kept = {name: each for name, each in figures.items() if "intercept" not in name}
    return {"c_index": c_index, **kept, "calibration_slope": slope}
