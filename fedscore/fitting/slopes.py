"""Fitting the calibration slope and intercept of finished scores, and rescaling scores by a slope."""

from collections.abc import Sequence

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import Subset
from fedscore.fitting.derivatives import Recalibration
from fedscore.fitting.fitted import Fitted
from fedscore.fitting.forms import FORMS
from fedscore.fitting.newton import ENOUGH_ROUNDS, SPARE_ROUNDS, Problem, Solution, newton
from fedscore.fitting.scored import Predictions, Scored
from fedscore.scores.score import Score
from fedscore.study.search import Baseline

LEAST_SLOPE = 0.1
"""No score is shrunk further than this, so that its order of patients stays."""

SLOPE_RIDGE = 0.25
"""A normal prior on a score's slope, about 1 with a standard deviation of 2. It is felt only under separation."""


def fit_slopes(
    context: StudyContext,
    predictions: Predictions,
    rounds: int,
    baseline: Baseline | None = None,
    spare_rounds: int = SPARE_ROUNDS,
    ridge: float = 0.0,
    population: bool = False,
) -> Procedure[list[Solution]]:
    """Fit each score's calibration slope, which comes after the nuisance parameters. A `ridge` pulls it to 1."""
    outcome = context.outcome
    starts = (np.append(outcome.nuisance(score.link), 1) for score in predictions[0].scores)

    def question(trials: dict[int, tuple[float, ...]]) -> Recalibration:
        return Recalibration(
            predictions=predictions, trials=tuple(trials.items()), baseline=baseline, population=population
        )

    ridges = np.append(0 * outcome.start, ridge)
    problems = [Problem(start, ridges, 2 * outcome.longest_step, centre=1) for start in starts]
    return newton(question, problems, rounds, spare_rounds=spare_rounds)


def fit_calibration_intercept(context: StudyContext, predictions: Predictions, rounds: int) -> Procedure[Solution]:
    """Calibration in the large: refit the first score's nuisance parameters on one baseline, with a slope of 1."""
    outcome = context.outcome

    def question(trials: dict[int, tuple[float, ...]]) -> Recalibration:
        return Recalibration(
            predictions=predictions, trials=((0, (*trials[0], 1)),), baseline="common", population=True
        )

    problem = Problem(outcome.nuisance(predictions[0].scores[0].link), longest_step=outcome.longest_step)
    return (yield from newton(question, [problem], rounds))[0]


def fit_scales(context: StudyContext, subset: Subset, scores: Sequence[Score]) -> Procedure[list[Fitted]]:
    """Each score multiplied by the slope that fits the subset best. A card keeps its points."""
    scored = Scored(subset=subset, scores=tuple(scores))
    solutions = yield from fit_slopes(context, (scored,), 1, spare_rounds=ENOUGH_ROUNDS, ridge=SLOPE_RIDGE)
    return [
        Fitted(rescaled(context, score, max(solution.parameters[-1], LEAST_SLOPE)), solution.loss)
        for score, solution in zip(scores, solutions, strict=True)
    ]


def evaluate(
    context: StudyContext, subset: Subset, scores: Sequence[Score], baseline: Baseline | None = None
) -> Procedure[list[Solution]]:
    """Each score's loss as it stands, in `objective`, and the Hessian in its calibration intercept and slope."""
    return fit_slopes(context, (Scored(subset=subset, scores=tuple(scores)),), 1, baseline, spare_rounds=0)


def rescaled(context: StudyContext, score: Score, slope: float) -> Score:
    """The score with its spread about the average patient multiplied by `slope`. A card keeps its points."""
    outcome = context.outcome
    scaled, slope = FORMS[score.form].scaled(score, slope)
    average = outcome.centre + outcome.unit * float(outcome.start[:1].sum())
    return scaled.model_copy(update={"intercept": average + slope * (score.intercept - average)})
