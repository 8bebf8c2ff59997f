"""The competing events' hazard of a private study's cause-specific scores, from synthetic patients of its own."""

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure
from fedscore.fitting.causes import competing_part, weighed_terms
from fedscore.fitting.design import designs_of
from fedscore.fitting.forms import FORMS
from fedscore.fitting.model import Model
from fedscore.outcomes.cause_parts import joined
from fedscore.scores.score import Score
from fedscore.synthesis.calibration import levelled, shift_of
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.synthesis.refitting import refit_weights
from fedscore.validation.weight_intervals import as_binned

_RIDGE = 1e-6
"""As a share of each term's own variance, for terms that the others determine."""


def with_competing(synthetic: SyntheticPatients, score: Score, like: Score | None = None) -> Score:
    """An event's score with its competing part, if the study has one. It asks the hospitals nothing.

    `like` is a competing part that has been fitted to the real patients. It is followed as far as it goes.
    """
    if not (competing := synthetic.competing):
        return score
    eta = _modelled(competing)
    if like:
        weights, values, _ = _projected(competing, _values(competing, like), eta)
        eta = eta - weights @ values + competing.eta(like)
    weights, values, hessian = _projected(competing, _values(competing, score), eta)
    errors = None
    if like and weighed_terms(like) == weighed_terms(score) and all(each.error for each in like.terms):
        errors = np.array([each.error for each in like.terms])
    part = competing_part(score, weights, values.mean(axis=1), hessian, errors)
    part = levelled(competing, part, shift_of(competing, like) if like else 0)
    return joined(score, part, synthetic.real.outcome.declared.horizon or (synthetic.real.outcome.horizon or 0,))


def refit_competing(competing: SyntheticPatients, score: Score, allowance: Allowance) -> Procedure[Score]:
    """Two rounds, for a competing part on the score's terms. Its weights are not rounded."""
    terms = tuple(as_binned(score, term) for term in weighed_terms(score))
    imputation = None if score.has_points else score.with_shifts({}).used_imputation
    plain = score.model_copy(update={"form": "linear"})
    weights, values, hessian = _projected(competing, _values(competing, score), _modelled(competing))
    scale = designs_of(competing.context).of(terms).scale
    start = Model(terms=terms, parameters=tuple(weights * scale), imputation=imputation)
    refitted = yield from refit_weights(competing, start, allowance)
    errors = np.sqrt(refitted.covariance.diagonal()) / scale if FORMS[score.form].has_standard_errors else None
    weights = refitted.weights_for(FORMS[score.form]) / scale
    return levelled(competing, competing_part(plain, weights, values.mean(axis=1), hessian, errors))


def _modelled(competing: SyntheticPatients) -> Floats:
    return np.asarray(competing.model.effects.values(competing.drawn_on, competing.cohort.columns, competing.size)[0])


def _values(competing: SyntheticPatients, score: Score) -> Floats:
    if not (terms := weighed_terms(score)):
        return np.zeros((0, competing.size))
    return score.program(terms).run(competing.cohort.columns, np.arange(competing.size))


def _projected(competing: SyntheticPatients, values: Floats, eta: Floats) -> tuple[Floats, Floats, Floats]:
    """The weights that come nearest to a linear predictor, the terms' values, and the real patients' Hessian."""
    rows = competing.real.outcome.rows
    information = rows.information(eta, rows.nuisance(eta)) * competing.real.binning.patients / competing.size + 1e-12
    centred = values - (values @ information / information.sum())[:, None]
    hessian = (centred * information) @ centred.T
    ridged = hessian + np.diag(_RIDGE * hessian.diagonal() + 1e-12)
    return np.linalg.solve(ridged, centred @ (information * eta)), values, hessian
