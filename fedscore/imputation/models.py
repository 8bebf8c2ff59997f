"""Models that are fitted on imputed terms, and the scores that they give.

While it is fitted, such a model has a term `missing(x)` for each predictor that is often missing. Its weight becomes
the score's shift where gaps are scattered over the sites. Elsewhere it would mark a hospital, so it only keeps the
other weights clear of that, and the shift comes from the imputation's variance.

Imputed values vary less than true ones, which flattens the slope of a logistic or Cox model among the patients who
have them, as in any regression calibration. So a regression, whose weights are
read as effects, is also fitted with a slope of their own for those patients. Its predictions do without that.
"""

import math
from collections.abc import Iterable
from functools import reduce

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.fitting.design import designs_of
from fedscore.fitting.fitted import score_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.model import Model
from fedscore.imputation.equations import fit_imputation
from fedscore.imputation.moments import Moments
from fedscore.imputation.unmeasured import Unmeasured
from fedscore.scores.score import Score
from fedscore.scores.shapes import reads_a_value
from fedscore.scores.structure.enumeration import sum_of, with_shifts_held
from fedscore.study.search import Form
from fedscore.terms import Imputation, Term, apply, missing
from fedscore.terms.imputation import Equation, ImputedTerm, addends

_LOGISTIC_VARIANCE = (15 * math.pi / (16 * math.sqrt(3))) ** 2
"""A normal error of variance v divides a logistic slope by the root of 1 + v over this."""

_LEAST_FLATTENING = 0.01
"""A predictor whose imputation flattens the slope by less needs no allowance for it."""

_MOST_FLATTENED = 8
"""Predictors that the allowance is made for, which keeps its term within the sites' limit on nodes."""

_FLATTENING_SCALE = 4.0
"""Of the allowance's term, so that the prior on a gap's weight leaves it room: the usual weight is then a quarter."""

_LEAST_SHIFT, _SHIFT_DECIMALS = 0.01, 3
"""In standard units: a smaller shift is left out, and the others are rounded so."""


def has_gaps(context: StudyContext, terms: Iterable[Term]) -> bool:
    """Whether some patients lack a predictor of these terms, and it is imputed."""
    return any(context.binning.predictors[name].gaps for term in terms for name in term.variables)


def with_indicators(context: StudyContext, model: Model) -> Model:
    """The model with a term `missing(x)`, of no weight yet, for each of its predictors that is often missing."""
    used = {name for term in model.terms for name in term.variables}
    lacked = (name for name, each in context.binning.predictors.items() if each.often_missing and name in used)
    return model.on(tuple(dict.fromkeys([*model.terms, *map(missing, lacked)])))


def on_imputed_terms(moments: Moments, model: Model) -> Model:
    """The model as it is to be fitted: with its imputation, and its indicators."""
    imputed = model.model_copy(update={"imputation": fit_imputation(moments, model.terms)})
    return with_indicators(moments.context, imputed)


def with_own_slope(moments: Moments, model: Model) -> Model:
    """A fitted model, with a term that gives imputed patients a slope of their own if any predictor calls for it."""
    assert model.imputation
    weighted = _in_own_units(moments, model)
    found = [Unmeasured.of(moments, name, weighted) for name in moments.apart if missing(name) in model.terms]
    found = sorted((each for each in found if _flattening(each) > _LEAST_FLATTENING), key=_flattening, reverse=True)
    # Each part is 0 where its predictor was measured, and elsewhere takes its value from an equation.
    parts = {_slope_part(each.name): _centred_predictor(each) for each in found[:_MOST_FLATTENED]}
    if not parts:
        return model
    widened = model.on((*model.terms, reduce(lambda first, second: apply("+", first, second), parts)))
    return widened.model_copy(update={"imputation": Imputation(terms=model.imputation.terms | parts)})


def imputed_score(moments: Moments, model: Model, form: Form) -> Score:
    """A fitted model as a score, in which the terms for gaps have become shifts."""
    context, weighted = moments.context, _in_own_units(moments, model)
    whole = score_of(context, model, form, moments.held)
    terms = tuple(each for each in whole.terms if reads_a_value(each.term))
    score = whole.model_copy(update={"terms": terms})
    slopes = {part: weight for term, weight in weighted.items() for part, _ in addends(term)}
    shifts = {}
    for name in (name for name in score.variables if moments.imputes([name])):
        unmeasured = Unmeasured.of(moments, name, weighted)
        if context.binning.predictors[name].gaps != "scattered":
            shifts[name] = unmeasured.shift()
        else:
            slope = 1 + slopes.get(_slope_part(name), 0) * _FLATTENING_SCALE * _flattening(unmeasured)
            shifts[name] = weighted[missing(name)] + unmeasured.shift(slope)
    return _carrying(context, score, model.imputation or Imputation(), shifts)


