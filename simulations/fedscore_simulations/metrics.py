"""Metrics of predictions on test patients, from scikit-learn, scipy and lifelines and not from fedscore's own sums."""

import numpy as np
from lifelines.utils import concordance_index
from numpy.typing import ArrayLike
from scipy.stats import kendalltau
from sklearn import metrics

from fedscore.arrays import Floats
from fedscore_simulations.results_file import Measures

HEADLINES = {"auc": "AUC", "c_index": "C-index", "rmse": "RMSE"}
"""The metrics to lead with, and their titles. Every kind of outcome has one of them."""


def held_out_metrics(kind: str, outcome: ArrayLike, time: ArrayLike | None, predicted: Floats) -> Measures:
    """The metrics for a kind of outcome; NaN if one cannot be estimated. `predicted` is a risk, or rises with it."""
    y = np.asarray(outcome, float)
    varied = np.ptp(y) > 0
    if kind == "binary":
        return {
            "auc": metrics.roc_auc_score(y, predicted) if varied else np.nan,
            "log_loss": metrics.log_loss(y, np.clip(predicted, 1e-6, 1 - 1e-6), labels=[0, 1]),
            "accuracy": np.mean((predicted > 0.5) == y),
        }
    if kind == "continuous":
        return {
            "rmse": metrics.root_mean_squared_error(y, predicted),
            "r2": metrics.r2_score(y, predicted) if varied else np.nan,
            "kendall_tau": kendalltau(y, predicted).statistic if varied else np.nan,
        }
    try:
        if time is None:
            return {"c_index": concordance_index(y, predicted)}
        # After a competing event, a patient is known never to have the event (Wolbers et al., Epidemiology 2009).
        return {"c_index": concordance_index(np.where(y > 1, np.max(time) + 1, time), -predicted, y == 1)}
    except ZeroDivisionError:
        return {"c_index": np.nan}
