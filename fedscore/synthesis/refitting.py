"""Refitting a score's weights on the real patients, from a noised Hessian and two noised gradients."""

from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.privacy.contributions import lengths, products_of
from fedscore.federation.rounds import Procedure, ask
from fedscore.fitting.design import designs_of
from fedscore.fitting.model import Model
from fedscore.synthesis.features import Features, as_matrix
from fedscore.synthesis.patients import SyntheticPatients
from fedscore.synthesis.population import bound_and_centre, leniency_at, whitening
from fedscore.synthesis.posterior import SCALE_ERROR
from fedscore.synthesis.queries import NoisedGradient, NoisedProducts

_HESSIAN, _GRADIENTS = 0.15, (0.3, 0.55)
"""Shares of the allowance."""
_UNCLIPPED = 0.8
"""The share of the information that lies with patients whom the Hessian's bound leaves as they are."""
_HELD_OUT_ERROR = 0.25
"""How far everyone's estimate lies from that of the training patients, in sampling variances."""
_MODEL_ERROR = 0.02
"""How far the synthetic patients put a standardised weight out, as a share of the linear predictor's spread."""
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


def refit_weights(synthetic: SyntheticPatients, start: Model, allowance: Allowance) -> Procedure[Refitted]:
    """Two rounds, from the weights that fit the synthetic patients."""
    context, cohort, terms = synthetic.real, synthetic.cohort, start.terms
    rows, each = context.outcome.rows, context.binning.patients / len(cohort)
    design = designs_of(synthetic.context).of(terms)
    values = design.values(cohort.columns, np.arange(len(cohort)))
    eta = start.weights @ values
    dispersion = synthetic.dispersion_of(eta)
    told = each * rows.information(eta, rows.nuisance(eta)).sum()
    leniency = leniency_at(len(terms) * (allowance * sum(_GRADIENTS)).variance / told)
    nuisance = rows.nuisance(eta, max(leniency, rows.least_leniency), dispersion)
    information = rows.information(eta, nuisance)

    # The fit is in whitened features, of which the first is a constant.
    mixing = np.vstack([np.zeros(len(terms)), whitening(values, information, ridge=1e-3)])
    centre = np.append(-1, np.average(mixing[1:] @ values, axis=1, weights=information + 1e-12))
    whitened = mixing @ values - centre[:, None]
    bound = bound_and_centre(whitened, information, rows.reach(eta, nuisance), leniency)[0]

    def features(combinations: Floats, constant: Floats) -> Features:
        on_terms = np.atleast_2d(combinations) / design.scale
        return Features(
            terms=terms,
            mixing=as_matrix(on_terms, rounded=0),
            centre=tuple((on_terms @ design.centre - constant).tolist()),
        )

    def gradient_at(step: Floats, share: float) -> NoisedGradient:
        return NoisedGradient(
            rho=allowance.rho * share,
            model=features(start.weights + step @ mixing, -step @ centre),
            nuisance=nuisance,
            own_intercept=synthetic.model.own_intercepts,
            features=features(mixing / bound, -centre / bound),
        )

    first = gradient_at(np.zeros(len(centre)), _GRADIENTS[0])
    sizes = lengths(whitened) * np.sqrt(information)
    longest = float(np.quantile(sizes, _UNCLIPPED, weights=information + 1e-12, method="inverted_cdf"))
    hessian = NoisedProducts(
        rho=allowance.rho * _HESSIAN,
        features=features(mixing / longest, -centre / longest),
        model=first.model,
        nuisance=nuisance,
    )
    products, first_total = yield [hessian, first]
    weighted = whitened * np.sqrt(information) / np.maximum(sizes, longest)
    real = _correction(each * weighted @ weighted.T, products_of(products.total), (allowance * _HESSIAN).variance / 2)
    loadings, whitened = real @ first.loadings(context, cohort.columns, eta), real @ whitened
    inverse = np.linalg.pinv(each * (loadings * information) @ whitened.T, 1e-6)
    sampling = inverse @ (each * dispersion * (loadings * information) @ loadings.T) @ inverse.T
    noises = [(allowance * share).variance * inverse @ inverse.T for share in _GRADIENTS]

    prior = (synthetic.model.noise_ratio + _HELD_OUT_ERROR) * sampling + _MODEL_ERROR**2 * np.var(eta) * np.eye(
        len(centre)
    )
    prior[0, 0] += 1
    early = inverse @ first_total.total
    step = prior @ np.linalg.solve(prior + noises[0], early)
    late = step + inverse @ (yield from ask(gradient_at(step, _GRADIENTS[1]))).total
    noises[0] += SCALE_ERROR**2 * np.mean(step**2) * np.eye(len(step))
    trust = noises[1] @ np.linalg.pinv(noises[0] + noises[1])
    estimate, noise = late + trust @ (early - late), noises[1] - trust @ noises[1]
    shrunk = prior @ np.linalg.solve(prior + noise, estimate)
    return Refitted(
        start.weights + shrunk @ mixing, start.weights + estimate @ mixing, mixing.T @ (sampling + noise) @ mixing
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
