"""Fitting an additive model of all predictors from a few noised gradients, each aimed by those before it."""

from dataclasses import replace
from typing import Any

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.bounded import HELD_OUT_ONE_IN, Part
from fedscore.federation.query import Query
from fedscore.federation.rounds import Procedure
from fedscore.outcomes.row_models import Nuisance
from fedscore.study.bins import RiskCurve
from fedscore.synthesis.allocation import allocate
from fedscore.synthesis.basis import Basis
from fedscore.synthesis.dependence import Dependence, draw_predictors, measure_dependence
from fedscore.synthesis.population import Population, leniency_at
from fedscore.synthesis.posterior import USUAL_EFFECT, Measurement, Posterior, padded
from fedscore.synthesis.queries import (
    RESIDUAL_SIZES,
    NoisedGradient,
    NoisedResidualSizes,
    OwnIntercept,
    residual_spread,
)

_OWN_INTERCEPT, _RESIDUAL_SIZES = 0.1, 0.06
"""Of a gradient's share, where sites have intercepts of their own, and where residuals' sizes must be counted."""
_POPULATION = 8192
_SCREENING_POPULATION = 2048
"""Synthetic patients. Screening needs few, since its predictors are independent, and it may have thousands."""
_MOST_PREDICTORS, _MOST_COLUMNS = 50, 160
"""That screening keeps: several times what any readable score asks for."""
_MOST_SCREENED, _SCREENED_A_PREDICTOR = 2 * _MOST_COLUMNS, 3
"""Shapes that screening measures, in all or, if that is more, for each predictor. Only a huge study could tell more."""
_LEAST_SIGNAL = 0.02
"""A shape is dropped if its prior variance is under this share of its sampling variance."""
_LEAST_DISPERSION = 1e-4
_MOST_EXPLAINED = 0.9
"""Of the residuals' variance, that one step is foreseen to explain. A bound that is too tight would stall the fit."""