def with_imputation(moments: Moments, score: Score) -> Score:
    """A score whose patients had no gaps, with an imputation for the patients to come."""
    weighted = {each.term: each.weight * score.scale / moments.context.outcome.unit for each in score.terms}
    if not FORMS[score.form].has_equations:
        return _with_expected_points(moments, score, weighted)
    shifts = {name: Unmeasured.of(moments, name, weighted).shift() for name in score.variables}
    return _carrying(moments.context, score, fit_imputation(moments, weighted), shifts)


def _with_expected_points(moments: Moments, card: Score, weighted: dict[Term, float]) -> Score:
    """The card, on which a variable with no row for "not measured" is shifted from its typical points to its mean."""
    shifts = {}
    for name in set(card.variables) - card.scored_when_missing:
        rows = [row for row in card.terms if row.term.variables == {name}]
        mean = sum(row.weight * moments.everyone.means[moments.terms.index(row.term)] for row in rows)
        spread = Unmeasured.of(moments, name, weighted).shift_from_mean() * moments.context.outcome.unit / card.scale
        shifts[name] = float(round(mean + spread - sum_of(rows, card, {})[0]))
    in_order = {name: shifts[name] for name in card.variables if name in shifts}
    return with_shifts_held(card.model_copy(update={"imputation": Imputation(shifts=in_order)}))


def imputation_variances(moments: Moments, model: Model) -> Floats:
    """What the sampling error of the equations adds to the variance of each standardised weight.

    An error in an equation's slope moves the fitted weight by that times the share of the patients who are imputed.
    """
    weighted, variances = _in_own_units(moments, model), np.zeros(len(moments.terms))
    for name in moments.apart:
        unmeasured = Unmeasured.of(moments, name, weighted)
        share, lines = unmeasured.lacking.patients / moments.everyone.patients, np.flatnonzero(unmeasured.others)
        covariance = unmeasured.having.covariance[np.ix_(lines, lines)]
        spreads = np.sqrt(np.where(covariance.diagonal() > 0, covariance.diagonal(), np.inf))
        inflation = np.linalg.pinv(covariance / np.outer(spreads, spreads), 1e-2, hermitian=True).diagonal().clip(1)
        patients = max((1 - share) * moments.everyone.patients, 1)
        variances[lines] += share**2 * unmeasured.variance / patients * inflation / spreads**2
    by_term = dict(zip(moments.terms, variances, strict=True))
    scales = designs_of(moments.context).of(model.terms, moments.held).scale
    return np.asarray([by_term.get(term, 0.0) for term in model.terms] * scales**2)


def flattening_of_all(moments: Moments, model: Model) -> float:
    """The share by which imputation flattens the slope, on average over all patients.

    About so much reaches every weight of a Cox model in which imputed patients have no baseline hazard of their own.
    """
    found = (Unmeasured.of(moments, name, _in_own_units(moments, model)) for name in moments.apart)
    lost = sum(each.variance * each.lacking.patients for each in found) / moments.everyone.patients
    return _flattened_by(lost)


def _carrying(context: StudyContext, score: Score, imputation: Imputation, shifts: dict[str, float]) -> Score:
    unit = context.outcome.unit / score.scale
    decimals = _SHIFT_DECIMALS - math.floor(math.log10(abs(unit)))
    kept = {name: round(unit * float(shift), decimals) for name, shift in shifts.items() if abs(shift) > _LEAST_SHIFT}
    terms = {term: each for term, each in imputation.terms.items() if reads_a_value(term)}
    return score.model_copy(update={"imputation": Imputation(terms=terms, shifts=kept)})


def _in_own_units(moments: Moments, model: Model) -> dict[Term, float]:
    scales = designs_of(moments.context).of(model.terms, moments.held).scale
    return dict(zip(model.terms, (model.weights / scales).tolist(), strict=True))


def _flattening(unmeasured: Unmeasured) -> float:
    return _flattened_by(unmeasured.variance)


def _flattened_by(variance: float) -> float:
    return 1 - 1 / math.sqrt(1 + variance / _LOGISTIC_VARIANCE)


def _slope_part(name: str) -> Term:
    """The same test as `missing(name)`, spelt apart from it so that it can have an equation."""
    return apply("not", apply("not", missing(name)))


def _centred_predictor(unmeasured: Unmeasured) -> ImputedTerm:
    """The linear predictor of those who lack a predictor, about its mean, times the flattening to be expected."""
    slopes = _FLATTENING_SCALE * _flattening(unmeasured) * unmeasured.imputed
    named = {unmeasured.moments.terms[at]: float(slopes[at]) for at in np.flatnonzero(slopes)}
    return ImputedTerm(mean=0, equations=(Equation(intercept=-slopes @ unmeasured.lacking.means, slopes=named),))
