"""How well predictions do, and how well they would do once recalibrated."""

import math
from dataclasses import dataclass

import numpy as np

from fedscore.fitting.baseline import projecting
from fedscore.fitting.fits import fit_intercept, fit_slopes
from fedscore.fitting.newton import Solution
from fedscore.queries.parts import Predictions
from fedscore.queries.predictions import Lines, Measurement, Spreading
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.setting import Setting
from fedscore.scores.performance import Estimate, Performance
from fedscore.validation.grouping import fine_edges

SLOPE_ROUNDS = 4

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


def assess(setting: Setting, predictions: Predictions) -> Procedure[list[Assessment]]:
    """The figures that a front needs, for each line. Patients are not ranked across sites."""
    lines, solutions = yield from both(_summed(setting, predictions), fit_slopes(setting, predictions, SLOPE_ROUNDS))
    return [
        Assessment(
            setting.outcome.performance(sums),
            (slope_of(setting, solution).value or 0) if solution.converged else solution.parameters[-1],
            solution.first_loss,
            solution.loss,
            solution.patients,
        )
        for sums, solution in zip(lines.sums, solutions, strict=True)
    ]


def measure(setting: Setting, predictions: Predictions, rounds: int = SLOPE_ROUNDS) -> Procedure[Performance]:
    """Every figure for one line of predictions.

    Patients are first counted by prediction alone, so that outcomes are then summed only over groups of ten or more.
    """

    def ranked() -> Procedure[Performance]:
        counts, projected = yield from both(ask(Spreading(predictions=predictions)), projecting(setting, predictions))
        edges = fine_edges(setting.outcome, counts.sums[0])
        lines = yield from ask(Measurement(predictions=projected, edges=(edges,)))
        return setting.outcome.performance(lines.sums[0])

    slopes = both(*(fit_slopes(setting, predictions, rounds, baseline) for baseline in ("site", "common")))
    intercept = _calibration_intercept(setting, predictions, rounds)
    (performance, level), ((within,), (pooled,)) = yield from both(both(ranked(), intercept), slopes)
    line = {"calibration_slope": slope_of(setting, pooled)}
    if level is not None:
        line = {"calibration_intercept": level, **line, "intercept_with_slope": _intercept_with_slope(setting, pooled)}
    return Performance(
        within_site=performance.within_site | {"calibration_slope": slope_of(setting, within)},
        pooled=performance.pooled | line,
    )


def _summed(setting: Setting, predictions: Predictions) -> Procedure[Lines]:
    projected = yield from projecting(setting, predictions)
    return (yield from ask(Measurement(predictions=projected)))


def slope_of(setting: Setting, solution: Solution) -> Estimate:
    """The last parameter of a recalibration."""
    hessian = solution.hessian
    information = hessian[-1, -1] - hessian[-1, :-1] @ np.linalg.pinv(hessian[:-1, :-1]) @ hessian[:-1, -1]
    if not solution.converged or not math.isfinite(information) or information < _LEAST_INFORMATION:
        return Estimate()
    return Estimate.around(
        solution.parameters[-1], setting.outcome.dispersion(solution.loss, solution.patients) / information
    )


def _calibration_intercept(setting: Setting, predictions: Predictions, rounds: int) -> Procedure[Estimate | None]:
    """Calibration-in-the-large: what to add to the linear predictor. None unless there is one intercept."""
    outcome = setting.outcome
    if len(outcome.start) != 1:
        return None
    solution = yield from fit_intercept(setting, predictions, rounds)
    if not solution.converged or (information := solution.hessian[0, 0]) < _LEAST_INFORMATION:
        return Estimate()
    dispersion = outcome.dispersion(solution.loss, solution.patients - 1)
    return Estimate.around(outcome.unit * solution.parameters[0], outcome.unit**2 * dispersion / information)


def _intercept_with_slope(setting: Setting, solution: Solution) -> Estimate:
    """The intercept of the calibration line, in the outcome's own units. It holds only together with that slope."""
    outcome = setting.outcome
    if slope_of(setting, solution).value is None:
        return Estimate()
    along = np.array([outcome.unit, -outcome.centre])
    variance = outcome.dispersion(solution.loss, solution.patients) * along @ np.linalg.pinv(solution.hessian) @ along
    return Estimate.around(outcome.centre + along @ solution.parameters, variance)
