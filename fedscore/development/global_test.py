"""A global test of whether the predictors bear on the outcome at all."""

import numpy as np
from scipy.linalg import eigh
from scipy.special import chdtrc

from fedscore.binning.bin_terms import plain_terms
from fedscore.federation.context import StudyContext
from fedscore.federation.rounds import Procedure
from fedscore.federation.subsets import EVERYONE
from fedscore.fitting.model import Model
from fedscore.fitting.weights import NULL_ROUNDS, fit_weights
from fedscore.search.quadratic import Quadratic

_RIDGE = 25.0
"""A normal prior with a standard deviation of 0.2 on each standardised weight, to find many small effects."""

_MOST_TERMS = 200
"""With more terms the test has little power, and its Hessian is large."""

_TOLERANCE = 0.02
"""A test needs its fit only to a small fraction of a unit of log likelihood."""


def global_p_value(context: StudyContext) -> Procedure[float]:
    """The penalised likelihood ratio test of a ridge regression on every predictor, against using none.

    Under the null hypothesis the statistic is a weighted sum of chi-squares, whose tail is taken by
    Satterthwaite's approximation.
    """
    terms = plain_terms(context.binning)
    if not 0 < len(terms) <= _MOST_TERMS:
        return 1.0
    null = Model(terms=(), parameters=tuple(context.outcome.start))
    without, full = yield from fit_weights(
        context,
        EVERYONE,
        [null, null.on(terms)],
        ridge=_RIDGE,
        rounds=NULL_ROUNDS,
        tolerance=_TOLERANCE,
        with_errors=True,
    )
    dispersion = context.outcome.dispersion(without.loss, without.patients)
    information, _ = Quadratic.at_optimum(terms, full, dispersion, ridge=0).profile
    variance = information
    if context.outcome.robust:
        variance = information @ full.covariance(dispersion)[-len(terms) :, -len(terms) :] @ information / dispersion
    shares = eigh(variance, information + _RIDGE * np.eye(len(terms)), eigvals_only=True).clip(0)
    if not shares.any():
        return 1.0
    scale = shares @ shares / shares.sum()
    statistic = 2 * max(without.objective - full.objective, 0) / dispersion
    return float(chdtrc(shares.sum() / scale, statistic / scale))
