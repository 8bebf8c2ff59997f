"""Refitting one score of a private study on all the real patients, with intervals for its weights."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.design import designs_of
from fedscore.fitting.fitted import score_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.model import Model, null_model
from fedscore.fitting.newton import ENOUGH_ROUNDS
from fedscore.fitting.weights import fit_weights
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Score
from fedscore.search.cards.points import Rounding
from fedscore.search.cards.search import card_of
from fedscore.search.constraints import constraints_of
from fedscore.search.finalists import Finalist
from fedscore.search.penalties import RIDGE
from fedscore.search.quadratic import Quadratic
from fedscore.synthesis.calibration import levelled
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.synthesis.refitting import Refitted, refit_weights
from fedscore.terms import Program, Term


def refit_score(
    synthetic: SyntheticPatients, score: Score, points: Sequence[tuple[Term, int]], allowance: Allowance
) -> Procedure[tuple[Score, dict[str, Estimate]]]:
    """The score on the same terms, and each row's weight without rounding or shrinkage. A card has its `points`."""
    context = synthetic.context
    weighted = dict[Term, float](points or ((each.term, each.weight) for each in score.terms))
    terms, start = tuple(weighted), null_model(context).on(tuple(weighted))
    (solution,) = synthetic.run(fit_weights(context, EVERYONE, [start], ridge=RIDGE, rounds=ENOUGH_ROUNDS))
    start = Model(terms=terms, parameters=tuple(solution.parameters.tolist()))
    refitted = yield from refit_weights(synthetic, start, allowance)
    form = FORMS[score.form]
    weights = refitted.weights_for(form)
    if not form.has_standard_errors:
        signs = np.array([constraints_of(context).sign(term) or 0 for term in terms])
        weights = np.where(weights * signs < 0, start.weights * (start.weights * signs > 0), weights)
    model = Model(terms=terms, parameters=(*start.nuisance.tolist(), *weights.tolist()))
    if points:
        quadratic = Quadratic.at_optimum(terms, replace(solution, parameters=np.array(model.parameters)), 1, 0)
        finalist = Finalist(quadratic, 0, tuple(1 if worth > 0 else -1 for worth in weighted.values()))
        score = card_of(context, Rounding(context).of(finalist, keep_terms=True))
    else:
        score = score_of(context, model, score.form)
    estimates = _row_weights(synthetic, context, score, terms, refitted)
    if form.has_standard_errors:
        errors = np.sqrt(refitted.covariance.diagonal()) * context.outcome.unit / designs_of(context).of(terms).scale
        rows = (each.model_copy(update={"error": float(own)}) for each, own in zip(score.terms, errors, strict=True))
        score = score.model_copy(update={"terms": tuple(rows)})
    return levelled(synthetic, score), estimates


def _row_weights(
    synthetic: SyntheticPatients, context: StudyContext, score: Score, terms: tuple[Term, ...], refitted: Refitted
) -> dict[str, Estimate]:
    """The refitted weights as those of the score's own rows, which for a card are bands and not steps."""
    rows, everyone = [each.term for each in score.terms if each.weight], np.arange(synthetic.size)
    on_rows = Program.of(rows, score.predictors).run(synthetic.cohort.columns, everyone)
    on_terms = designs_of(context).of(terms).values(synthetic.cohort.columns, everyone)
    turn: Floats = context.outcome.unit * np.linalg.lstsq((on_rows.T - on_rows.mean(axis=1)), on_terms.T)[0]
    variances = (turn @ refitted.covariance @ turn.T).diagonal()
    return {
        str(row): Estimate.around(value, variance) if variance else Estimate()
        for row, value, variance in zip(rows, turn @ refitted.unbiased, variances, strict=True)
    }
