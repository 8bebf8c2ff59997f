"""Ordinary regression on every predictor: the comparator."""

from dataclasses import dataclass, replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.binning.bin_terms import plain_terms
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure, both, together
from fedscore.federation.subsets import EVERYONE, Subset
from fedscore.fitting.design import designs_of
from fedscore.fitting.fitted import Fitted, score_of
from fedscore.fitting.model import Model, null_model
from fedscore.fitting.newton import ENOUGH_ROUNDS, Solution
from fedscore.fitting.weights import fit_weights, ridges
from fedscore.imputation.models import has_gaps, imputation_variances, imputed_score, on_imputed_terms, with_own_slope
from fedscore.imputation.moments import Moments, term_moments
from fedscore.search.penalties import RIDGE
from fedscore.terms import Term

_REGRESSION_ROUNDS, _RIDGE_ROUNDS = 15, 8
"""Newton steps without a penalty, as many as a search for formulas takes beside it; and then with the ridge."""

_ROUNDS_ALONE = 25
"""With no search to keep pace with. An outlier can hold a weight back for a dozen steps, just as separation would."""

_REGRESSION_TOLERANCE, _FOLD_TOLERANCE = 1e-6, 0.02
"""The step at which a fit stops. A fold's need only predict, and its last step leaves an error of about the square."""

_SEPARATED, _PLAINLY_SEPARATED = 100, 0.1
"""A weight that still moves by so many times the tolerance, or by so much, has no finite optimum."""


@dataclass(frozen=True)
class Regression:
    """The fit, with notes on any term that it could not treat in the ordinary way."""

    fitted: Fitted
    notes: tuple[str, ...]


def regress(context: StudyContext, subset: Subset, curved: tuple[Term, ...] = ()) -> Procedure[Regression]:
    """The unpenalised fit, with standard errors. Only under separation does it take a ridge.

    With further, `curved` terms, each variable is held to its fitted range, so that an outlier cannot swamp their sums.
    """
    start, held = context.outcome.start, bool(curved)
    tolerance = _REGRESSION_TOLERANCE if subset.fold is None and not curved else _FOLD_TOLERANCE

    def fit(model: Model, rounds: int, ridge: float = 0.0, apart: tuple[str, ...] = ()) -> Procedure[list[Solution]]:
        spare = ENOUGH_ROUNDS if ridge else 0
        return fit_weights(
            context,
            subset,
            [model],
            ridge=ridge,
            rounds=rounds,
            tolerance=tolerance,
            held=held,
            spare_rounds=spare,
            with_errors=subset == EVERYONE,
            population=not curved,
            apart=apart,
        )

    offered = plain_terms(context.binning) + curved
    imputing = together([term_moments(context, subset, offered, held)] if has_gaps(context, offered) else [])
    (solution,), found = yield from both(fit(null_model(context).on(offered), 1), imputing)
    moments = next(iter(found), None)
    independent = _independent(solution.hessian)[len(start) :]
    terms = tuple(term for term, kept in zip(offered, independent, strict=True) if kept)
    notes = [
        f"The regression leaves out {term}: the other terms determine it." for term in offered if term not in terms
    ]
    model = on_imputed_terms(moments, null_model(context).on(terms)) if moments else null_model(context).on(terms)
    (solution,) = yield from fit(model, _ROUNDS_ALONE if context.study.search.regression_only else _REGRESSION_ROUNDS)
    moving = np.abs(solution.step[len(start) :][: len(terms)])
    ridge = 0.0
    if moving.max(initial=0) > min(_SEPARATED * tolerance, _PLAINLY_SEPARATED):
        named = ", ".join(term for term, step in zip(terms, moving, strict=True) if step > moving.max() / 3)
        notes.append(f"The outcome is separated by {named}, so the regression takes a light ridge penalty.")
        ridge = RIDGE
        (solution,) = yield from fit(model, _RIDGE_ROUNDS, ridge)
    model = model.at(solution.parameters)
    if moments and subset == EVERYONE and not curved and (sloped := with_own_slope(moments, model)) != model:
        # Imputation also bends a hazard over time. So the weights come from a fit in which it has a baseline apart.
        lacking = tuple(sorted(sloped.terms[-1].variables))
        strata = [(), lacking] if context.outcome.hazard_intervals else [()]
        fits = [each for (each,) in (yield from together(fit(sloped, _RIDGE_ROUNDS, ridge, own) for own in strata))]
        own = len(start) + len(terms)
        model = sloped.at([*fits[-1].parameters[:own], *fits[0].parameters[own:]])
        solution = replace(fits[-1], loss=fits[0].loss)
    fitted = _with_errors(context, model, solution, ridge, held, moments)
    if context.outcome.is_weighted:
        # Its loss must be the search's, to be set beside the other scores'.
        (searched,) = yield from fit_weights(context, subset, [model], ridge=0, rounds=1, held=held, spare_rounds=0)
        fitted = replace(fitted, loss=searched.first_loss)
    return Regression(fitted, tuple(notes))


def _independent(hessian: Floats) -> list[bool]:
    """Which columns add something to those before them."""
    left, kept = hessian.copy(), []
    for index, own in enumerate(hessian.diagonal()):
        kept.append(bool(left[index, index] > 1e-9 * own + 1e-7))
        if kept[-1]:
            left[index:, index:] -= np.outer(left[index:, index], left[index, index:] / left[index, index])
    return kept


def _with_errors(
    context: StudyContext, model: Model, solution: Solution, ridge: float, held: bool, moments: Moments | None
) -> Fitted:
    outcome, design = context.outcome, designs_of(context).of(model.terms, held)
    count = len(outcome.start)
    score = imputed_score(moments, model, "linear") if moments else score_of(context, model, "linear", held)
    dispersion = outcome.dispersion(solution.loss, solution.patients - len(solution.parameters))
    covariance = outcome.unit**2 * solution.covariance(dispersion, ridges(model, ridge))
    of_imputation = outcome.unit**2 * imputation_variances(moments, model) if moments else 0
    errors = (np.sqrt(np.abs(covariance.diagonal()[count:]) + of_imputation) / design.scale)[: len(score.terms)]
    level_of = np.concatenate([np.arange(count) == 0, -design.centre / design.scale])
    # Beside the sites' own intercepts, the one fitted here is not the one that is published.
    shared = count and context.study.search.baseline == "common"
    update = {
        "terms": tuple(
            each.model_copy(update={"error": float(error)}) for each, error in zip(score.terms, errors, strict=True)
        ),
        "intercept_error": float(np.sqrt(abs(level_of @ covariance @ level_of))) if shared else None,
    }
    return Fitted(score.model_copy(update=update), solution.loss, has_intercept=bool(shared) and not moments)
