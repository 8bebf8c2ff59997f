"""The posterior of the additive model's weights, given noised gradients.

All gradients come from the same patients, so together they measure one maximum-likelihood estimate, which in turn lies
a sampling error from the truth. Each predictor's prior has a size and a roughness of its own, by empirical Bayes.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.special import logsumexp

from fedscore.arrays import Floats, Integers
from fedscore.synthesis.basis import Basis
from fedscore.synthesis.population import Population
from fedscore.synthesis.queries import NoisedGradient

USUAL_EFFECT, _USUAL_JOINT_EFFECT = 0.15, 0.015
"""Before any is measured: the median standard deviation that a predictor adds to the linear predictor, or a pair."""
_SIZES = np.geomspace(0.003, 3, 16)
_SIZE_SPREAD = 1.0
"""The sizes of effect that are tried, and the standard deviation of their logarithms about the median."""
_ROUGHNESSES, _ROUGHNESS_CHANCES = np.array([0.15, 1, 6]), np.array([0.4, 0.45, 0.15])
"""Factors on the prior variance of all of a predictor's shapes but the first."""
_SETTLING_STEPS, _USUAL_STEP = 4, 0.3
_MEASURED_ERROR, _UNMEASURED_ERROR, SCALE_ERROR = 0.03, 0.08, 0.15
"""How far the synthetic patients are taken to be out: in a correlation that was measured or not, and in a variance."""
_UNSHARED = 0.2
"""The part of that error's variance that is each gradient's own, since the loss is not quite quadratic."""
_JITTER = 1e-5
"""Covers the rounding of a Hessian in single precision."""
_TESTED_SIZES = (0.03, 0.1, 0.3)
"""The effects against which no effect at all is tested."""


@dataclass(frozen=True, eq=False)
class Measurement:
    """A gradient's noised total, and the weights at which it was taken."""

    query: NoisedGradient
    weights: Floats
    total: Floats
    variance: float
    """Of the noise."""
    used: Integers | slice = field(default_factory=lambda: slice(None))
    """The entries of the total whose columns are still in the model."""


@dataclass(frozen=True, eq=False)
class Posterior:
    """A normal approximation, for the columns of a basis."""

    weights: Floats
    covariance: Floats
    prior: Floats
    """Each weight's prior variance."""
    sampling: Floats
    """The precision that the patients would give without noise."""
    measured: Floats
    """The precision with which the gradients give the maximum-likelihood estimate."""
    precision: Floats
    target: Floats
    """The log likelihood of weights β is `target·β − β·precision·β / 2`."""

    @classmethod
    def of(cls, population: Population, measurements: Sequence[Measurement], start: Floats, dispersion: float) -> Self:
        """One Gauss–Newton step from some weights. The prior, and the trust in each gradient, settle along with it."""
        weights, basis = padded(start, population.basis), population.basis
        hessian = population.hessian(weights)
        sampling = hessian / dispersion + _JITTER * np.diag(1 + hessian.diagonal() / dispersion)
        gradients = _Gradients(population, measurements, weights, hessian)
        medians = np.log([USUAL_EFFECT, _USUAL_JOINT_EFFECT])
        prior, doubt = (
            np.exp(2 * medians)[basis.is_joint * 1] * basis.variances,
            _USUAL_STEP**2 * float(np.median(hessian.diagonal())),
        )
        near = weights
        for step in range(_SETTLING_STEPS):
            measured, pull = gradients.information(near, doubt)
            through = np.linalg.solve(measured + sampling, sampling).T
            precision, target = through @ measured, through @ pull
            precision = (precision + precision.T) / 2
            if step:
                prior, medians = _prior(basis, precision, target, prior, medians)
            covariance = np.linalg.inv(precision + np.diag(1 / prior))
            weights = covariance @ target
            # Less trust shortens the step, which would raise the trust again. So each moves only half way.
            near, doubt = (near + weights) / 2, math.sqrt(doubt * covariance.diagonal() @ hessian.diagonal())
        return cls(weights, covariance, prior, sampling, measured, precision, target)

    @property
    def unmeasured(self) -> Floats:
        """The variance that noise still leaves in each column's maximum-likelihood estimate."""
        before = np.linalg.inv(np.diag(self.prior) + np.diag(1 / self.sampling.diagonal()))
        return np.linalg.inv(before + self.measured).diagonal()

    @property
    def noise_ratio(self) -> float:
        """The error that the noise adds to the predictions, over the error of sampling."""
        without = np.linalg.inv(self.sampling + np.diag(1 / self.prior))
        explained = np.sum(without * self.sampling * (1 - without.diagonal() / self.prior))
        return max(float(np.sum((self.covariance - without) * self.sampling) / max(explained, 1)), 0)

    def error_variance(self, values: Floats) -> float:
        """The variance of the fitted linear predictor over repeated studies, for the average of these patients."""
        return float(np.sum((self.covariance @ self.precision @ self.covariance) * np.cov(values)))

    def log_bayes_factor(self, basis: Basis) -> float:
        """For some effects against none, under priors that no total has shaped: of all predictors, or of one alone."""
        single = [np.flatnonzero(basis.groups == group) for group in np.unique(basis.groups[~basis.is_joint])]

        def averaged(places: Integers) -> float:
            priors = np.outer(np.square(_TESTED_SIZES), basis.variances[places])
            found = _log_evidence(self.precision[np.ix_(places, places)], self.target[places], priors)
            return float(logsumexp(found) - math.log(len(found)))

        one_alone = logsumexp([*map(averaged, single)]) - math.log(len(single))
        return float(np.logaddexp(averaged(np.flatnonzero(~basis.is_joint)), one_alone) - math.log(2))


