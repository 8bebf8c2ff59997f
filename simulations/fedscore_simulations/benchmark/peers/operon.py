"""Operon (Burlacu et al., GECCO 2020). It has no logistic loss, so it is run on two targets by least squares."""

import time
from typing import Any

import numpy as np
from scipy.special import logit
from sklearn.metrics import log_loss

from fedscore.arrays import Floats
from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.peers.full import regression
from fedscore_simulations.benchmark.peers.preparing import LARGE, calibrated, numeric
from fedscore_simulations.benchmark.trial import Answer

_LENGTH = 25
"""Operon takes a weighted variable for one node, so this is about 50 nodes as fedscore counts them."""
_SCALING = 4
"""The nodes of the line that it fits around the finished formula."""


def operon(train: Sample, test: Sample, *, taught: bool = False, seconds: float = 10) -> Answer:
    """Fit the outcome itself or, if `taught`, the log odds of the spline regression."""
    from pyoperon.sklearn import SymbolicRegressor

    seen, unseen = numeric(train, test)
    x, new = ((rows / seen.std()).to_numpy() for rows in (seen, unseen))
    target = train.y.to_numpy()
    if taught:
        target = logit(regression(train, train, splines=True).predictions.clip(1e-4, 1 - 1e-4))
    search = SymbolicRegressor(
        allowed_symbols="add,sub,mul,div,log,sqrt,square,constant,variable",
        objectives=["r2", "length"],
        max_length=_LENGTH,
        initialization_max_length=_LENGTH,
        population_size=300 if len(x) > LARGE else 1000,
        optimizer_iterations=5,
        local_search_probability=0.1,
        generations=10**6,
        max_evaluations=10**9,
        n_threads=1,
        warm_start=True,
    )
    _spend(seconds, search, x, target)
    allowed = (each for each in search.pareto_front_ if each["length"] <= _LENGTH + _SCALING)
    best = min(allowed, key=lambda each: each["mean_squared_error"])
    fitted, predicted = (search.evaluate_model(best["tree"], rows).astype(float) for rows in (x, new))
    predicted = np.where(np.isfinite(predicted), predicted, fitted.mean()).clip(fitted.min(), fitted.max())
    return Answer(
        _risks(fitted, train, predicted) if train.task == "binary" else predicted, {"size": best["complexity"]}
    )


def _spend(seconds: float, search: Any, x: Floats, target: Floats) -> None:
    """Operon's limit is on the wall clock, so on a busy machine it goes on until it has had its CPU seconds."""
    cpu, wall, seed, slowness = time.process_time(), time.perf_counter(), 0, 1.0
    while (left := seconds - (time.process_time() - cpu)) > 0.5 or not seed:
        seed += 1
        search.set_params(max_time=max(1, round(left * slowness)), random_state=seed).fit(x, target)
        slowness = max(1, 0.7 * (time.perf_counter() - wall) / (time.process_time() - cpu))


def _risks(fitted: Floats, train: Sample, predicted: Floats) -> Floats:
    """Platt's scaling of the output or of its logit, whichever fits the training rows better."""
    both, ways = np.r_[fitted, predicted], []
    for scores in (both, *(logit(both.clip(edge, 1 - edge)) for edge in (0.01, 0.03))):
        ways.append(calibrated(scores[: len(fitted)], train.y).predict_proba(np.c_[scores])[:, 1])
    return np.asarray(min(ways, key=lambda risks: log_loss(train.y, risks[: len(fitted)]))[len(fitted) :])
