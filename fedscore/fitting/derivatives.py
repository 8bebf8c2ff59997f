"""The queries for Newton's method: the loss of some models, with its gradient and Hessian."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple, TypeAlias

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.federation.context import StudyContext, once_for_all_sites
from fedscore.federation.query import Demands, Query
from fedscore.federation.site import Site
from fedscore.federation.subsets import Subset
from fedscore.fitting.design import Design, designs_of
from fedscore.fitting.model import Model
from fedscore.fitting.predictions import linear_predictors
from fedscore.fitting.scored import Predictions, demands_of
from fedscore.fitting.site_likelihood import site_likelihood, stratum_likelihoods
from fedscore.outcomes.likelihood_terms import Likelihood, LikelihoodTerms, score_products
from fedscore.study.search import Baseline

Trials: TypeAlias = tuple[tuple[int, tuple[float, ...]], ...]
"""Each is a line of predictions or a stratum, with the nuisance parameters and the slope at which it is tried."""


class Curvatures(NamedTuple):
    """Each model's loss, gradient and Hessian. Models with fewer parameters than the largest end in zeros."""

    patients: Floats
    loss: Floats
    gradient: Floats
    """Minus the gradient of the loss."""
    hessian: Floats
    products: Floats
    """Of each patient's part in the gradient, for a sandwich variance. Each is empty unless that is wanted."""


class Tried(NamedTuple):
    """One model's likelihood at a site."""

    line: int
    likelihood: LikelihoodTerms
    columns: Floats
    rows: Integers


class Derivatives(Query[Curvatures]):
    """For each model: the loss, and its gradient and Hessian in the weights, summed over a subset."""

    name = "derivatives"
    Answer = Curvatures

    subset: Subset
    models: tuple[Model, ...]
    held: bool = True
    """Whether variables are held to their fitted ranges."""
    robust: bool = False
    """Whether the sums for a sandwich variance are wanted."""
    population: bool = False
    """Whether the likelihood is the one that is weighted to the population, and not the search's."""
    apart: tuple[str, ...] = ()
    """The patients who lack any of these predictors are a stratum, with a baseline of their own."""

    def answer(self, site: Site) -> Curvatures:
        rows, strata = site.rows(self.subset), stratum_likelihoods(site, self.subset, self.apart, self.population)
        plan = _plan(self, site.context)
        values = plan.shared.values(site.cohort.columns, rows) if plan.shared else np.zeros((0, len(rows)))

        def tried() -> Iterator[Tried]:
            for line, (source, weights, nuisance) in enumerate(plan.models):
                own = source.values(site.cohort.columns, rows) if isinstance(source, Design) else values[source]
                for places, at in strata:
                    columns = own[:, places]
                    yield Tried(line, at(weights @ columns, nuisance), columns, rows[places])

        sizes = [len(model.parameters) for model in self.models]
        return curvatures(site, tried(), sizes, len(rows), self.robust)

    def demands(self) -> Demands:
        terms = tuple(term for model in self.models for term in (*model.terms, *model.imputed_terms))
        return self.subset.demands(terms, len(self.models))


class _Plan(NamedTuple):
    """What a `Derivatives` query needs that rests on no patient."""

    shared: Design | None
    """Of the terms of the models that impute nothing."""
    models: list[tuple[Design | slice | Integers, Floats, Floats]]
    """Each model's own design or its lines of the shared one, its weights, and its nuisance parameters."""


@once_for_all_sites
def _plan(query: Derivatives, context: StudyContext) -> _Plan:
    designs = designs_of(context)
    terms = tuple(dict.fromkeys(term for model in query.models if not model.imputation for term in model.terms))
    line = {term: index for index, term in enumerate(terms)}

    def source(model: Model) -> Design | slice | Integers:
        if model.imputation:
            return designs.imputed(model.terms, model.imputation, query.held)
        return slice(None) if model.terms == terms else np.array([line[term] for term in model.terms], np.intp)

    models = [(source(model), model.weights, model.nuisance) for model in query.models]
    return _Plan(designs.of(terms, query.held) if terms else None, models)


class Recalibration(Query[Curvatures]):
    """For each score: the loss, and its gradient and Hessian in an intercept and one slope for the whole score."""

    name = "recalibration"
    Answer = Curvatures

    predictions: Predictions
    trials: Trials
    baseline: Baseline | None = None
    population: bool = False
    """As for `Derivatives`."""

    def answer(self, site: Site) -> Curvatures:
        rows, eta = linear_predictors(site, self.predictions, as_fitted=True)
        at = site_likelihood(site, tuple(scored.subset for scored in self.predictions), self.baseline, self.population)
        return recalibration_sums(
            site, self.trials, {line: (at, own, rows) for line, own in enumerate(eta) if len(rows)}, len(rows)
        )

    def demands(self) -> Demands:
        return demands_of(self.predictions)


def recalibration_sums(
    site: Site, trials: Trials, lines: Mapping[int, tuple[Likelihood, Floats, Integers]], patients: int
) -> Curvatures:
    """The derivatives in the nuisance parameters and one slope, from each line's likelihood, linear predictor and rows.

    A line that has no patients here is left out, and its trials get zeros.
    """

    def tried(place: int, line: int, parameters: tuple[float, ...]) -> Tried:
        at, eta, rows = lines[line]
        return Tried(place, at(parameters[-1] * eta, np.array(parameters[:-1])), eta[None], rows)

    likelihoods = (tried(place, *trial) for place, trial in enumerate(trials) if trial[0] in lines)
    sizes = [len(parameters) for _, parameters in trials]
    return curvatures(site, likelihoods, sizes, patients, site.context.outcome.robust)


def curvatures(site: Site, likelihoods: Iterable[Tried], sizes: list[int], patients: int, robust: bool) -> Curvatures:
    """The answer, given each model's number of parameters. A model that is not among the likelihoods gets zeros."""
    count, most = len(sizes), max(sizes)
    matrices = (np.zeros((count, size, size)) for size in (most, most * robust))
    sums = Curvatures(np.array([float(patients)]), np.zeros(count), np.zeros((count, most)), *matrices)
    for line, likelihood, columns, rows in likelihoods:
        size = sizes[line]
        gradient, hessian = likelihood.derivatives(columns)
        sums.loss[line] += likelihood.loss
        sums.gradient[line, :size] += gradient
        sums.hessian[line, :size, :size] += hessian
        if robust:
            sums.products[line, :size, :size] += score_products(likelihood.scores(columns), site.cohort, rows)
    return sums
