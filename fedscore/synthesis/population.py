"""Synthetic predictors as a stand-in for the patients: what a gradient should be, and how best to measure one."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedscore.arrays import Columns, Flags, Floats
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.contributions import lengths
from fedscore.outcomes.row_models import Nuisance
from fedscore.synthesis.basis import Basis
from fedscore.synthesis.dependence import Dependence
from fedscore.synthesis.features import Features
from fedscore.synthesis.queries import NoisedGradient

_SIMPSON = ((0.0, 1 / 6), (0.5, 4 / 6), (1.0, 1 / 6))
"""Places along a step, with their weights, at which the information is averaged."""
_WHITENING_RIDGE = 0.1
"""Keeps the whitening mild where the synthetic patients' columns are all but collinear, as the real ones may not be."""
_UNSHORTENED = (0.15, 0.95)
"""The share of patients whose features fit within the bound as they are: where the noise is large, and where small."""


@dataclass(frozen=True, eq=False)
class Population:
    """Synthetic patients' predictors, and a model's columns on them."""

    context: StudyContext
    columns: Columns
    basis: Basis
    patients: float
    """The real patients whom they stand for."""
    dependence: Dependence

    @cached_property
    def size(self) -> int:
        """How many synthetic patients there are."""
        return len(next(iter(self.columns.values())))

    @cached_property
    def values(self) -> Floats:
        """A line for each column of the basis."""
        return self.basis.features().values(self.context.binning, self.columns, self.size)

    @cached_property
    def correlated(self) -> Flags:
        """Whether each column's correlations were measured."""
        measured = {name: np.array(own.shapes) for name, own in self.dependence.items()}
        shapes = zip(self.basis.owners, self.basis.shapes, strict=True)
        found = [
            name in measured and np.isclose(measured[name], shape, atol=1e-5).all(axis=1).any()
            for name, shape in shapes
        ]
        return np.pad(np.array(found, bool), (0, len(self.basis) - len(found)))

    @cached_property
    def _centred(self) -> Floats:
        """The columns less their means, in single precision, which is twice as quick and ample for a Hessian."""
        return np.asarray(self.values - self.values.mean(axis=1, keepdims=True), np.float32)

    @cached_property
    def _loadings(self) -> dict[int, Floats]:
        return {}

    def hessian(self, weights: Floats) -> Floats:
        """The real patients' expected Hessian in the columns' weights, with the intercept at its best."""
        eta, model = weights @ self.values, self.context.outcome.rows
        information = model.information(eta, model.nuisance(eta))
        scaled, means = self._centred * np.sqrt(information, dtype=np.float32), _means(self._centred, information)
        return np.asarray(
            (scaled @ scaled.T - information.sum() * np.outer(means, means)) * (self.patients / self.size)
        )

    def jacobian(self, query: NoisedGradient, start: Floats, end: Floats) -> Floats:
        """The matrix that turns `end − start` into the expected total of a query at `start`, were `end` the truth."""
        model, first, last = self.context.outcome.rows, start @ self.values, end @ self.values
        if id(query) not in self._loadings:
            self._loadings[id(query)] = query.loadings(self.context, self.columns, first).astype(np.float32)
        loadings, values = self._loadings[id(query)], self._centred
        weights, through_level = np.zeros(self.size, np.float32), np.zeros((len(loadings), len(start)))
        for place, share in _SIMPSON:
            eta = first + place * (last - first)
            nuisance = model.nuisance(eta).model_copy(update={"limit": query.nuisance.limit})
            information = (share * model.information(eta, nuisance)).astype(np.float32)
            weights += information
            through_level += np.outer(loadings @ information, _means(values, information))
        return np.asarray(((loadings * weights) @ values.T - through_level) * (self.patients / self.size))

    def whitened(
        self, eta: Floats, nuisance: Nuisance, scales: Floats, leniency: float, *, correlated: bool = True
    ) -> Features:
        """The features for a gradient: uncorrelated, each with its scale, and together about as long as the bound.

        A column with a scale of 0 is left out.
        """
        model, chosen = self.context.outcome.rows, np.flatnonzero(scales)
        values, information, reach = self.values[chosen], model.information(eta, nuisance), model.reach(eta, nuisance)
        mixing = np.diag(scales[chosen])
        if correlated:
            mixing = mixing @ whitening(values, information)
        bound, centre = bound_and_centre(mixing @ values, information, reach, leniency)
        return self.basis.features(mixing @ np.eye(len(scales))[chosen] / bound, centre / bound)


def leniency_at(noise: float) -> float:
    """How loosely to bound contributions, from 0 to 1, given the noise's variance over that of sampling."""
    return 1 / (1 + 2 * noise)


def bound_and_centre(features: Floats, information: Floats, reach: Floats, leniency: float) -> tuple[float, Floats]:
    """The length at which features are shortened, and their means under the weights that patients then have."""
    centre, bound = _means(features, information), 1.0
    for _ in range(2):
        reaches = lengths(features - centre[:, None]) * reach
        bound = max(float(np.quantile(reaches, np.interp(leniency, (0, 1), _UNSHORTENED))), 1e-9)
        centre = _means(features, information / np.maximum(reaches, bound))
    return bound, centre


def whitening(values: Floats, weights: Floats, ridge: float = _WHITENING_RIDGE) -> Floats:
    """The matrix that makes the lines about uncorrelated under these weights, and changes each of them least."""
    covariance = np.atleast_2d(np.cov(values, aweights=weights + 1e-12, bias=True))
    spreads = np.sqrt(np.maximum(covariance.diagonal(), 1e-12))
    variances, vectors = np.linalg.eigh(covariance / np.outer(spreads, spreads))
    return np.asarray((vectors / np.sqrt(np.maximum(variances, 0) + ridge)) @ vectors.T / spreads)


def _means(values: Floats, weights: Floats) -> Floats:
    return np.asarray(values @ weights.astype(values.dtype) / max(weights.sum(), 1e-30))
