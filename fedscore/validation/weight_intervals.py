"""Confidence intervals for a score's weights, from a refit without rounding or shrinkage."""

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.design import designs_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.model import Model
from fedscore.fitting.weights import fit_weights
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.terms import Term, apply, missing

_RIDGE = 1e-6
"""Only enough to keep the Hessian invertible."""
_CONVERGED_STEP = 0.05
"""A weight that Newton's method would still move by more, as under separation, is not estimable."""


def refit(context: StudyContext, score: Score, rounds: int) -> Procedure[dict[str, Estimate]]:
    """Each weight without rounding or shrinkage, with an interval that takes the terms as given."""
    rows, outcome = [each for each in score.terms if each.weight], context.outcome
    if not rows or FORMS[score.form].has_standard_errors:
        return {each.term: Estimate.around(each.weight, each.error**2) for each in rows if each.error}
    terms = tuple(_as_binned(score, each.term) for each in rows)
    design, nuisance = designs_of(context).of(terms), outcome.nuisance(score.link)
    weights = np.array([each.weight for each in rows]) * score.scale
    nuisance[:1] += (score.intercept - outcome.centre + weights @ design.centre) / outcome.unit
    model = Model(terms=terms, parameters=(*nuisance, *(weights * design.scale / outcome.unit)))
    (solution,) = yield from fit_weights(
        context, EVERYONE, [model], ridge=_RIDGE, rounds=rounds, with_errors=True, population=True
    )
    dispersion = outcome.dispersion(solution.loss, solution.patients - len(model.parameters))
    covariance = solution.covariance(dispersion, _RIDGE)
    fitted = (each[len(nuisance) :] for each in (solution.parameters, covariance.diagonal(), solution.step))
    return {
        str(row.term): Estimate.around(value * unit, variance * unit**2) if abs(step) < _CONVERGED_STEP else Estimate()
        for row, unit, value, variance, step in zip(rows, outcome.unit / design.scale, *fitted, strict=True)
    }


def _as_binned(score: Score, term: Term) -> Term:
    """In the binning a missing value is imputed, but on a card that scores it, it falls into no other band."""
    for name in sorted(term.variables):
        if score.predictors[name].typical is None and all(part.op != "missing" for part in term.walk()):
            return apply("and", term, apply("not", missing(name)))
    return term
