"""Measuring discrimination and calibration, and the loss that predictions would have once recalibrated."""

import math
from dataclasses import dataclass

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.fitting.baseline_hazard import projecting
from fedscore.fitting.newton import Solution
from fedscore.fitting.predictions import OutcomeTotals
from fedscore.fitting.scored import Predictions
from fedscore.fitting.slopes import fit_calibration_intercept, fit_slopes
from fedscore.scores.performance import Estimate, Performance
from fedscore.validation.grouping import fine_edges
from fedscore.validation.queries import PerformanceSums, PredictionHistogram

SLOPE_ROUNDS = 4
"""Enough for Newton's method to find a calibration slope that is near 1."""

_LEAST_INFORMATION = 1e-4
"""With less than this, a standard error of over 100, a parameter is not estimable."""


@dataclass(frozen=True)
class Assessment:
    """One line of predictions, measured."""

    performance: Performance
    multiplier: float
    """The calibration slope on the study's baseline, as far as it was followed; 0 where predictions do not vary."""
    plain_loss: float
    """The total loss of the predictions as they stand."""
    loss: float
    """The total loss once recalibrated."""
    patients: float


def assess(context: StudyContext, predictions: Predictions) -> Procedure[list[Assessment]]:
    """The figures that a front needs, for each line. Patients are not ranked across sites."""
    totals, solutions = yield from both(_summed(context, predictions), fit_slopes(context, predictions, SLOPE_ROUNDS))
    return [
        Assessment(
            context.outcome.performance(sums),
            (slope_of(context, solution).value or 0) if solution.converged else solution.parameters[-1],
            solution.first_loss,
            solution.loss,
            solution.patients,
        )
        for sums, solution in zip(totals.lines(), solutions, strict=True)
    ]


def measure(context: StudyContext, predictions: Predictions, rounds: int = SLOPE_ROUNDS) -> Procedure[Performance]:
    """Every figure for one line of predictions.

    Patients are first counted by prediction alone, so that outcomes are then summed only over groups of ten or more.
    """

    def ranked() -> Procedure[Performance]:
        counts, projected = yield from both(
            ask(PredictionHistogram(predictions=predictions)), projecting(context, predictions)
        )
        edges = fine_edges(context.outcome, counts.patients[0])
        totals = yield from ask(PerformanceSums(predictions=projected, edges=(edges,)))
        return context.outcome.performance(totals.lines()[0])

    slopes = both(
        *(fit_slopes(context, predictions, rounds, baseline, population=True) for baseline in ("site", "common"))
    )
    intercept = _calibration_intercept(context, predictions, rounds)
    (performance, level), ((within,), (pooled,)) = yield from both(both(ranked(), intercept), slopes)
    line = {"calibration_slope": slope_of(context, pooled)}
    if level is not None:
        line = {"calibration_intercept": level, **line, "intercept_with_slope": _intercept_with_slope(context, pooled)}
    return Performance(
        within_site=performance.within_site | {"calibration_slope": slope_of(context, within)},
        pooled=performance.pooled | line,
    )


def _summed(context: StudyContext, predictions: Predictions) -> Procedure[OutcomeTotals]:
    projected = yield from projecting(context, predictions)
    return (yield from ask(PerformanceSums(predictions=projected)))


def slope_of(context: StudyContext, solution: Solution) -> Estimate:
    """The last parameter of a recalibration."""
    hessian = solution.hessian
    information = hessian[-1, -1] - hessian[-1, :-1] @ np.linalg.pinv(hessian[:-1, :-1]) @ hessian[:-1, -1]
    if not solution.converged or not math.isfinite(information) or information < _LEAST_INFORMATION:
        return Estimate()
    covariance = solution.covariance(context.outcome.dispersion(solution.loss, solution.patients))
    return Estimate.around(solution.parameters[-1], covariance[-1, -1])


def _calibration_intercept(context: StudyContext, predictions: Predictions, rounds: int) -> Procedure[Estimate | None]:
    """Calibration-in-the-large: what to add to the linear predictor. None unless there is one intercept."""
    outcome = context.outcome
    if len(outcome.start) != 1:
        return None
    solution = yield from fit_calibration_intercept(context, predictions, rounds)
    if not solution.converged or solution.hessian[0, 0] < _LEAST_INFORMATION:
        return Estimate()
    variance = solution.covariance(outcome.dispersion(solution.loss, solution.patients - 1))[0, 0]
    return Estimate.around(outcome.unit * solution.parameters[0], outcome.unit**2 * variance)


def _intercept_with_slope(context: StudyContext, solution: Solution) -> Estimate:
    """The intercept of the calibration line, in the outcome's own units. It holds only together with that slope."""
    outcome = context.outcome
    if slope_of(context, solution).value is None:
        return Estimate()
    along = np.array([outcome.unit, -outcome.centre])
    variance = along @ solution.covariance(outcome.dispersion(solution.loss, solution.patients)) @ along
    return Estimate.around(outcome.centre + along @ solution.parameters, variance)
