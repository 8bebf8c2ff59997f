"""Develop a clinical risk score across hospitals without sharing a patient's row."""

import importlib
from typing import Any

# Each name is imported on first use, so that the command starts at once.
_HOMES = {
    "Band": "fedscore.scores.risk_bands",
    "CalibrationMonitor": "fedscore.monitoring.drift_detector",
    "FedscoreError": "fedscore.errors",
    "FedscoreWarning": "fedscore.errors",
    "Score": "fedscore.scores.score",
    "ScoreClassifier": "fedscore.estimators.classifier",
    "ScoreOrdinal": "fedscore.estimators.ordinal",
    "ScoreRegressor": "fedscore.estimators.regressor",
    "ScoreSurvival": "fedscore.estimators.survival",
    "convert": "fedscore.scores.conversion",
    "develop": "fedscore_simulations.development",
    "load": "fedscore.scores.files",
    "load_study": "fedscore.study.study",
    "on_scale": "fedscore.scores.predicting.scale",
    "validate": "fedscore.validation.external.validate",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedscore' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
