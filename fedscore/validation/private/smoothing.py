"""Smoothing the leading figure along a front, by Gaussian-process regression with empirical Bayes.

A score's figure on the held-out patients is its figure on the synthetic ones, plus a difference. Scores that predict
alike have like differences, so a few noised measurements tell of them all.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from fedscore.arrays import Floats, Integers

_LEVEL = 0.25
"""The prior's standard deviation for a difference that all scores share, as a share of the mean figure."""
_STRETCH = 0.35
"""For one that is in proportion to how much better than the others a score does on the synthetic patients."""
_OVERFIT = 0.004
"""For one that grows with the logarithm of a score's size, as a share of the mean figure."""
_OWN = np.array([0.015, 0.03, 0.06])
"""For each score's own, likewise. The measurements weigh these against each other."""


class Posterior(NamedTuple):
    """What is known of each score's figure."""

    mean: Floats
    covariance: Floats


def smooth(
    synthetic: Floats, correlation: Floats, sizes: Floats, measured: Integers, values: Floats, variances: Floats
) -> Posterior:
    """The scores' figures, given the `values` of the `measured` ones with the variances of their noise.

    `correlation` is that of the scores' linear predictors.
    """
    scale, better, larger = synthetic.mean(), synthetic - synthetic.mean(), np.log(sizes) - np.log(sizes).mean()
    shared = (_LEVEL * scale) ** 2 + _STRETCH**2 * np.outer(better, better)
    shared += (_OVERFIT * scale) ** 2 * np.outer(larger, larger)
    differences, means, covariances, evidence = values - synthetic[measured], [], [], []
    for own in _OWN * scale:
        prior = shared + own**2 * correlation
        seen = prior[np.ix_(measured, measured)] + np.diag(variances + 1e-12 * scale**2)
        gain = np.linalg.solve(seen, prior[measured]).T
        means.append(synthetic + gain @ differences)
        covariances.append(prior - gain @ prior[measured])
        evidence.append(-(differences @ np.linalg.solve(seen, differences) + np.linalg.slogdet(seen)[1]) / 2)
    weights = softmax(evidence)
    mean = weights @ np.array(means)
    spread = (np.outer(each - mean, each - mean) + own for each, own in zip(means, covariances, strict=True))
    return Posterior(mean, np.tensordot(weights, np.array(list(spread)), 1))
