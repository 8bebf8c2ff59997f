"""Generalised linear families (Bernoulli, normal, Poisson): likelihoods, and a site's own intercept under a prior.

A patient's loss is A(eta) − y × eta, where the log normaliser A has the mean as its slope and the variance as its
curvature. The compiled functions take a family's `code`, and eta *transformed*: the odds, the prediction itself or the
expected events. A shift of eta only multiplies the odds and the expected events, so it needs no new exponential.
"""

import math
from abc import ABC, abstractmethod
from typing import Any, ClassVar, TypeAlias

import numpy as np

from fedscore.arrays import Floats
from fedscore.compiled import compiled
from fedscore.outcomes.likelihood_terms import SITE_PRECISION, LikelihoodTerms

MONITORED_ETA_LIMIT = 30.0
"""Bounds a monitored log odds or log hazard, and a residual in standard units, so that no sum overflows."""

_LOG_ODDS_LIMIT = 50.0
_SHIFT_LIMIT = 36.0
_PATIENTS_PER_LOGARITHM = 8
"""One logarithm serves this many patients. Within the two limits above, the product of their odds cannot overflow."""

_LONGEST_SHIFT_STEP = 1.5
"""Newton's method for a logistic intercept diverges with steps above about 2.2."""
_MOST_SHIFT_STEPS = 50
"""Enough to reach `_SHIFT_LIMIT` at the one unit a step that a Poisson intercept falls by."""
_SHIFT_TOLERANCE = 1e-11
"""Far below the rounding of masked sums, so that a fit's gradient is that of the solved intercept."""

_LEAST_RISK = 1e-6
"""A risk of exactly 0 or 1 counts as this far from it, so that its linear predictor is finite."""

_BERNOULLI, _NORMAL, _POISSON = range(3)

_Solved: TypeAlias = tuple[float, float, Floats, Floats]
"""A site's intercept and its precision, and the patients' residuals and weights there."""


class Family(ABC):
    """The distribution of one patient's outcome, given their linear predictor and their exposure."""

    name: ClassVar[str]
    """The `kind` that `CalibrationMonitor` knows it by."""
    code: ClassVar[int]
    takes_exposure: ClassVar[bool] = False
    requirement: ClassVar[str]
    """What `allows` asks, in words."""

    @abstractmethod
    def transformed(self, eta: Floats, exposure: Floats | float) -> Floats:
        """The odds, predictions or expected events, as the compiled functions take them."""

    @abstractmethod
    def events(self, outcomes: Floats) -> float:
        """How many events these outcomes are worth, as evidence and under the small-cell rule."""

    def allows(self, prediction: Any, outcome: Any, exposure: Any) -> Any:
        """Whether these numbers, or each entry of these arrays, can be a patient's."""
        shares = (prediction >= 0) & (prediction <= 1) & (exposure >= 0) & (exposure <= 1)
        return shares & ((outcome == 0) | (outcome == 1))

    def bounded(self, eta: Floats) -> Floats:
        """Monitored linear predictors, held within `MONITORED_ETA_LIMIT` if they are logarithms."""
        return eta.clip(-MONITORED_ETA_LIMIT, MONITORED_ETA_LIMIT)

    def residual_scale(self, eta: Floats, observed: Floats, weights: Floats | None = None) -> float:
        """The natural unit of the linear predictor, for these patients."""
        return 1.0

    def standardised(self, eta: Floats, observed: Floats, unit: float) -> tuple[Floats, Floats]:
        """The linear predictors and outcomes, so that their residuals are in multiples of the outcome's `unit`."""
        return eta, observed

    def terms(
        self,
        eta: Floats,
        observed: Floats,
        exposure: Floats | float = 1.0,
        *,
        own_intercept: bool = False,
        weights: Floats | None = None,
    ) -> LikelihoodTerms:
        """The loss and its derivatives. A site's `own_intercept` is solved for first, under `SITE_PRECISION`."""
        transformed = self.transformed(eta, exposure)
        solved = self._solve(transformed, observed, 0.0, SITE_PRECISION, own_intercept, weights)
        shift, precision, residual, weight = solved
        if weights is None:
            loss = self._loss(eta, transformed, observed, shift, residual)
        else:
            loss = float(weights @ self.losses(eta + shift, observed, exposure))
        loss += SITE_PRECISION * shift**2 / 2
        return LikelihoodTerms(loss, residual, weight, 1 / precision if own_intercept else 0.0)

    def site_intercept(
        self, eta: Floats, observed: Floats, exposure: Floats, prior: float, precision: float, weights: Floats | None
    ) -> tuple[float, float]:
        """The shift of `eta` that fits best under a normal prior, and its precision afterwards."""
        return self._solve(self.transformed(eta, exposure), observed, float(prior), float(precision), True, weights)[:2]

    def means(self, eta: Floats, exposure: Floats) -> Floats:
        """Each patient's expected outcome."""
        return _means(self.code, self.transformed(eta, exposure))

    def losses(self, eta: Floats, observed: Floats, exposure: Floats | float) -> Floats:
        """Minus each patient's log likelihood, but for a constant."""
        return _losses(self.code, eta, self.transformed(eta, exposure), observed)

    def _solve(
        self, transformed: Floats, observed: Floats, prior: float, precision: float, free: bool, weights: Floats | None
    ) -> _Solved:
        """A site's intercept. Unless it is `free`, it stays at the prior's mean."""
        return _newton(self.code, transformed, observed, prior, precision, free, weights)

    def _loss(self, eta: Floats, transformed: Floats, observed: Floats, shift: float, residual: Floats) -> float:
        """The total of `losses` at a solved intercept. Families that searches fit have a faster way to it."""
        return float(_losses(self.code, eta + shift, transformed * math.exp(shift), observed).sum())


