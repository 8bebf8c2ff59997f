"""The three fits that scores go through: their weights, their slope, and their level."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.fitting.newton import Problem, Solution, newton
from fedscore.queries.derivatives import Derivatives, Recalibration
from fedscore.queries.parts import Model, Part, Predictions, Scored
from fedscore.queries.predictions import Anchoring
from fedscore.queries.rounds import Procedure, ask
from fedscore.queries.setting import Setting
from fedscore.scores.score import Score, Weighted
from fedscore.study.search import Baseline, Form

_LONGEST_CURVE_STEP = 10
"""Times the outcome's longest step, for terms that are not yes/no: correlated ones rightly take long steps."""


@dataclass(frozen=True)
class Fitted:
    """A score with its total loss on the patients that it was fitted on."""

    score: Score
    loss: float
    anchored: bool = False
    """Whether the fit itself gave the consortium's intercept, so that `anchor` could only make it less exact."""


def fit_weights(
    setting: Setting,
    part: Part,
    models: Sequence[Model],
    *,
    ridge: float,
    rounds: int,
    tolerance: float = 1e-3,
    held: bool = True,
) -> Procedure[list[Solution]]:
    """Fit every weight of each model, starting from those that it has."""

    def problem(model: Model) -> Problem:
        free, tests = np.zeros(len(model.nuisance)), setting.designs.of(model.terms, held).is_test
        # A variable that is not held may owe its scale to one outlier, and then rightly has a huge weight.
        curve = _LONGEST_CURVE_STEP if held else np.inf
        longest = setting.outcome.longest_step * np.concatenate([free + _LONGEST_CURVE_STEP, np.where(tests, 1, curve)])
        return Problem(np.array(model.parameters), np.concatenate([free, np.full(len(tests), ridge)]), longest)

    def question(trials: dict[int, tuple[float, ...]]) -> Derivatives:
        tried = tuple(Model(terms=models[index].terms, parameters=trial) for index, trial in trials.items())
        return Derivatives(part=part, models=tried, held=held)

    return newton(question, [problem(model) for model in models], rounds, tolerance)


def fit_slopes(
    setting: Setting, predictions: Predictions, rounds: int, baseline: Baseline | None = None
) -> Procedure[list[Solution]]:
    """Refit the nuisance parameters and one slope, which comes last, for each line of predictions."""
    outcome = setting.outcome
    starts = (np.append(outcome.nuisance(score.link), 1) for score in predictions[0].scores)

    def question(trials: dict[int, tuple[float, ...]]) -> Recalibration:
        return Recalibration(predictions=predictions, trials=tuple(trials.items()), baseline=baseline)

    return newton(question, [Problem(start, longest_step=2 * outcome.longest_step) for start in starts], rounds)


def anchor(setting: Setting, part: Part, scores: Sequence[Score]) -> Procedure[list[Score]]:
    """Give each score the consortium's intercept, so that its predictions are right on average over the part."""
    lines = yield from ask(Anchoring(predictions=(Scored(part=part, scores=tuple(scores)),)))
    anchors = (setting.outcome.anchor(sums) for sums in lines.sums)
    return [
        score.model_copy(update={"intercept": score.intercept + setting.outcome.unit * float(shift), "link": link})
        for score, (shift, link) in zip(scores, anchors, strict=True)
    ]


def score_of(setting: Setting, model: Model, form: Form) -> Score:
    """A model as a score in the predictors' and the outcome's own units."""
    study, outcome, held = setting.study, setting.outcome, form != "linear"
    design = setting.designs.of(model.terms, held)
    weights = model.weights / design.scale
    used = {name for term in model.terms for name in term.variables}
    variables = setting.grid.variables if held else setting.grid.free_variables
    return Score(
        name=study.name,
        outcome=study.outcome.column,
        form=form,
        link=outcome.link(model.nuisance),
        intercept=outcome.centre + outcome.unit * (model.nuisance[:1].sum() - weights @ design.centre),
        terms=tuple(
            Weighted(term=term, weight=outcome.unit * own) for term, own in zip(model.terms, weights, strict=True)
        ),
        predictors={name: variable for name, variable in variables.items() if name in used},
        patient=study.patient,
    )


def rescaled(setting: Setting, score: Score, slope: float) -> Score:
    """The score with its spread about the average patient multiplied by `slope`. A card keeps its points."""
    outcome, terms, scale = setting.outcome, score.terms, score.scale
    if score.form == "card":
        scale = score.link.step(scale * slope)
        slope = scale / score.scale
    else:
        terms = tuple(Weighted(term=each.term, weight=each.weight * slope) for each in terms)
    average = outcome.centre + outcome.unit * float(outcome.start[:1].sum())
    return score.model_copy(
        update={"intercept": average + slope * (score.intercept - average), "scale": scale, "terms": terms}
    )
