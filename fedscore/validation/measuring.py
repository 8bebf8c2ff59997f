"""How well predictions do, and how well they would do once recalibrated."""

import math
from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats
from fedscore.fitting.fits import fit_slopes
from fedscore.fitting.newton import Solution
from fedscore.queries.parts import Predictions
from fedscore.queries.predictions import RUNGS, Measurement, Spreading
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.setting import Setting
from fedscore.scores.performance import Estimate, Performance
from fedscore.study.grid import SMALL_CELL

_MOST_GROUPS = 200
_SLOPE_ROUNDS = 4


@dataclass(frozen=True)
class Assessment:
    """One line of predictions, measured."""

    performance: Performance
    slope: Estimate
    """The calibration slope, on the study's baseline."""
    loss: float
    """The total loss once recalibrated."""
    patients: float


def assess(setting: Setting, predictions: Predictions) -> Procedure[list[Assessment]]:
    """The figures that a front needs, for each line. Patients are not ranked across sites."""
    lines, solutions = yield from both(
        ask(Measurement(predictions=predictions)), fit_slopes(setting, predictions, _SLOPE_ROUNDS)
    )
    return [
        Assessment(setting.outcome.performance(sums), _slope(setting, solution), solution.loss, solution.patients)
        for sums, solution in zip(lines.sums, solutions, strict=True)
    ]


def measure(setting: Setting, predictions: Predictions) -> Procedure[Performance]:
    """Every figure for one line of predictions.

    Patients are first counted by prediction alone, so that outcomes are then summed only over groups of ten or more.
    """

    def ranked() -> Procedure[Performance]:
        counts = yield from ask(Spreading(predictions=predictions))
        lines = yield from ask(Measurement(predictions=predictions, edges=(_group_edges(counts.sums[0].round()),)))
        return setting.outcome.performance(lines.sums[0])

    slopes = both(*(fit_slopes(setting, predictions, _SLOPE_ROUNDS, baseline) for baseline in ("site", "common")))
    performance, ((within,), (pooled,)) = yield from both(ranked(), slopes)
    return Performance(
        within_site=performance.within_site | {"calibration_slope": _slope(setting, within)},
        pooled=performance.pooled | {"calibration_slope": _slope(setting, pooled)},
    )


def _slope(setting: Setting, solution: Solution) -> Estimate:
    hessian = solution.hessian
    information = hessian[-1, -1] - hessian[-1, :-1] @ np.linalg.pinv(hessian[:-1, :-1]) @ hessian[:-1, -1]
    if not math.isfinite(information) or information < 1e-4:
        return Estimate()
    return Estimate.around(
        solution.parameters[-1], setting.outcome.dispersion(solution.loss, solution.patients) / information
    )


def _group_edges(counts: Floats) -> tuple[float, ...]:
    """Where groups start, given the patients on each rung. There is always an edge, if only below everyone."""
    fewest = max(SMALL_CELL, counts.sum() / _MOST_GROUPS)
    reached, edges, last = counts.cumsum(), [], 0.0
    for rung, below in zip(RUNGS.tolist(), reached, strict=False):
        if below - last >= fewest and reached[-1] - below >= SMALL_CELL:
            edges.append(rung)
            last = below
    return tuple(edges) or (-1e300,)
