"""The objectives that a study can add to the front, measured on the patients that the scores were fitted on."""

import math
from collections.abc import Sequence

import numpy as np

from fedscore.development.objective_queries import Classification, ClassTotals, Distillation, DistillationTotals
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask
from fedscore.federation.subsets import Subset
from fedscore.fitting.fitted import Fitted
from fedscore.fitting.forms import FORMS
from fedscore.fitting.scored import Predictions, Scored
from fedscore.study.search import OBJECTIVES
from fedscore.validation.grouping import group_edges
from fedscore.validation.queries import PredictionHistogram

_THRESHOLD_GROUPS = 40
"""Patients are counted in this many groups of like risk. F1 and specificity try a threshold between each two."""


def objectives(context: StudyContext, subset: Subset, pool: Sequence[Fitted]) -> Procedure[list[dict[str, float]]]:
    """The study's objectives for each score. Those that need the patients cost a round or two."""
    search = context.study.search
    predictions = (Scored(subset=subset, scores=tuple(fitted.score for fitted in pool)),)
    measured: list[dict[str, float]] = [{} for _ in pool]
    for measuring in {_MEASURING[kind] for name in search.objectives if (kind := OBJECTIVES[name])}:
        measured = yield from measuring(context, predictions)
    for figures, fitted in zip(measured, pool, strict=True):
        sample = context.outcome.effective_patients
        figures["aic"], figures["bic"] = (criterion(context, fitted, each) for each in (2, math.log(sample)))
        figures["cost"] = sum(search.costs.get(name, 0) for name in fitted.score.variables)
    return [{name: round(float(figures[name]), 9) for name in search.objectives} for figures in measured]


def _measure_classes(context: StudyContext, predictions: Predictions) -> Procedure[list[dict[str, float]]]:
    counts = yield from ask(PredictionHistogram(predictions=predictions))
    edges = tuple(group_edges(line.round(), _THRESHOLD_GROUPS) for line in counts.patients)
    classes = yield from ask(Classification(predictions=predictions, edges=edges))
    sensitivity = context.study.search.sensitivity
    return [_classification(ClassTotals._make(line), sensitivity) for line in zip(*classes, strict=True)]


def _measure_errors(context: StudyContext, predictions: Predictions) -> Procedure[list[dict[str, float]]]:
    errors = yield from ask(Distillation(predictions=predictions))
    return [_distillation(DistillationTotals._make(line), context.outcome.unit) for line in zip(*errors, strict=True)]


_MEASURING = {"binary": _measure_classes, "continuous": _measure_errors}
"""By the kind of outcome that `OBJECTIVES` says an objective is for."""


def criterion(context: StudyContext, fitted: Fitted, penalty: float = 2) -> float:
    """AIC, or BIC with its `penalty`: minus twice the (partial) log likelihood, plus a penalty for each parameter."""
    outcome, patients, score = context.outcome, context.binning.patients, fitted.score
    dispersion = outcome.dispersion(fitted.loss, patients)
    parameters = FORMS[score.form].parameter_count(score)
    deviance = 2 * fitted.loss / dispersion + patients / outcome.design_effect * math.log(dispersion * outcome.unit**2)
    return float(deviance + penalty * (parameters + len(outcome.start)))


def _classification(sums: ClassTotals, sensitivity: float) -> dict[str, float]:
    patients, events, expected = sums.patients, sums.events, sums.expected
    cases, others = max(events.sum(), 1e-9), max(patients.sum() - events.sum(), 1e-9)
    found, flagged = (np.concatenate([[0], each[::-1].cumsum()]) for each in (events, patients))
    tenth = (10 * (patients.cumsum() - patients / 2) // patients.sum()).astype(int)
    return {
        "weighted_cross_entropy": float(sums.loss_of_events / cases + sums.loss_of_others / others) / 2,
        "f1": np.max(2 * found / (flagged + cases)),
        "specificity": 1 - (flagged - found)[np.argmax(found >= sensitivity * cases - 1e-6)] / others,
        "calibration_error": np.abs(np.bincount(tenth, events - expected)).sum() / patients.sum(),
    }


def _distillation(sums: DistillationTotals, unit: float) -> dict[str, float]:
    areas = np.diff(np.append(sums.bias, sums.excess), append=0)
    return {
        "weighted_squared_error": unit**2 * float(sums.weighted_squares / sums.weight),
        "kendall_tau": float(sums.agreement) / max(float(sums.pairs), 1e-9),
        "wasserstein": unit * float(np.abs(areas).sum() / sums.patients),
    }
