"""Metrics of predictions on test patients, from scikit-learn, scipy and lifelines and not from fedscore's own sums."""

import numpy as np
from lifelines.utils import concordance_index
from numpy.typing import ArrayLike
from scipy.optimize import minimize_scalar
from scipy.stats import kendalltau
from sklearn import metrics
from sklearn.linear_model import LinearRegression, LogisticRegression

from fedscore.arrays import Flags, Floats, Integers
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


def calibration_slope(
    kind: str, outcome: ArrayLike, time: ArrayLike | None, eta: Floats, sites: ArrayLike | None = None
) -> float:
    """The weight of a linear predictor in a logistic, linear or Cox regression; within `sites`, if they are given."""
    y = np.asarray(outcome, float)
    if not np.ptp(eta) or not np.ptp(y):
        return np.nan
    places = np.unique(np.zeros(len(y)) if sites is None else sites, return_inverse=True)[1]
    if time is not None:
        return _cox_slope(np.asarray(time, float), y == 1, eta, places)
    model = LogisticRegression(C=1e8, solver="newton-cholesky") if kind == "binary" else LinearRegression()
    return float(np.ravel(model.fit(np.c_[eta, np.eye(places.max() + 1)[places, 1:]], y).coef_)[0])


def _cox_slope(time: Floats, event: Flags, eta: Floats, places: Integers) -> float:
    """By Breslow's likelihood. lifelines takes some seconds over a large test set."""
    latest_first = np.argsort(-time)
    strata = [latest_first[places[latest_first] == place] for place in range(places.max() + 1)]
    last_at_risk = [np.searchsorted(-time[rows], -time[rows], side="right") - 1 for rows in strata]

    def loss(slope: float) -> float:
        return sum(
            float((np.logaddexp.accumulate(slope * eta[rows])[last] - slope * eta[rows])[event[rows]].sum())
            for rows, last in zip(strata, last_at_risk, strict=True)
        )

    return float(minimize_scalar(loss, bounds=(-10, 10), method="bounded", options={"xatol": 1e-4}).x)
