"""Refitting a score's weights on the real patients, from a noised Hessian and two noised gradients."""

from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.contributions import lengths, products_of
from fedscore.federation.rounds import Procedure, ask
from fedscore.fitting.design import designs_of
from fedscore.fitting.forms import ScoreForm
from fedscore.fitting.model import Model
from fedscore.outcomes.row_models import Nuisance
from fedscore.scores.shapes import reads_a_value
from fedscore.synthesis.features import Features, as_matrix
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.synthesis.population import bound_and_centre, leniency_at, whitening
from fedscore.synthesis.posterior import SCALE_ERROR
from fedscore.synthesis.queries import NoisedGradient, NoisedProducts
from fedscore.synthesis.time_trend import FreeTrend, NoisedTimeTrend

_HESSIAN, _GRADIENTS = 0.15, (0.3, 0.55)
"""Shares of the allowance."""
_TIME_TREND = 0.12
"""Taken off first, where the baseline hazard was measured beside the additive model."""
_MOST_NOISE = 0.25
"""In standard units. A regression whose weights would be less sure than this keeps them near the synthetic ones."""
_UNCLIPPED = 0.8
"""The share of the information that lies with patients whom the Hessian's bound leaves as they are."""
_HELD_OUT_ERROR = 0.25
"""How far everyone's estimate lies from that of the training patients, in sampling variances."""
_MODEL_ERROR = 0.02
"""How far the synthetic patients put a standardised weight out, as a share of the linear predictor's spread."""
_MOVING_BASELINE_ERROR = 0.12
"""The same where their model was fitted while its baseline hazard was still being measured."""
_BASELINE_SCALE_ERROR = 0.05
"""The share by which all weights of a hazard may differ from Cox's, whose baseline is free and not measured."""
_LEAST_VARIANCE_RATIO = 0.2
"""Of a combination of terms among the real patients to that among the synthetic ones, however the noise has fallen."""


@dataclass(frozen=True, eq=False)
class Refitted:
    """Weights of standardised terms, on all patients."""

    weights: Floats
    """The best to predict with, which stay near the synthetic patients' where the noise is large."""
    unbiased: Floats
    covariance: Floats
    """Of `unbiased`, from sampling and noise together."""

    def times(self, factor: float) -> "Refitted":
        """With every weight multiplied."""
        return Refitted(factor * self.weights, factor * self.unbiased, factor**2 * self.covariance)

    def weights_for(self, form: ScoreForm) -> Floats:
        """The weights that a score of this form gets."""
        is_sure = form.has_standard_errors and np.sqrt(self.covariance.diagonal().mean()) < _MOST_NOISE
        return self.unbiased if is_sure else self.weights


def refit_weights(synthetic: SyntheticPatients, start: Model, allowance: Allowance) -> Procedure[Refitted]:
    """Two rounds, from the weights that fit the synthetic patients."""
    for_trend = allowance * (_TIME_TREND * bool(synthetic.model.curve))
    allowance *= 1 - _TIME_TREND * bool(synthetic.model.curve)
    first, second = (allowance * share for share in _GRADIENTS)
    fit = _WhitenedFit(synthetic, start, allowance * sum(_GRADIENTS))
    at_start = fit.gradient(np.zeros(len(fit.centre)), first)
    trends = [NoisedTimeTrend.beside(at_start, each, for_trend.rho) for each in [synthetic.model.curve] if each]
    products, early_total, *trend_totals = yield [fit.hessian(at_start, allowance * _HESSIAN), at_start, *trends]
    inverse, sampling = fit.inverse_and_sampling(at_start, products.total, allowance * _HESSIAN)

    # How far everyone's estimate may lie from the start. The constant is free.
    model_error = _MOVING_BASELINE_ERROR if synthetic.model.curve else _MODEL_ERROR
    prior = (synthetic.model.noise_ratio + _HELD_OUT_ERROR) * sampling
    prior += np.diag([1, *[model_error**2 * np.var(fit.eta) + _error_from_gaps(synthetic, start)] * len(start.terms)])
    early, early_noise = inverse @ early_total.total, first.variance * inverse @ inverse.T
    step = prior @ np.linalg.solve(prior + early_noise, early)
    late, late_noise = (
        step + inverse @ (yield from ask(fit.gradient(step, second))).total,
        second.variance * inverse @ inverse.T,
    )

    early_noise += SCALE_ERROR**2 * np.mean(step**2) * np.eye(len(step))
    trust = late_noise @ np.linalg.pinv(early_noise + late_noise)
    estimate, noise = late + trust @ (early - late), late_noise - trust @ late_noise
    if curve := synthetic.model.curve:
        trend = FreeTrend.of(trend_totals[0].total, for_trend.variance, inverse, *fit.information(), curve)
        noise = trend.turn @ noise @ trend.turn.T + trend.noise(estimate)
        estimate, sampling, prior = trend.turn @ estimate, trend.turn @ sampling, prior + trend.doubt
    shrunk = prior @ np.linalg.solve(prior + noise, estimate)
    unbiased = start.weights + estimate @ fit.mixing
    of_baseline = (
        bool(synthetic.real.outcome.hazard_intervals) * _BASELINE_SCALE_ERROR**2 * np.outer(unbiased, unbiased)
    )
    return Refitted(
        weights=start.weights + shrunk @ fit.mixing,
        unbiased=unbiased,
        covariance=fit.mixing.T @ (sampling + noise) @ fit.mixing + of_baseline,
    )