def padded(weights: Floats, basis: Basis) -> Floats:
    """Weights from before a basis gained columns."""
    return np.pad(weights, (0, len(basis) - len(weights)))


class _Gradients:
    """The gradients as linear equations in the maximum-likelihood estimate.

    Beside noise, each is out by the error of the synthetic patients' Hessian, times the way from where it was taken to
    the estimate. All share that error, so two gradients on either side of the estimate pin it down.
    """

    def __init__(
        self, population: Population, measurements: Sequence[Measurement], weights: Floats, hessian: Floats
    ) -> None:
        self._curvatures = hessian.diagonal()
        self._starts = np.array([padded(each.weights, population.basis) for each in measurements])
        pairs = list(zip(measurements, self._starts, strict=True))
        self._jacobian = np.vstack(
            [population.jacobian(each.query, start, weights)[each.used] for each, start in pairs]
        )
        self._owner = np.repeat(np.arange(len(pairs)), [len(each.total[each.used]) for each in measurements])
        self._totals = np.concatenate([each.total[each.used] for each in measurements]) + np.sum(
            self._jacobian * self._starts[self._owner], axis=1
        )
        self._noise = np.array([each.variance for each in measurements])[self._owner]
        errors = np.where(population.correlated, _MEASURED_ERROR, _UNMEASURED_ERROR)
        scaled = self._jacobian * (errors / np.sqrt(np.maximum(hessian.diagonal(), 1e-9)))
        self._shared = scaled @ scaled.T

    def information(self, weights: Floats, doubt: float) -> tuple[Floats, Floats]:
        """The precision and the pull that they put on the estimate, if that lies near these weights."""
        steps = weights - self._starts
        # Not the Hessian's own length, which is short for a long way between two collinear columns.
        ways = steps * self._curvatures @ steps.T + doubt
        ways += _UNSHARED * np.diag(ways.diagonal())
        own = self._noise + (SCALE_ERROR * np.sum(self._jacobian * steps[self._owner], axis=1)) ** 2
        covariance = self._shared * ways[np.ix_(self._owner, self._owner)] + np.diag(own)
        weighted = cho_solve(cho_factor(covariance), self._jacobian)
        return self._jacobian.T @ weighted, self._totals @ weighted


def _prior(basis: Basis, precision: Floats, target: Floats, prior: Floats, medians: Floats) -> tuple[Floats, Floats]:
    """One step toward the normal priors that shrink each column as much as the mixture of sizes and roughnesses does.

    `medians` are the logarithms of the median effects of a predictor and of a pair, which move too.
    """
    groups = [np.flatnonzero(basis.groups == group) for group in np.unique(basis.groups)]
    joint = np.array([basis.is_joint[own[0]] for own in groups], int)
    sizes, roughness = np.repeat(_SIZES, len(_ROUGHNESSES)), np.tile(_ROUGHNESSES, len(_SIZES))
    expected = (
        np.log(np.tile(_ROUGHNESS_CHANCES, len(_SIZES))) - ((np.log(sizes) - medians[:, None]) / _SIZE_SPREAD) ** 2 / 2
    )
    covariance = np.linalg.inv(precision + np.diag(1 / prior))
    means, found, prior = covariance @ target, np.empty(len(groups)), prior.copy()
    for place, own in enumerate(groups):
        # What the totals say of this group, with the others' priors in place and its own taken out.
        inverse = np.linalg.inv(covariance[np.ix_(own, own)])
        alone = inverse - np.diag(1 / prior[own])
        tried = sizes[:, None] ** 2 * basis.variances[own] * roughness[:, None] ** (own > own[0])
        evidence = _log_evidence(alone, inverse @ means[own], tried) + expected[joint[place]]
        chances = np.exp(evidence - evidence.max())
        left = 1 / (1 + tried * np.maximum(alone.diagonal(), 0))
        prior[own], found[place] = chances @ (tried * left) / (chances @ left), chances @ np.log(sizes) / chances.sum()
    usual = np.log([USUAL_EFFECT, _USUAL_JOINT_EFFECT])
    return prior, (np.bincount(joint, found, 2) + usual) / (np.bincount(joint, None, 2) + 1)


def _log_evidence(precision: Floats, target: Floats, priors: Floats) -> Floats:
    """For each line of prior variances, the log likelihood ratio against weights of 0."""
    roots = np.sqrt(priors)
    scaled, pulls = np.eye(len(target)) + precision * roots[:, :, None] * roots[:, None, :], target * roots
    gains = np.sum(pulls * np.linalg.solve(scaled, pulls[:, :, None])[:, :, 0], axis=1)
    return np.asarray((gains - np.linalg.slogdet(scaled)[1]) / 2)
