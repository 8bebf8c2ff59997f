"""Every method that the benchmark runs, by name."""

import importlib
import warnings
from collections.abc import Mapping
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import pandas as pd

from fedscore.errors import FedscoreWarning
from fedscore.estimators.classifier import ScoreClassifier
from fedscore.estimators.regressor import ScoreRegressor
from fedscore.estimators.survival import ScoreSurvival
from fedscore_simulations.benchmark.datasets import Sample
from fedscore_simulations.benchmark.peers import cards, full
from fedscore_simulations.benchmark.peers.operon import operon
from fedscore_simulations.benchmark.trial import Answer, Method

PEER_SETTINGS = {"select": "best", "baseline": "common", "missing": "informative"}
"""What the peers do too: the best fit to the training rows, one intercept, and missingness as a predictor."""

POOLED = " pooled"
"""Ends the name of a method of fedscore's that runs on one table, and not over the sites."""

_SCORES: dict[str, dict[str, Any]] = {
    "card 5": {"form": "card", "max_size": 5},
    "card 10": {"form": "card", "max_size": 10},
    "card 20": {"form": "card", "max_size": 20},
    "card of 5 variables": {"form": "card", "max_size": 16, "max_variables": 5, "max_points": 15},
    "card of 16 variables": {"form": "card", "max_size": 16, "max_variables": 16},
    "formula 25": {"form": "formula", "max_size": 25},
    "formula 50": {"form": "formula", "max_size": 50},
}


def fedscore(train: Sample, test: Sample, *, limits: Mapping[str, Any], pooled: bool) -> Answer:
    """The estimator for the task, with the settings that match the peers'."""
    y: pd.Series | pd.DataFrame = train.y
    if train.time is not None:
        model: Any = ScoreSurvival(competing=[2] if train.task == "competing" else None)
        y = pd.DataFrame({"time": train.time, "event": train.y})
    else:
        model = ScoreClassifier() if train.task == "binary" else ScoreRegressor()
    with warnings.catch_warnings(action="ignore", category=FedscoreWarning):
        model.set_params(**PEER_SETTINGS, **limits).fit(train.x, y, sites=None if pooled else train.sites)
        predicted = model.predict_proba(test.x)[:, 1] if train.task == "binary" else model.predict(test.x)
    score = model.model_
    return Answer(predicted, {"size": score.size, "variables": len(score.variables), "rounds": model.n_rounds_})


OURS: dict[str, Method] = {
    name + ending: partial(fedscore, limits=limits, pooled=bool(ending))
    for name, limits in _SCORES.items()
    for ending in ("", POOLED)
}

FULL_MODELS: dict[str, Method] = {
    "linear": full.regression,
    "splines": partial(full.regression, splines=True),
    "boosting": full.gradient_boosting,
}
"""Those on every predictor that need no further package."""


def peers(fasterrisk_python: Path | None) -> dict[str, Method]:
    """The peers that can run here. Their packages are imported now, before any clock starts."""
    found: dict[str, Method] = {
        **FULL_MODELS,
        "lasso 16": partial(full.lasso, variables=16),
        "lasso 16 refitted": partial(full.lasso, variables=16, refit=True),
        "AutoScore": partial(cards.autoscore, variables=5),
    }
    if find_spec("interpret"):
        importlib.import_module("interpret.glassbox")
        found["EBM"] = full.explainable_boosting
    if find_spec("pyoperon"):
        importlib.import_module("pyoperon.sklearn")
        found |= {"Operon": operon, "Operon taught": partial(operon, taught=True)}
    if fasterrisk_python:
        found |= {f"FasterRisk {n}": partial(cards.fasterrisk, terms=n, python=fasterrisk_python) for n in (5, 10)}
    return found