def _error_from_gaps(synthetic: SyntheticPatients, start: Model) -> float:
    """The variance that imputed terms add to the start's error.

    The additive model gave a missing value one effect, and so moved weight to its correlates. The synthetic patients
    carry that on, by about the term's weight times the share of the patients who lack it.
    """
    if not start.imputation:
        return 0.0
    binning = synthetic.real.binning
    lacked = {name: each for name, each in binning.predictors.items() if each.often_missing}
    shares = {name: max(1 - sum(each.spread.counts) / binning.patients, 0) for name, each in lacked.items()}
    moved = [
        max((shares.get(name, 0) for name in term.variables), default=0) * reads_a_value(term) for term in start.terms
    ]
    return float(np.sum((start.weights * moved) ** 2))


class _WhitenedFit:
    """A model's terms as uncorrelated features, of which the first is a constant, and the queries on those."""

    def __init__(self, synthetic: SyntheticPatients, start: Model, allowance: Allowance) -> None:
        self._synthetic, self._start, rows = synthetic, start, synthetic.real.outcome.rows
        self._each = synthetic.real.binning.patients / synthetic.size
        self._imputation = start.imputation or designs_of(synthetic.context).mean_imputation(start.terms)
        self._design = designs_of(synthetic.context).imputed(start.terms, start.imputation)
        values = self._design.values(synthetic.cohort.columns, np.arange(synthetic.size))
        self.eta = eta = start.weights @ values
        self._dispersion = synthetic.dispersion_of(eta)
        told = self._each * rows.information(eta, rows.nuisance(eta)).sum()
        leniency = leniency_at(len(start.terms) * allowance.variance / told)
        self._nuisance = rows.nuisance(eta, max(leniency, rows.least_leniency), self._dispersion)
        self._information = information = rows.information(eta, self._nuisance)
        self.mixing = np.vstack([np.zeros(len(start.terms)), whitening(values, information, ridge=1e-3)])
        self.centre = np.append(-1, np.average(self.mixing[1:] @ values, axis=1, weights=information + 1e-12))
        self._whitened = self.mixing @ values - self.centre[:, None]
        self._bound = bound_and_centre(self._whitened, information, rows.reach(eta, self._nuisance), leniency)[0]
        self._sizes = lengths(self._whitened) * np.sqrt(information)
        self._longest = float(np.quantile(self._sizes, _UNCLIPPED, weights=information + 1e-12, method="inverted_cdf"))

    def gradient(self, step: Floats, allowance: Allowance) -> NoisedGradient:
        """The query for the gradient, a step from the start."""
        return NoisedGradient(
            rho=allowance.rho,
            model=self._features(self._start.weights + step @ self.mixing, -step @ self.centre),
            nuisance=self._nuisance_after(step),
            own_intercept=self._synthetic.model.own_intercepts,
            features=self._features(self.mixing / self._bound, -self.centre / self._bound),
        )

    def hessian(self, at: NoisedGradient, allowance: Allowance) -> NoisedProducts:
        """The query for the Hessian, where a gradient is taken."""
        features = self._features(self.mixing / self._longest, -self.centre / self._longest)
        return NoisedProducts(rho=allowance.rho, features=features, model=at.model, nuisance=at.nuisance)

    def inverse_and_sampling(self, at: NoisedGradient, hessian: Floats, allowance: Allowance) -> tuple[Floats, Floats]:
        """The matrix that turns a gradient's total into a step, and the step's sandwich covariance without noise."""
        synthetic, each, information = self._synthetic, self._each, self._information
        weighted = self._whitened * np.sqrt(information) / np.maximum(self._sizes, self._longest)
        real = _correction(each * weighted @ weighted.T, products_of(hessian), allowance.variance / 2)
        loadings = real @ at.loadings(synthetic.real, synthetic.cohort.columns, self.eta)
        inverse = np.linalg.pinv(each * (loadings * information) @ (real @ self._whitened).T, 1e-6)
        return inverse, inverse @ (each * self._dispersion * (loadings * information) @ loadings.T) @ inverse.T

    def information(self) -> tuple[Floats, float]:
        """The real patients' expected Hessian in the features, and that in a constant."""
        weights = self._each * self._information
        return (self._whitened * weights) @ self._whitened.T, float(weights.sum())

    def _nuisance_after(self, step: Floats) -> Nuisance:
        """The levels of a hazard or of grades lie further apart as the linear predictor spreads. Their middle stays."""
        if len(before := np.array(self._nuisance.levels)) < 2 or self._synthetic.model.curve or not step.any():
            return self._nuisance
        after = np.array(self._synthetic.real.outcome.rows.nuisance(self.eta + step @ self._whitened).levels)
        return self._nuisance.model_copy(update={"levels": tuple((after - np.median(after - before)).tolist())})

    def _features(self, combinations: Floats, constant: Floats) -> Features:
        on_terms = np.atleast_2d(combinations) / self._design.scale
        centre = on_terms @ self._design.centre - constant
        return Features(
            terms=self._start.terms,
            imputation=self._imputation,
            mixing=as_matrix(on_terms, rounded=0),
            centre=tuple(centre.tolist()),
        )


def _correction(expected: Floats, noised: Floats, variance: float) -> Floats:
    """The matrix that gives the synthetic patients' features the real ones' Hessian, as far as the noise shows it."""
    difference = noised - expected
    difference *= max(1 - variance * (difference.size + len(difference)) / np.sum(difference**2), 0)
    variances, vectors = np.linalg.eigh(expected)
    root = vectors * np.sqrt(np.maximum(variances, 1e-6 * variances.max()))
    inverse = np.linalg.inv(root)
    ratios, turn = np.linalg.eigh(np.eye(len(root)) + inverse @ difference @ inverse.T)
    return np.asarray(root @ (turn * np.sqrt(np.maximum(ratios, _LEAST_VARIANCE_RATIO))) @ turn.T @ inverse)
