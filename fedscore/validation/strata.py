"""How a score does in each of some strata."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedscore.fitting.baseline import projecting
from fedscore.fitting.newton import Problem, newton
from fedscore.queries.parts import Predictions
from fedscore.queries.predictions import Lines
from fedscore.queries.rounds import Procedure, ask, both
from fedscore.queries.setting import Setting
from fedscore.queries.splits import AnySplit
from fedscore.queries.strata import StratumMeasurement, StratumRecalibration, Tally, Tallying
from fedscore.validation.findings import Stratum
from fedscore.validation.grouping import groups
from fedscore.validation.measuring import slope_of

LEVELS = "observed_to_expected", "mean_error"
"""The figures that say whether predictions are right on average. An outcome has one or the other."""


def measure_strata(
    setting: Setting, predictions: Predictions, split: AnySplit, labels: Sequence[str], rounds: int
) -> Procedure[tuple[Stratum, ...]]:
    """Discrimination within sites, the average error and the slope. Every stratum must pass the small-cell rule."""
    outcome = setting.outcome
    start = Problem(np.append(outcome.nuisance(predictions[0].scores[0].link), 1), 0, 2 * outcome.longest_step)

    def question(trials: dict[int, tuple[float, ...]]) -> StratumRecalibration:
        return StratumRecalibration(predictions=predictions, split=split, trials=tuple(trials.items()))

    def sums() -> Procedure[tuple[Tally, Lines]]:
        projected = yield from projecting(setting, predictions)
        tallying = ask(Tallying(predictions=projected, split=split))
        return (yield from both(tallying, ask(StratumMeasurement(predictions=projected, split=split))))

    (tally, lines), solutions = yield from both(sums(), newton(question, [start] * split.count, rounds))
    strata = []
    for group, line, solution in zip(groups(outcome, tally, labels), lines.sums, solutions, strict=True):
        performance = outcome.performance(line)
        figures = dict([performance.headline]) | {
            name: each for name, each in performance.pooled.items() if name in LEVELS
        }
        figures["calibration_slope"] = slope_of(setting, replace(solution, patients=group.patients))
        strata.append(Stratum(label=group.label, patients=group.patients, events=group.events, figures=figures))
    return tuple(strata)