class Bernoulli(Family):
    """Yes or no, with the log odds as the linear predictor."""

    name = "binary"
    code = _BERNOULLI
    requirement = "a risk must lie between 0 and 1 and an outcome must be 0 or 1; the risk comes first"

    def transformed(self, eta: Floats, exposure: Floats | float) -> Floats:
        return np.asarray(np.exp(np.minimum(np.maximum(eta, -_LOG_ODDS_LIMIT), _LOG_ODDS_LIMIT)))

    def events(self, outcomes: Floats) -> float:
        return float(min(outcomes.sum(), len(outcomes) - outcomes.sum()))

    def losses(self, eta: Floats, observed: Floats, exposure: Floats | float) -> Floats:
        return super().losses(eta.clip(-_LOG_ODDS_LIMIT, _LOG_ODDS_LIMIT), observed, exposure)

    def _loss(self, eta: Floats, transformed: Floats, observed: Floats, shift: float, residual: Floats) -> float:
        return _log_loss(eta, transformed, observed, shift)


class Normal(Family):
    """A measurement, with its prediction as the linear predictor. The loss is half the squared error."""

    name = "continuous"
    code = _NORMAL
    requirement = "a prediction and an outcome must be finite numbers"

    def transformed(self, eta: Floats, exposure: Floats | float) -> Floats:
        return eta

    def events(self, outcomes: Floats) -> float:
        return len(outcomes)

    def allows(self, prediction: Any, outcome: Any, exposure: Any) -> Any:
        return (abs(prediction) < math.inf) & (abs(outcome) < math.inf)

    def bounded(self, eta: Floats) -> Floats:
        return eta

    def residual_scale(self, eta: Floats, observed: Floats, weights: Floats | None = None) -> float:
        return (math.sqrt(np.cov(observed - eta, bias=True, aweights=weights)) if len(eta) else 0) or 1.0

    def standardised(self, eta: Floats, observed: Floats, unit: float) -> tuple[Floats, Floats]:
        return ((eta - observed) / unit).clip(-MONITORED_ETA_LIMIT, MONITORED_ETA_LIMIT), np.zeros(len(eta))

    def _solve(
        self, transformed: Floats, observed: Floats, prior: float, precision: float, free: bool, weights: Floats | None
    ) -> _Solved:
        # The loss is quadratic, so Newton's first step is exact.
        residual, weights = observed - transformed, np.ones(len(transformed)) if weights is None else weights
        curvature = float(weights.sum()) + precision
        shift = 1 / curvature * float(weights @ residual + precision * prior) if free else prior
        residual -= shift
        residual *= weights
        return shift, curvature, residual, weights

    def _loss(self, eta: Floats, transformed: Floats, observed: Floats, shift: float, residual: Floats) -> float:
        return float(residual @ residual) / 2


class Poisson(Family):
    """An event during follow-up, with the log of the cumulative hazard as the linear predictor."""

    name = "survival"
    code = _POISSON
    takes_exposure = True
    requirement = (
        "a risk must lie between 0 and 1, as must `followed`, and an outcome must be 0 or 1; the risk comes first"
    )

    def transformed(self, eta: Floats, exposure: Floats | float) -> Floats:
        return np.asarray(np.exp(eta) * exposure)

    def events(self, outcomes: Floats) -> float:
        return float(outcomes.sum())


BERNOULLI, NORMAL, POISSON = Bernoulli(), Normal(), Poisson()
FAMILIES: dict[str, Family] = {family.name: family for family in (BERNOULLI, NORMAL, POISSON)}


