"""Refitting one score of a private study on all the real patients, with intervals for its weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.development.imputing import for_later_gaps
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, metered
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.design import designs_of
from fedscore.fitting.fitted import score_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.model import Model, null_model
from fedscore.fitting.newton import ENOUGH_ROUNDS, Solution
from fedscore.fitting.weights import fit_weights
from fedscore.imputation.models import (
    flattening_of_all,
    has_gaps,
    imputation_variances,
    imputed_score,
    on_imputed_terms,
    with_indicators,
    with_own_slope,
)
from fedscore.imputation.moments import Moments
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.scores.shapes import reads_a_value
from fedscore.search.cards.points import Rounding
from fedscore.search.cards.search import card_of
from fedscore.search.cards.unmeasured_points import moments_for_points
from fedscore.search.constraints import constraints_of
from fedscore.search.finalists import Finalist
from fedscore.search.penalties import RIDGE
from fedscore.search.quadratic import Quadratic
from fedscore.synthesis.calibration import levelled
from fedscore.synthesis.noised_moments import noised_moments
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.synthesis.refitting import Refitted, refit_weights
from fedscore.terms import Program, Term

_MOMENTS_SHARE = 0.2
"""Of the allowance, for the imputation of a formula or a regression that has gaps."""


def refit_score(
    synthetic: SyntheticPatients, score: Score, points: Sequence[tuple[Term, int]], allowance: Allowance
) -> Procedure[tuple[Score, dict[str, Estimate]]]:
    """The score on the same terms, and each row's weight without rounding or shrinkage. A card has its `points`."""
    context, form = synthetic.context, FORMS[score.form]
    weighted = dict[Term, float](points or ((each.term, each.weight) for each in score.terms))
    moments = None
    if form.has_equations and has_gaps(context, weighted):
        moments, spent = yield from metered(noised_moments(synthetic, weighted, allowance * _MOMENTS_SHARE))
        allowance = replace(allowance, rho=allowance.rho - spent)
    start, solution = synthetic.run(_on_synthetic(context, tuple(weighted), moments))
    if moments and form.has_standard_errors:
        start = with_own_slope(moments, start)
    terms = start.terms
    refitted = yield from refit_weights(synthetic, start, allowance)
    if moments and form.has_standard_errors and context.outcome.hazard_intervals:
        refitted = refitted.times(1 / (1 - flattening_of_all(moments, start)))
    variances = refitted.covariance.diagonal()[: len(weighted)]
    weights = refitted.weights_for(form)
    if not form.has_standard_errors:
        signs = np.array([constraints_of(context).sign(term) or 0 for term in terms])
        weights = np.where(weights * signs < 0, start.weights * (start.weights * signs > 0), weights)
    model = start.at([*start.nuisance, *weights])
    if points:
        quadratic = Quadratic.at_optimum(terms, replace(solution, parameters=np.array(model.parameters)), 1, 0)
        finalist = Finalist(quadratic, 0, tuple(1 if weighted.get(term, 0) > 0 else -1 for term in terms))
        rounding = Rounding(context, synthetic.run(moments_for_points(context, EVERYONE, [finalist])))
        score = card_of(context, rounding.of(finalist, keep_terms=True))
    elif moments:
        score = imputed_score(moments, model, score.form)
    else:
        score = score_of(context, model, score.form)
    (score,) = synthetic.run(for_later_gaps(context, EVERYONE, [score]))
    estimates = _row_weights(synthetic, score, model, refitted)
    if form.has_standard_errors:
        if moments:
            variances = variances + imputation_variances(moments, model)[: len(weighted)]
        errors = np.sqrt(variances) * context.outcome.unit / designs_of(context).of(tuple(weighted)).scale
        rows = (each.model_copy(update={"error": float(own)}) for each, own in zip(score.terms, errors, strict=True))
        score = score.model_copy(update={"terms": tuple(rows)})
    return levelled(synthetic, score), estimates


def _on_synthetic(
    context: StudyContext, terms: tuple[Term, ...], moments: Moments | None
) -> Procedure[tuple[Model, Solution]]:
    """The terms, and those for their gaps, as they fit the synthetic patients."""
    model = null_model(context).on(terms)
    model = on_imputed_terms(moments, model) if moments else with_indicators(context, model)
    (solution,) = yield from fit_weights(context, EVERYONE, [model], ridge=RIDGE, rounds=ENOUGH_ROUNDS)
    return model.at(solution.parameters), solution


def _row_weights(synthetic: SyntheticPatients, score: Score, model: Model, refitted: Refitted) -> dict[str, Estimate]:
    """The refitted weights as those of the score's own rows, which for a card are bands and not steps."""
    context, columns, everyone = synthetic.context, synthetic.cohort.columns, np.arange(synthetic.size)
    rows = [each.term for each in score.terms if each.weight]
    for_gaps = [term for term in model.terms if model.imputation and not reads_a_value(term)]
    on_rows = Program.of([*rows, *for_gaps], score.predictors, model.imputation).run(columns, everyone)
    on_terms = designs_of(context).imputed(model.terms, model.imputation).values(columns, everyone)
    turn: Floats = (
        context.outcome.unit * np.linalg.lstsq((on_rows.T - on_rows.mean(axis=1)), on_terms.T)[0][: len(rows)]
    )
    variances = (turn @ refitted.covariance @ turn.T).diagonal()
    return {
        str(row): Estimate.around(value, variance) if variance else Estimate()
        for row, value, variance in zip(rows, turn @ refitted.unbiased, variances, strict=True)
    }
