"""The three fits that scores go through: their weights, their slope, and their level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import Subset
from fedscore.fitting.derivatives import Derivatives, Recalibration
from fedscore.fitting.design import designs_of
from fedscore.fitting.model import Model
from fedscore.fitting.newton import ENOUGH_ROUNDS, SPARE_ROUNDS, Problem, Solution, newton
from fedscore.fitting.scored import Predictions, Scored
from fedscore.scores.score import Score, Weighted
from fedscore.study.search import Baseline, Form

_LONGEST_CURVE_STEP = 10
"""Times the outcome's longest step, for terms that are not yes/no: correlated ones rightly take long steps."""

_LONGEST_FREE_STEP = 1e12
"""A variable that is not held to a range may owe its scale to one outlier, and then rightly has a huge weight."""

LEAST_SLOPE = 0.1
"""No score is shrunk further than this, so that its order of patients stays."""

SLOPE_RIDGE = 0.25
"""A normal prior on a score's slope, about 1 with a standard deviation of 2. It is felt only under separation."""


@dataclass(frozen=True)
class Fitted:
    """A score with its total loss on the patients that it was fitted on."""

    score: Score
    loss: float
    anchored: bool = False
    """Whether the fit itself gave the consortium's intercept, so that `fit_intercept` could only make it less exact."""


def fit_weights(
    context: StudyContext,
    subset: Subset,
    models: Sequence[Model],
    *,
    ridge: float,
    rounds: int,
    tolerance: float = 1e-3,
    held: bool = True,
    spare_rounds: int = SPARE_ROUNDS,
) -> Procedure[list[Solution]]:
    """Fit every weight of each model, starting from those that it has."""

    def problem(model: Model) -> Problem:
        free, tests = np.zeros(len(model.nuisance)), designs_of(context).of(model.terms, held).is_test
        curve = _LONGEST_CURVE_STEP if held else _LONGEST_FREE_STEP
        longest = context.outcome.longest_step * np.concatenate([free + _LONGEST_CURVE_STEP, np.where(tests, 1, curve)])
        return Problem(np.array(model.parameters), np.concatenate([free, np.full(len(tests), ridge)]), longest)

    def question(trials: dict[int, tuple[float, ...]]) -> Derivatives:
        tried = tuple(Model(terms=models[index].terms, parameters=trial) for index, trial in trials.items())
        return Derivatives(subset=subset, models=tried, held=held)

    return newton(question, [problem(model) for model in models], rounds, tolerance, spare_rounds)


def fit_slopes(
    context: StudyContext,
    predictions: Predictions,
    rounds: int,
    baseline: Baseline | None = None,
    spare_rounds: int = SPARE_ROUNDS,
    ridge: float = 0.0,
) -> Procedure[list[Solution]]:
    """Refit the nuisance parameters and one slope, which comes last, for each line. A `ridge` pulls the slope to 1."""
    outcome = context.outcome
    starts = (np.append(outcome.nuisance(score.link), 1) for score in predictions[0].scores)

    def question(trials: dict[int, tuple[float, ...]]) -> Recalibration:
        return Recalibration(predictions=predictions, trials=tuple(trials.items()), baseline=baseline)

    ridges = np.append(0 * outcome.start, ridge)
    problems = [Problem(start, ridges, 2 * outcome.longest_step, centre=1) for start in starts]
    return newton(question, problems, rounds, spare_rounds=spare_rounds)


def fit_calibration_intercept(context: StudyContext, predictions: Predictions, rounds: int) -> Procedure[Solution]:
    """Refit the nuisance parameters of the first line on one baseline for all sites, with the slope fixed at 1."""
    outcome = context.outcome

    def question(trials: dict[int, tuple[float, ...]]) -> Recalibration:
        return Recalibration(predictions=predictions, trials=((0, (*trials[0], 1)),), baseline="common")

    problem = Problem(outcome.nuisance(predictions[0].scores[0].link), longest_step=outcome.longest_step)
    return (yield from newton(question, [problem], rounds))[0]


def fit_scales(context: StudyContext, subset: Subset, scores: Sequence[Score]) -> Procedure[list[Fitted]]:
    """Each score multiplied by the slope that fits the part best. A card keeps its points."""
    scored = Scored(subset=subset, scores=tuple(scores))
    solutions = yield from fit_slopes(context, (scored,), 1, spare_rounds=ENOUGH_ROUNDS, ridge=SLOPE_RIDGE)
    return [
        Fitted(rescaled(context, score, max(solution.parameters[-1], LEAST_SLOPE)), solution.loss)
        for score, solution in zip(scores, solutions, strict=True)
    ]


def evaluate(
    context: StudyContext, subset: Subset, scores: Sequence[Score], baseline: Baseline | None = None
) -> Procedure[list[Solution]]:
    """The real loss of each score as it stands, in `objective`, and the Hessian of its calibration line there."""
    return fit_slopes(context, (Scored(subset=subset, scores=tuple(scores)),), 1, baseline, spare_rounds=0)


def score_of(context: StudyContext, model: Model, form: Form) -> Score:
    """A model as a score in the predictors' and the outcome's own units."""
    study, outcome, held = context.study, context.outcome, form != "linear"
    design = designs_of(context).of(model.terms, held)
    weights = model.weights / design.scale
    used = {name for term in model.terms for name in term.variables}
    variables = context.binning.variables if held else context.binning.free_variables
    return Score(
        name=study.name,
        outcome=study.outcome.column,
        event=study.outcome.event,
        non_event=study.outcome.other_codes,
        form=form,
        link=outcome.link(model.nuisance),
        intercept=outcome.centre + outcome.unit * (model.nuisance[:1].sum() - weights @ design.centre),
        terms=tuple(
            Weighted(term=term, weight=outcome.unit * own) for term, own in zip(model.terms, weights, strict=True)
        ),
        predictors={name: variable for name, variable in variables.items() if name in used},
        patient=study.patient,
    )


def rescaled(context: StudyContext, score: Score, slope: float) -> Score:
    """The score with its spread about the average patient multiplied by `slope`. A card keeps its points."""
    outcome, terms, scale = context.outcome, score.terms, score.scale
    if score.form == "card":
        scale = score.link.step(scale * slope)
        slope = scale / score.scale
    else:
        terms = tuple(Weighted(term=each.term, weight=each.weight * slope) for each in terms)
    average = outcome.centre + outcome.unit * float(outcome.start[:1].sum())
    return score.model_copy(
        update={"intercept": average + slope * (score.intercept - average), "scale": scale, "terms": terms}
    )