class AdditiveFit:
    """The fit so far, with a procedure for each of its rounds."""

    population: Population
    posterior: Posterior
    _screened: Basis
    _importance: Floats

    def __init__(self, context: StudyContext, sites: int, holding_out: bool) -> None:
        self.context, study = context, context.study
        self.own_intercepts = sites > 1 and (study.search.baseline == "site" or bool(study.outcome.time))
        """Whether effects are fitted within sites."""
        self.part: Part = "training" if holding_out else "all"
        self.every_shape = Basis.of(context.binning)
        self.measurements: list[Measurement] = []
        self.dependence: Dependence = {}
        self.dispersion = 1.0
        self._patients = context.binning.patients * (1 - holding_out / HELD_OUT_ONE_IN)

    def screen(self, allowance: Allowance) -> Procedure[None]:
        """The gradient with no predictor in the model, from which the predictors and shapes that matter are kept."""
        binning, basis = self.context.binning, self.every_shape
        information = self.information(np.zeros(1))
        prior = (2 * USUAL_EFFECT) ** 2 * basis.variances * information
        most = max(_MOST_SCREENED, _SCREENED_A_PREDICTOR * len(binning.predictors))
        scales, noise = allocate(prior, prior + 1, information / allowance.variance, most)
        self._populate(basis.taking(np.flatnonzero(scales)), _SCREENING_POPULATION)
        nothing = np.zeros(len(self.population.basis))
        found = yield from self._measure(nothing, scales[scales > 0], noise, allowance, correlated=False)
        slopes = self.population.jacobian(found.query, nothing, nothing).diagonal()
        # Each predictor's effect by itself, as a variance: first of the estimates, and then less their errors.
        squares, errors = np.zeros((2, len(basis)))
        squares[scales > 0], errors[scales > 0] = (
            (found.total / slopes) ** 2,
            found.variance / slopes**2 + 1 / information,
        )
        trust = np.where(scales > 0, prior / (prior + information * errors + 1e-9), 0)
        sizes = np.bincount(basis.groups, trust * (squares - errors), len(binning.predictors)).astype(float)
        kept = self._kept(basis, sizes, information)
        self._screened, self._importance = (
            basis.taking(kept),
            np.where(scales > 0, trust**2 * squares + trust * errors, prior / information)[kept],
        )
        self.measurements.append(
            replace(found, weights=np.zeros(0), used=np.flatnonzero(np.isin(np.flatnonzero(scales), kept)))
        )

    def learn_dependence(self, allowance: Allowance) -> Procedure[None]:
        """Measure the important predictors' correlations, and with them turn the screening into a first estimate."""
        self.dependence = yield from measure_dependence(self.context, self._screened, self._importance, allowance)
        self._populate(self._screened, _POPULATION)
        self._update(Posterior.of(self.population, self.measurements, np.zeros(0), self.dispersion).weights)

    def step(self, allowance: Allowance) -> Procedure[None]:
        """One more gradient, at the present estimate, in the columns where it is worth most."""
        posterior = self.posterior
        sampling, eta = posterior.sampling.diagonal(), posterior.weights @ self.population.values
        precision = self.information(eta) / allowance.variance
        scales, noise = allocate(posterior.prior * sampling, posterior.unmeasured * sampling, precision)
        self.measurements.append((yield from self._measure(posterior.weights, scales, noise, allowance)))
        self._update(posterior.weights)

    def widen(self, basis: Basis) -> None:
        """Go on with more columns."""
        if len(basis) > len(self.population.basis):
            self.population = replace(self.population, basis=basis)
            self.posterior = Posterior.of(self.population, self.measurements, self.posterior.weights, self.dispersion)

    def rebase(self, curve: RiskCurve) -> None:
        """Go on with another baseline hazard."""
        self.context = self.context.with_curve(curve)
        self.population = replace(self.population, context=self.context)

    def trends(self) -> dict[str, float]:
        """For each number and ordered category: the z-score of its effect's first shape, positive if that rises."""
        basis, found = self.population.basis, {}
        scores = self.posterior.weights / np.sqrt(self.posterior.covariance.diagonal())
        for name in dict.fromkeys(basis.owners):
            binned, place = self.context.binning.predictors[name], basis.owners.index(name)
            if ranked := binned.ranked_bins if binned.groups else len(binned.cuts) + 1:
                found[name] = float(scores[place] * np.sign(basis.shapes[place][ranked - 1] - basis.shapes[place][0]))
        return found

    def _measure(
        self, weights: Floats, scales: Floats, noise: float, allowance: Allowance, correlated: bool = True
    ) -> Procedure[Measurement]:
        """One round: the sites' own intercepts, the residuals' sizes, and then the gradient."""
        population, rows, leniency = self.population, self.context.outcome.rows, leniency_at(noise)
        eta, model = weights @ population.values, population.basis.features(weights)
        nuisance = rows.nuisance(eta, leniency, self.dispersion)
        for_intercepts = allowance * (_OWN_INTERCEPT * self.own_intercepts)
        for_sizes = allowance * (_RESIDUAL_SIZES * rows.has_dispersion)
        for_gradient = replace(allowance, rho=allowance.rho - for_intercepts.rho - for_sizes.rho)
        at: dict[str, Any] = {"part": self.part, "model": model, "own_intercept": self.own_intercepts}
        features = population.whitened(eta, nuisance, scales, leniency, correlated=correlated)
        gradient = NoisedGradient(rho=for_gradient.rho, nuisance=nuisance, features=features, **at)
        queries: list[Query[Any]] = []
        if for_intercepts.rho:
            moving = at | {"own_intercept": bool(self.measurements), "dispersion": self.dispersion}
            information = float(rows.information(eta, nuisance).mean())
            queries.append(OwnIntercept(rho=for_intercepts.rho, nuisance=nuisance, information=information, **moving))
        if for_sizes.rho:
            unclipped = Nuisance(levels=nuisance.levels, limit=2 * RESIDUAL_SIZES.edges[-1])
            queries.append(NoisedResidualSizes(rho=for_sizes.rho, nuisance=unclipped, **at))
        *others, sums = yield [*queries, gradient]
        within = 1.0
        if for_sizes.rho:
            self.dispersion, within = residual_spread(others[-1].total, nuisance.limit)
        return Measurement(gradient, weights, sums.total / within, for_gradient.variance / within**2)

    def _update(self, start: Floats) -> None:
        last = self.measurements[-1]
        self.posterior = Posterior.of(self.population, self.measurements, start, self.dispersion)
        if self.context.outcome.rows.has_dispersion:
            explained = np.var(
                (self.posterior.weights - padded(last.weights, self.population.basis)) @ self.population.values
            )
            self.dispersion = max(
                self.dispersion - explained, (1 - _MOST_EXPLAINED) * self.dispersion, _LEAST_DISPERSION
            )

    def _populate(self, basis: Basis, size: int) -> None:
        columns = draw_predictors(self.context.binning, self.dependence, size, np.random.default_rng(1))
        self.population = Population(self.context, columns, basis, self._patients, self.dependence)

    def information(self, eta: Floats) -> float:
        """What the patients would tell of a standardised column's weight, for each unit of their residuals' bound."""
        model = self.context.outcome.rows
        nuisance = model.nuisance(eta, 0.0, self.dispersion)
        return self._patients * float(
            model.information(eta, nuisance).mean() * self.dispersion / np.mean(model.reach(eta, nuisance) ** 2)
        )

    def _kept(self, basis: Basis, sizes: Floats, information: float) -> Integers:
        search, names = self.context.study.search, list(self.context.binning.predictors)
        wanted = np.isin(names, [*search.required, *(name for term in search.start for name in term.variables)])
        leading = np.argsort(np.argsort(-np.where(wanted, np.inf, sizes), kind="stable")) < max(
            _MOST_PREDICTORS, wanted.sum()
        )
        signal = (np.maximum(sizes, 0) + USUAL_EFFECT**2)[basis.groups] * basis.variances * information
        first = np.diff(basis.groups, prepend=-1) > 0
        signal = np.where(first, np.inf, signal) * np.where(leading[basis.groups], 1, -1)
        return np.flatnonzero(
            (signal > _LEAST_SIGNAL) & (np.argsort(np.argsort(-signal, kind="stable")) < _MOST_COLUMNS)
        )
