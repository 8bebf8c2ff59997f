"""Confidence intervals for a score's weights, from a refit without rounding or shrinkage."""

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.design import designs_of
from fedscore.fitting.fitted import model_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.weights import fit_weights, ridges
from fedscore.imputation.models import has_gaps, with_indicators
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.terms import Term, apply, missing

_RIDGE = 1e-6
"""Only enough to keep the Hessian invertible."""
_CONVERGED_STEP = 0.05
"""A weight that Newton's method would still move by more, as under separation, is not estimable."""
_UNKNOWN_VARIANCE = 0.01 / _RIDGE
"""Nor is one that little but the ridge holds, such as that of a gap which a whole site has."""


def refit(context: StudyContext, score: Score, rounds: int) -> Procedure[dict[str, Estimate]]:
    """Each weight without rounding or shrinkage, with an interval that takes the terms as given."""
    rows, outcome = [each for each in score.terms if each.weight], context.outcome
    if not rows or FORMS[score.form].has_standard_errors:
        return {each.term: Estimate.around(each.weight, each.error**2) for each in rows if each.error}
    model = model_of(context, score, tuple(as_binned(score, each.term) for each in rows))
    if FORMS[score.form].has_equations and score.imputation and has_gaps(context, model.terms):
        model = with_indicators(context, model.model_copy(update={"imputation": score.imputation.with_shifts({})}))
    (solution,) = yield from fit_weights(
        context, EVERYONE, [model], ridge=_RIDGE, rounds=rounds, with_errors=True, population=True
    )
    dispersion = outcome.dispersion(solution.loss, solution.patients - len(model.parameters))
    covariance = solution.covariance(dispersion, np.maximum(ridges(model, _RIDGE), _RIDGE))
    units = outcome.unit / designs_of(context).of(model.terms).scale
    fitted = (each[len(model.nuisance) :] for each in (solution.parameters, covariance.diagonal(), solution.step))
    return {
        str(row.term): Estimate.around(value * unit, variance * unit**2)
        if abs(step) < _CONVERGED_STEP and variance < _UNKNOWN_VARIANCE
        else Estimate()
        for row, unit, value, variance, step in zip(rows, units, *fitted, strict=False)
    }


def as_binned(score: Score, term: Term) -> Term:
    """In the binning a missing value is imputed, but on a card that scores it, it falls into no other band."""
    for name in sorted(term.variables):
        if score.predictors[name].typical is None and all(part.op != "missing" for part in term.walk()):
            return apply("and", term, apply("not", missing(name)))
    return term
