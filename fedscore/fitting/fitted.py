"""A fitted model as a score, and a score with its training loss."""

from dataclasses import dataclass

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.fitting.design import designs_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.model import Model
from fedscore.scores.score import Score, Weighted
from fedscore.study.search import Form
from fedscore.terms import Term


@dataclass(frozen=True)
class Fitted:
    """A score with its total loss on the patients that it was fitted on."""

    score: Score
    loss: float
    has_intercept: bool = False
    """Whether the fit itself gave the consortium's intercept, so that `fit_intercept` could only make it less exact."""
    points: tuple[tuple[Term, int], ...] = ()
    """Of a card: the yes/no terms that its bands were made from."""


def model_of(context: StudyContext, score: Score, terms: tuple[Term, ...] | None = None) -> Model:
    """A score's terms that carry weight, in standard units. `terms` are the same ones, written another way."""
    outcome, rows = context.outcome, [each for each in score.terms if each.weight]
    terms = terms or tuple(each.term for each in rows)
    design, nuisance = designs_of(context).of(terms), outcome.nuisance(score.link)
    weights = np.array([each.weight for each in rows]) * score.scale
    nuisance[:1] += (score.intercept - outcome.centre + weights @ design.centre) / outcome.unit
    return Model(terms=terms, parameters=(*nuisance, *(weights * design.scale / outcome.unit)))


def score_of(context: StudyContext, model: Model, form: Form, held: bool = False) -> Score:
    """A model as a score in the predictors' and the outcome's own units. A regression too may be `held` to ranges."""
    study, outcome = context.study, context.outcome
    held = held or FORMS[form].held
    design = designs_of(context).of(model.terms, held)
    weights = model.weights / design.scale
    used = {name for term in model.terms for name in term.variables}
    variables = context.binning.variables if held else context.binning.free_variables
    return Score(
        name=study.name,
        outcome=study.outcome.column,
        label=study.outcome.label,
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
