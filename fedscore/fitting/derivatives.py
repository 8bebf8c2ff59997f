"""The queries for Newton's method: the loss of some models, with its gradient and Hessian."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.model import Model
from fedscore.fitting.predictions import linear_predictors
from fedscore.fitting.scored import Predictions, demands_of
from fedscore.fitting.site_likelihood import site_likelihood, term_values
from fedscore.outcomes.likelihood_terms import Likelihood, LikelihoodTerms
from fedscore.study.search import Baseline
from fedscore.terms import Term

Trials: TypeAlias = tuple[tuple[int, tuple[float, ...]], ...]
"""Each is a line of predictions or a stratum, with the nuisance parameters and the slope at which it is tried."""


class Curvatures(NamedTuple):
    """Each model's loss, gradient and Hessian. Models with fewer parameters than the largest end in zeros."""

    patients: Floats
    loss: Floats
    gradient: Floats
    """Minus the gradient of the loss."""
    hessian: Floats


class Derivatives(Query[Curvatures]):
    """For each model: the loss, and its gradient and Hessian in the weights, summed over a subset."""

    name = "derivatives"
    Answer = Curvatures

    subset: Subset
    models: tuple[Model, ...]
    held: bool = True
    """Whether variables are held to their fitted ranges."""

    def answer(self, site: Site) -> Curvatures:
        terms = self._terms()
        values = term_values(site, terms, self.subset, self.held)
        at = site_likelihood(site, (self.subset,))
        line = {term: index for index, term in enumerate(terms)}
        designs = (values if model.terms == terms else values[[line[t] for t in model.terms]] for model in self.models)
        likelihoods = (
            (line, at(model.weights @ own, model.nuisance), own)
            for line, (model, own) in enumerate(zip(self.models, designs, strict=True))
            if values.shape[1]
        )
        return _curvatures(likelihoods, [len(model.parameters) for model in self.models], values.shape[1])

    def demands(self) -> Demands:
        return self.subset.demands(self._terms(), len(self.models))

    def _terms(self) -> tuple[Term, ...]:
        return tuple(dict.fromkeys(term for model in self.models for term in model.terms))


class Recalibration(Query[Curvatures]):
    """For each score: the loss, and its gradient and Hessian in an intercept and one slope for the whole score."""

    name = "recalibration"
    Answer = Curvatures

    predictions: Predictions
    trials: Trials
    baseline: Baseline | None = None

    def answer(self, site: Site) -> Curvatures:
        rows, eta = linear_predictors(site, self.predictions)
        at = site_likelihood(site, tuple(scored.subset for scored in self.predictions), self.baseline)
        return recalibration_sums(
            self.trials, {line: (at, own) for line, own in enumerate(eta) if len(rows)}, len(rows)
        )

    def demands(self) -> Demands:
        return demands_of(self.predictions)


def recalibration_sums(trials: Trials, lines: Mapping[int, tuple[Likelihood, Floats]], patients: int) -> Curvatures:
    """The derivatives in the nuisance parameters and one slope, given each line's likelihood and linear predictors.

    A line that has no patients here is left out, and its trials get zeros.
    """

    def tried(line: int, parameters: tuple[float, ...]) -> tuple[LikelihoodTerms, Floats]:
        at, eta = lines[line]
        return at(parameters[-1] * eta, np.array(parameters[:-1])), eta[None]

    likelihoods = ((place, *tried(*trial)) for place, trial in enumerate(trials) if trial[0] in lines)
    return _curvatures(likelihoods, [len(parameters) for _, parameters in trials], patients)


def _curvatures(
    likelihoods: Iterable[tuple[int, LikelihoodTerms, Floats]], sizes: list[int], patients: int
) -> Curvatures:
    count, most = len(sizes), max(sizes)
    sums = Curvatures(
        np.array([float(patients)]), np.zeros(count), np.zeros((count, most)), np.zeros((count, most, most))
    )
    for line, likelihood, columns in likelihoods:
        size = sizes[line]
        sums.loss[line] = likelihood.loss
        sums.gradient[line, :size], sums.hessian[line, :size, :size] = likelihood.derivatives(columns)
    return sums
