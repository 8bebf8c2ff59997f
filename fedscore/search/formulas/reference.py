"""The reference model: a regression on many terms, shrunk by empirical Bayes, which formulas are chosen to match.

This is projection predictive selection. The reference has already discounted what each term owes to chance, so a
choice against it keeps the many small effects that a test of each would drop.
"""

from dataclasses import replace

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.search.quadratic import Quadratic

_DEGREES_OF_FREEDOM = 3
"""Of the Student's t prior on each weight. Its heavy tails leave a few strong effects whole among many weak ones."""

_USUAL_VARIANCE, _USUAL_WEIGHT = 0.02, 0.5
"""The prior variance of a weight where the data say nothing of it, and how many measured weights that counts as."""

_STRONG = 2.0
"""A weight that the search has taken so far keeps a prior as wide: near separation, curvature understates evidence."""

_UPDATES = 12
"""Of the prior's scales. The predictions settle long before the scales do."""


def reference_weights(hessian: Floats, target: Floats, families: Integers, least: Floats | float = 0.0) -> Floats:
    """The posterior means of weights whose log likelihood is `target·β − β·hessian·β / 2`.

    The weights of one family share the scale of their prior, which is estimated by MacKay's fixed point. `least` is
    a floor for each one's prior variance.
    """
    relative, variance = np.ones(len(target)), np.full(len(target), _USUAL_VARIANCE)
    for _ in range(_UPDATES):
        relative = relative / np.maximum(1, least * relative / variance)
        precision = relative / variance
        covariance = np.linalg.inv(hessian + np.diag(precision))
        weights, uncertainty = covariance @ target, covariance.diagonal()
        squares = np.bincount(families, relative * weights**2) + _USUAL_WEIGHT * _USUAL_VARIANCE
        measured = np.bincount(families, (1 - precision * uncertainty).clip(0)) + _USUAL_WEIGHT
        variance = (squares / measured)[families]
        relative = (_DEGREES_OF_FREEDOM + 1) / (_DEGREES_OF_FREEDOM + (weights**2 + uncertainty) / variance)
    return weights


def shrunk(quadratic: Quadratic, places: Integers, families: Integers, units: Floats) -> Quadratic:
    """The loss as it would be if the outcomes were just what the reference on the terms at `places` expects.

    The prior is on each weight divided by its entry in `units`.
    """
    hessian, target = quadratic.profile
    hessian = hessian - quadratic.ridge * np.eye(len(target))
    own = hessian[np.ix_(places, places)] * np.outer(units, units)
    found = quadratic.model.weights[places] / units
    least = np.where(np.abs(found) > _STRONG, found**2, 0)
    weights = units * reference_weights(
        own / quadratic.dispersion, target[places] * units / quadratic.dispersion, families, least
    )
    change = np.concatenate([0 * quadratic.model.nuisance, hessian[:, places] @ weights - target])
    return replace(quadratic, gradient=quadratic.gradient + change)
