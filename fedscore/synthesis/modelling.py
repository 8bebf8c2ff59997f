"""Modelling a private study's patients from noised totals: the method, a step a line."""

import math
from random import Random

from fedscore.federation.context import StudyContext
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Procedure, ask, both
from fedscore.synthesis.additive import AdditiveFit
from fedscore.synthesis.baseline import measure_baseline
from fedscore.synthesis.breeding import ChooseOffspring, parents_of, with_offspring
from fedscore.synthesis.features import Features
from fedscore.synthesis.patients import SyntheticModel
from fedscore.terms import Term, parse

_SCREENING, _DEPENDENCE, _GRADIENTS = 0.2, 0.16, (0.14, 0.2, 0.3)
"""Shares of the allowance: for the first gradient, for the correlations, and for each later gradient."""
ON_TRAINING_ALONE = 1 - _DEPENDENCE
"""The share that the held-out patients do not pay, since the correlations are measured on everyone."""
_BASELINE = 0.2
"""Of the gradients' shares, where the census gives no baseline hazard: to measure one before and after them."""
COMPETING_SHARE = 0.3
"""With cause-specific hazards, of each step's allowance, for the competing events. They move a risk less."""
_CHOICES = 0.25
"""Of the second of those later gradients, for the sites' own offspring, where the sites are large enough."""
_LEAST_FOR_CHOICES = 40
"""An average site's information, in temperatures of its choice, from which it finds a strong joint effect."""
_CONVINCING = 20
"""The Bayes factor from which a score is offered. With no effect at all it is reached less than once in so many."""


def model_patients(
    context: StudyContext, allowance: Allowance, seed: int, sites: int, holding_out: bool
) -> Procedure[tuple[SyntheticModel, dict[str, float]]]:
    """The model that synthetic patients are drawn from, and the z-score of each ordered predictor's trend."""
    if len(curves := context.binning.curves or ()) < 2:
        return (yield from _model_event(context, allowance, seed, sites, holding_out))
    (model, trends), (competing, _) = yield from both(
        _model_event(context, allowance * (1 - COMPETING_SHARE), seed, sites, holding_out),
        _model_event(context.with_curve(curves[1]), allowance * COMPETING_SHARE, seed, sites, holding_out),
    )
    competing = competing.model_copy(update={"curve": competing.curve or curves[1]})
    return model.model_copy(update={"competing": competing}), trends


def _model_event(
    context: StudyContext, allowance: Allowance, seed: int, sites: int, holding_out: bool
) -> Procedure[tuple[SyntheticModel, dict[str, float]]]:
    fit, random = AdditiveFit(context, sites, holding_out), Random(seed)
    if not len(fit.every_shape):
        nothing = Features(mixing=((),))
        return SyntheticModel(
            effects=nothing, dependence={}, dispersion=1, noise_ratio=0, own_intercepts=False, beyond_chance=False
        ), {}
    moved = _BASELINE * bool(context.binning.curves)
    first, second, third = (allowance * (share * (1 - moved)) for share in _GRADIENTS)
    yield from fit.screen(allowance * _SCREENING)
    yield from fit.learn_dependence(allowance * _DEPENDENCE)
    for_baseline = allowance * (moved * sum(_GRADIENTS) / 2)
    if moved:
        fit.rebase((yield from measure_baseline(fit, for_baseline)))
    yield from fit.step(first)
    fit.widen(with_offspring(fit.population, fit.posterior, (), random))
    proposed = yield from _step_with_choices(fit, second, seed, sites)
    fit.widen(with_offspring(fit.population, fit.posterior, proposed, random))
    yield from fit.step(third)
    curve = (yield from measure_baseline(fit, for_baseline)) if moved else None
    posterior, basis = fit.posterior, fit.population.basis
    model = SyntheticModel(
        effects=basis.features(posterior.weights),
        dependence=fit.dependence,
        dispersion=fit.dispersion,
        noise_ratio=posterior.noise_ratio,
        own_intercepts=fit.own_intercepts,
        beyond_chance=posterior.log_bayes_factor(basis) > math.log(_CONVINCING),
        curve=curve,
        error_variance=posterior.error_variance(fit.population.values),
    )
    return model, fit.trends()


def _step_with_choices(fit: AdditiveFit, allowance: Allowance, seed: int, sites: int) -> Procedure[list[Term]]:
    """A gradient and, where they would earn their share, the sites' choices among their own offspring."""
    population, weights, choosing = fit.population, fit.posterior.weights, allowance * _CHOICES
    eta = weights @ population.values
    told = fit.information(eta) / sites * math.sqrt(2 * choosing.rho)
    if "formula" not in fit.context.study.search.forms or told < _LEAST_FOR_CHOICES:
        yield from fit.step(allowance)
        return []
    query = ChooseOffspring(
        rho=choosing.rho,
        part=fit.part,
        model=population.basis.features(weights),
        nuisance=fit.context.outcome.rows.nuisance(eta, 0.0, fit.dispersion),
        own_intercept=fit.own_intercepts,
        parents=parents_of(population, fit.posterior),
        seed=seed,
    )
    _, choices = yield from both(fit.step(allowance * (1 - _CHOICES)), ask(query))
    return [parse(text) for text in sorted(set(choices.chosen), key=lambda text: (-choices.chosen.count(text), text))]
