"""How well predictions do, and how well they would do once recalibrated."""

import math
from dataclasses import dataclass

import numpy as np

from fedscore.fitting.fits import fit_slopes
from fedscore.fitting.newton import Solution
from fedscore.queries.parts import Predictions
from fedscore.queries.predictions import Measurement, Spreading
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.setting import Setting
from fedscore.scores.performance import Estimate, Performance
from fedscore.validation.grouping import fine_edges

SLOPE_ROUNDS = 4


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
    lines, solutions = yield from both(
        ask(Measurement(predictions=predictions)), fit_slopes(setting, predictions, SLOPE_ROUNDS)
    )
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
        counts = yield from ask(Spreading(predictions=predictions))
        edges = fine_edges(setting.outcome, counts.sums[0])
        lines = yield from ask(Measurement(predictions=predictions, edges=(edges,)))
        return setting.outcome.performance(lines.sums[0])

    slopes = both(*(fit_slopes(setting, predictions, rounds, baseline) for baseline in ("site", "common")))
    performance, ((within,), (pooled,)) = yield from both(ranked(), slopes)
    return Performance(
        within_site=performance.within_site | {"calibration_slope": slope_of(setting, within)},
        pooled=performance.pooled | _intercept(setting, pooled) | {"calibration_slope": slope_of(setting, pooled)},
    )


def slope_of(setting: Setting, solution: Solution) -> Estimate:
    """The last parameter of a recalibration."""
    hessian = solution.hessian
    information = hessian[-1, -1] - hessian[-1, :-1] @ np.linalg.pinv(hessian[:-1, :-1]) @ hessian[:-1, -1]
    if not solution.converged or not math.isfinite(information) or information < 1e-4:
        return Estimate()
    return Estimate.around(
        solution.parameters[-1], setting.outcome.dispersion(solution.loss, solution.patients) / information
    )


def _intercept(setting: Setting, solution: Solution) -> dict[str, Estimate]:
    """The intercept that is fitted beside the slope, in the outcome's own units, where there is just one."""
    outcome = setting.outcome
    if len(solution.parameters) != 2:
        return {}
    if slope_of(setting, solution).value is None:
        return {"calibration_intercept": Estimate()}
    along = np.array([outcome.unit, -outcome.centre])
    variance = outcome.dispersion(solution.loss, solution.patients) * along @ np.linalg.pinv(solution.hessian) @ along
    return {"calibration_intercept": Estimate.around(outcome.centre + along @ solution.parameters, variance)}