@compiled
def linear_predictor(family: int, prediction: Any) -> Any:
    """The linear predictor of a predicted risk or value, or of an array of them."""
    if family == _NORMAL:
        return prediction
    risk = np.minimum(np.maximum(prediction, _LEAST_RISK), 1 - _LEAST_RISK)
    return np.log(risk / (1 - risk) if family == _BERNOULLI else -np.log1p(-risk))


@compiled
def has_dispersion(family: int) -> bool:
    """Whether the outcome's variance must be estimated, and does not follow from its mean."""
    return family == _NORMAL


@compiled
def transformed_eta(family: int, eta: float, exposure: float) -> float:
    """One patient's odds, prediction or expected events."""
    return shift_transformed(family, 0.0 if family == _NORMAL else exposure, eta, math.exp(eta))


@compiled
def shift_transformed(family: int, transformed: float, shift: float, factor: float) -> float:
    """The transformed value once the linear predictor has moved by `shift`, whose exponential is `factor`."""
    return transformed + shift if family == _NORMAL else transformed * factor


@compiled
def moments(family: int, transformed: float) -> tuple[float, float]:
    """The outcome's mean and variance. A normal outcome's variance is in units of its dispersion."""
    if family == _BERNOULLI:
        no_event = 1 / (1 + transformed)
        return transformed * no_event, transformed * no_event * no_event
    return transformed, 1.0 if family == _NORMAL else transformed


@compiled
def patient_loss(family: int, eta: float, transformed: float, observed: float) -> float:
    """The log normaliser less y × eta. The normal family's has its square completed, which keeps it precise."""
    if family == _NORMAL:
        return (observed - eta) ** 2 / 2
    return (math.log1p(transformed) if family == _BERNOULLI else transformed) - observed * eta


@compiled
def log_likelihood_ratio(family: int, transformed: float, observed: float, change: float) -> float:
    """The log likelihood that a patient gains when `change` is added to their linear predictor."""
    if family == _NORMAL:
        return change * (observed - transformed - change / 2)
    growth = transformed * math.expm1(change)
    return change * observed - (math.log1p(growth / (1 + transformed)) if family == _BERNOULLI else growth)


@compiled
def _means(family: int, transformed: Floats) -> Floats:
    means = np.empty(len(transformed))
    for row in range(len(transformed)):
        means[row] = moments(family, transformed[row])[0]
    return means


@compiled
def _losses(family: int, eta: Floats, transformed: Floats, observed: Floats) -> Floats:
    losses = np.empty(len(eta))
    for row in range(len(eta)):
        losses[row] = patient_loss(family, eta[row], transformed[row], observed[row])
    return losses


@compiled
def _log_loss(eta: Floats, transformed: Floats, observed: Floats, shift: float) -> float:
    """The sum of the Bernoulli `patient_loss`, with fewer logarithms: this is the innermost loop of most searches."""
    loss, factor = 0.0, math.exp(shift)
    for row in range(len(eta)):
        loss -= observed[row] * (min(max(eta[row], -_LOG_ODDS_LIMIT), _LOG_ODDS_LIMIT) + shift)
    for start in range(0, len(eta), _PATIENTS_PER_LOGARITHM):
        product = 1.0
        for row in range(start, min(start + _PATIENTS_PER_LOGARITHM, len(eta))):
            product *= 1 + transformed[row] * factor
        loss += math.log(product)
    return loss


@compiled
def _newton(
    family: int,
    transformed: Floats,
    observed: Floats,
    prior: float,
    precision: float,
    free: bool,
    weights: Floats | None,
) -> _Solved:
    """Newton's method for a site's intercept, in bounded steps."""
    residual, weight = np.empty(len(transformed)), np.empty(len(transformed))
    shift, curvature = prior, precision
    for attempt in range(_MOST_SHIFT_STEPS):
        slope, curvature, factor = -precision * (shift - prior), precision, math.exp(shift)
        for row in range(len(transformed)):
            mean, variance = moments(family, shift_transformed(family, transformed[row], shift, factor))
            counts = 1.0 if weights is None else weights[row]
            residual[row], weight[row] = counts * (observed[row] - mean), counts * variance
            slope += counts * (observed[row] - mean)
            curvature += counts * variance
        step = max(-_LONGEST_SHIFT_STEP, min(slope / curvature, _LONGEST_SHIFT_STEP))
        step = max(-_SHIFT_LIMIT - shift, min(step, _SHIFT_LIMIT - shift))
        if not free or abs(step) < _SHIFT_TOLERANCE or attempt == _MOST_SHIFT_STEPS - 1:
            break
        shift += step
    return shift, curvature, residual, weight
