"""Develop a clinical risk score across hospitals without sharing a patient's row.

Estimators, for a user who holds all the rows
    ScoreClassifier      a score for a yes/no outcome
    ScoreRegressor       a score for a continuous outcome
    ScoreOrdinal         a score for an outcome in ordered grades
    ScoreSurvival        a score for the time to an event

Studies across sites
    load_study           read and check a study file
    develop              develop a score in a simulated federation
    validate             validate a score externally
    CalibrationMonitor   detect drift in a score's calibration
    TrackedScore         a score that follows drift, as a river classifier

Scores
    Score                a card, a formula or a regression: predict, explain, export and save it
    load                 read a score from its file or from a result folder
    recalibrate          fit a hospital's own score from a shared one
    Band                 a risk band, with its action
    convert              turn a decision tree into a card
    on_scale             put risks on a scale such as 0 to 5

Errors
    FedscoreError        an error that a user can put right
    FedscoreWarning      a note on a fit or a prediction
"""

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
    "TrackedScore": "fedscore.monitoring.tracked_score",
    "convert": "fedscore.scores.conversion",
    "develop": "fedscore_simulations.development",
    "load": "fedscore.scores.files",
    "load_study": "fedscore.study.study",
    "on_scale": "fedscore.scores.predicting.scale",
    "recalibrate": "fedscore.recalibration.recalibrate",
    "validate": "fedscore.validation.external.validate",
}

__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fedscore' has no attribute {name!r}")
    return getattr(importlib.import_module(_HOMES[name]), name)


def __dir__() -> list[str]:
    return __all__
