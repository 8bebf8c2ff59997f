"""A score's discrimination and calibration in each stratum."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.fitting.baseline_hazard import projecting
from fedscore.fitting.newton import Problem, newton
from fedscore.fitting.predictions import OutcomeTotals
from fedscore.fitting.scored import Predictions
from fedscore.outcomes.prediction_scales import StratumTotals
from fedscore.validation.findings import Stratum
from fedscore.validation.grouping import groups
from fedscore.validation.measuring import slope_of
from fedscore.validation.strata.queries import StratumMeasurement, StratumRecalibration, StratumSums
from fedscore.validation.strata.splits import AnySplit

LEVELS = "observed_to_expected", "mean_error"
"""The figures that say whether predictions are right on average. An outcome has one or the other."""


def measure_strata(
    context: StudyContext, predictions: Predictions, split: AnySplit, labels: Sequence[str], rounds: int
) -> Procedure[tuple[Stratum, ...]]:
    """Discrimination within sites, the average error and the slope. Every stratum must pass the small-cell rule."""
    outcome = context.outcome
    start = Problem(np.append(outcome.nuisance(predictions[0].scores[0].link), 1), 0, 2 * outcome.longest_step)

    def question(trials: dict[int, tuple[float, ...]]) -> StratumRecalibration:
        return StratumRecalibration(predictions=predictions, split=split, trials=tuple(trials.items()))

    def sums() -> Procedure[tuple[StratumTotals, OutcomeTotals]]:
        projected = yield from projecting(context, predictions)
        summing = ask(StratumSums(predictions=projected, split=split))
        return (yield from both(summing, ask(StratumMeasurement(predictions=projected, split=split))))

    (totals, measured), solutions = yield from both(sums(), newton(question, [start] * split.count, rounds))
    strata = []
    for group, line, solution in zip(groups(outcome, totals, labels), measured.lines(), solutions, strict=True):
        performance = outcome.performance(line)
        figures = dict([performance.headline]) | {
            name: each for name, each in performance.pooled.items() if name in LEVELS
        }
        figures["calibration_slope"] = slope_of(context, replace(solution, patients=group.patients))
        strata.append(Stratum(label=group.label, patients=group.patients, events=group.events, figures=figures))
    return tuple(strata)
