"""A Kalman filter on a regression's coefficients, fed with each batch's gradient and Hessian (West et al., JASA 1985).

How fast the coefficients move is itself unknown. So each batch is weighed under several regimes, from calm to a sudden
jump, and the results are merged into one mean and covariance (Blom and Bar-Shalom, IEEE Trans Autom Control 1988).
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, NamedTuple, Self

import numpy as np
from pydantic import PlainSerializer, PlainValidator
from scipy.special import logsumexp, softmax

from fedscore.arrays import Flags, Floats
from fedscore.records import Record

Array = Annotated[Floats, PlainValidator(lambda given: np.array(given, float)), PlainSerializer(np.ndarray.tolist)]
"""An array that is stored as nested lists."""


class Regime(NamedTuple):
    """How far the coefficients move in a week, as standard deviations in standard units."""

    level: float
    slope: float
    """As a share of the slope."""
    weight: float
    """Of each standardised term's weight."""
    trend: float = 0.0
    """Of the level's rise in a week."""


CALM, MOVING = Regime(0.005, 0.002, 0.002), Regime(0.07, 0.015, 0.012, 0.03)
"""A world that stands still, and one like an epidemic, whose odds can double in some months."""
JUMP = Regime(0.7, 0.12, 0.6)
"""A sudden change, such as a new way of coding. It takes the level, or one predictor's weights, at a time."""
_STARTS_A_WEEK, _STOPS_A_WEEK = 0.004, 0.02
"""How often a calm world starts to move, and a moving one stops."""
_JUMPS_A_WEEK = 0.02
_TREND_WEEKS = 6.0
"""A trend in the level dies away over about this long."""
_PASSING = 0.1
"""How far one batch's level may lie from its neighbours' for reasons that do not last, as a standard deviation."""

FIRST = Regime(0.3, 0.1, 0.15)
"""How far from the truth a score may be on the day that it is deployed."""

_LONGEST_STEP = 1.2
"""In standard units. One Newton step overshoots a larger change, and the next batch takes up what is left."""
_TEST_SCALE = 0.5
"""A yes/no term's scale, however rare it is, so that no row is long for its sake."""
UNKNOWN_MIX, _MIX_DRIFT = 0.5, 0.015
"""Standard deviations of the standardised terms' mean products: where nothing is known, and of a week's change."""
_HIDDEN, _MOST_HIDDEN = 0.5, 0.5
"""Noise moves an eigenvalue by about this many standard errors, times the root of the terms; and at most this far."""
_LEAST_SPREAD = 1e-3
"""The least variance of any combination of standardised terms, which keeps collinear terms solvable."""


class Derivatives(NamedTuple):
    """A batch's totals at the filter's mean, in its standardised features, with the variance of their noise."""

    gradient: Floats
    gradient_noise: float
    hessian: Floats
    hessian_noise: float
    information: float
    """The best estimate of the Hessian's first entry, which is the sum of the patients' weights."""


@dataclass(frozen=True, eq=False)
class Observation:
    """What one batch says of the coefficients: its gradient is normal about the Hessian times their error."""

    at: Floats
    standardising: Floats
    """Turns coefficients into standardised ones."""
    gradient: Floats
    hessian: Floats
    noise: float

    @cached_property
    def variance(self) -> Floats:
        """The gradient's, from the patients' outcomes, from the noise, and from what passes with the batch."""
        passing = _PASSING**2 * np.outer(self.hessian[0], self.hessian[0])
        return np.asarray(self.hessian + (self.noise + 1e-6) * np.eye(len(self.gradient)) + passing)

    @property
    def information(self) -> float:
        """How much it says of the level, once the noise is allowed for."""
        return float(self.hessian[0, 0] ** 2 / self.variance[0, 0])

    def lead(self, coefficients: Floats, over: Floats) -> float:
        """The log likelihood ratio between two sets of coefficients."""
        misses = [self.gradient - self.hessian @ self.standardising @ (each - self.at) for each in (coefficients, over)]
        first, second = (miss @ np.linalg.solve(self.variance, miss) for miss in misses)
        return float(second - first) / 2


class Learnt(NamedTuple):
    """A filter after a batch."""

    filter: "KalmanFilter"
    observation: Observation
    lead: float
    """The log likelihood ratio of the filter's whole forecast over its former mean."""
    passing: float
    """How far the batch's own level lay above the filter's new one."""


class KalmanFilter(Record):
    """An intercept and a coefficient for each feature, in the units of the score."""

    mean: Array
    trend: float = 0.0
    """The intercept's rise in a week."""
    covariance: Array
    """Of the mean and then the trend."""
    moments: Array
    """The mean products of the features, a constant 1 first, weighted as in the Hessian. They are the case mix."""
    moments_error: float
    """The standard error of each, once standardised."""
    tests: tuple[bool, ...]
    """Which features are yes or no."""
    moving: float = 0.2
    """The probability that the world is moving, and not calm."""

    @classmethod
    def starting(cls, mean: Floats, moments: Floats, moments_error: float, tests: Flags) -> Self:
        """A filter that has seen no batch, and has yet to be `widened`."""
        fields = {"covariance": np.zeros((len(mean) + 1,) * 2), "tests": tests.tolist()}
        return cls.model_validate({"mean": mean, "moments": moments, "moments_error": moments_error, **fields})

    @cached_property
    def loadings(self) -> Floats:
        """Turns features into standardised ones: the constant, and the others centred and scaled."""
        centres = self.moments[0, 1:]
        scales = np.where(self.tests, _TEST_SCALE, np.sqrt((self.moments.diagonal()[1:] - centres**2).clip(min=1e-24)))
        loadings = np.diag(np.append(1, 1 / scales))
        loadings[1:, 0] = -centres / scales
        return loadings

    def changed(self, **changes: object) -> Self:
        """A copy with some fields changed, and without what was worked out from the old ones."""
        return self.model_validate({name: getattr(self, name) for name in type(self).model_fields} | changes)

    def forecast(self, weeks: float) -> Floats:
        """The coefficients so many weeks after the last batch."""
        return np.asarray(self.mean + self.trend * _trend_over(weeks) * (np.arange(len(self.mean)) == 0))

    def level_variance(self) -> float:
        """Of the average patient's linear predictor."""
        return float(self.moments[0] @ self.covariance[:-1, :-1] @ self.moments[0])

    def widened(self, by: Regime, unit: float, features: Flags | bool = True) -> Self:
        """The filter, less sure of its coefficients. `features` are those whose own weights it is less sure of."""
        back = self._back(unit)
        added = _variance(by, np.linalg.solve(back[:-1, :-1], self.mean), features)
        return self.changed(covariance=self.covariance + back @ added @ back.T)

    def learn(self, given: Derivatives, weeks: float, unit: float, groups: Sequence[Flags], slope: bool) -> Learnt:
        """Take in a batch that came so many weeks after the last.

        Each of `groups` is some features whose weights may move by themselves. Without `slope`, that stays as it is.
        """
        back = self._back(unit)
        standardising = np.linalg.inv(back)
        hessian, hessian_variance, moments, moments_error = self._curvature(given, weeks)
        # A noisy Hessian misreads whatever the filter has wrong, of which the level is the most.
        blur = hessian_variance * (_PASSING**2 + self.level_variance() / unit**2)
        seen = Observation(self.mean, standardising[:-1, :-1], given.gradient, hessian, given.gradient_noise + blur)

        onward, state = np.eye(len(back)), standardising @ np.append(self.mean, self.trend)
        onward[0, -1], onward[-1, -1] = _trend_over(weeks), np.exp(-weeks / _TREND_WEEKS)
        chances, drifts = self._regimes(state[:-1], weeks, groups, slope)
        priors = onward @ standardising @ self.covariance @ standardising.T @ onward.T + drifts
        response, expected = np.pad(hessian, ((0, 0), (0, 1))), onward @ state - state

        surprise, forecasts = given.gradient - response @ expected, response @ priors @ response.T + seen.variance
        ratios = _log_density(surprise, forecasts) - _log_density(given.gradient, seen.variance[None])
        gains = np.linalg.solve(forecasts, response @ priors).transpose(0, 2, 1)
        shares, steps = softmax(ratios + np.log(chances)), expected + gains @ surprise

        step = shares @ steps
        covariance = np.tensordot(shares, priors - gains @ response @ priors, 1)
        covariance += (shares * (steps - step).T) @ (steps - step)
        passing = _PASSING**2 * hessian[0] @ np.linalg.solve(seen.variance, given.gradient - response @ step)
        length = float(np.sqrt(step[:-1] @ self.loadings @ moments @ self.loadings.T @ step[:-1]))
        *mean, trend = back @ (state + step * _LONGEST_STEP / max(length, _LONGEST_STEP))
        learnt = self.changed(
            mean=mean,
            trend=trend,
            covariance=back @ (covariance + covariance.T) @ back.T / 2,
            moments=moments,
            moments_error=moments_error,
            moving=float(shares[1] + shares[2:].sum() * self.moving),
        )
        return Learnt(learnt, seen, float(logsumexp(ratios, b=chances)), unit * float(passing))

    def _back(self, unit: float) -> Floats:
        """Turns standardised coefficients, and a trend in standard units, into the filter's own."""
        back = unit * np.eye(len(self.mean) + 1)
        back[:-1, :-1] = unit * self.loadings.T
        return back

    def _curvature(self, given: Derivatives, weeks: float) -> tuple[Floats, float, Floats, float]:
        """The batch's Hessian, shrunk toward the usual case mix as far as it is noisy, and the case mix after it.

        Each comes with its error. Noise can make some combination of terms seem constant, and so free to change. None
        is therefore given less spread than the noise could hide.
        """
        usual, size = self.loadings @ self.moments @ self.loadings.T, max(given.information, 1e-9)
        unknown = min(self.moments_error**2 + weeks * _MIX_DRIFT**2, UNKNOWN_MIX**2)
        sampling, noise, surprise = 1 / size, given.hessian_noise / size**2, given.hessian / size - usual
        trust = (unknown + sampling) / (unknown + sampling + noise)
        gain = unknown / (unknown + sampling + noise)
        error, doubt = np.sqrt(unknown * (1 - gain)), (unknown + sampling) * (1 - trust)
        hidden = min(_HIDDEN * np.sqrt(len(usual) * (1 - trust)) * error, _MOST_HIDDEN)
        mix, back = _positive(usual + gain * surprise, _LEAST_SPREAD + hidden), np.linalg.inv(self.loadings)
        hessian = size * _positive(usual + trust * surprise, hidden)
        return hessian, size**2 * doubt, back @ mix @ back.T / mix[0, 0], float(error)

    def _regimes(self, mean: Floats, weeks: float, groups: Sequence[Flags], slope: bool) -> tuple[Floats, Floats]:
        """Each regime's chance, and what it adds to the covariance: calm, moving, and then each kind of jump."""
        switches = _STARTS_A_WEEK + _STOPS_A_WEEK
        moving = self.moving + (self.moving - _STARTS_A_WEEK / switches) * np.expm1(-weeks * switches)
        steady, free = np.array([1 - moving, moving]), bool(groups)
        drifts = [weeks * _variance(each._replace(slope=each.slope * slope), mean, free) for each in (CALM, MOVING)]
        # The trend moves all through a long batch, and takes the level with it.
        within = np.linspace(0, weeks, 17)[1::2]
        paths = np.array([_TREND_WEEKS * -np.expm1(-within / _TREND_WEEKS), np.exp(-within / _TREND_WEEKS)])
        drifts[1][-1, -1] = 0
        drifts[1][np.ix_([0, -1], [0, -1])] += weeks * MOVING.trend**2 * paths @ paths.T / len(within)
        drifts += [
            _variance(JUMP._replace(slope=JUMP.slope * slope), mean, each)
            for each in (np.zeros(len(mean) - 1, bool), *groups)
        ]
        jump, kinds = -np.expm1(-weeks * _JUMPS_A_WEEK), np.append(1, np.ones(len(groups)) / max(len(groups), 1))
        return np.append(steady * (1 - jump), jump * kinds / kinds.sum()) + 1e-12, np.array(drifts)


def _variance(regime: Regime, mean: Floats, features: Flags | bool) -> Floats:
    """The covariance of a move in the standardised coefficients and the trend."""
    along, own = np.array([0, *mean[1:], 0]), regime.weight * np.broadcast_to(features, len(mean) - 1)
    apart = np.diag(np.array([regime.level, *own, regime.trend]) ** 2)
    return np.asarray(apart + regime.slope**2 * np.outer(along, along))


def _trend_over(weeks: float) -> float:
    """How many weeks' worth of a trend is left to come within so many, as it dies away."""
    return float(_TREND_WEEKS * -np.expm1(-weeks / _TREND_WEEKS))


def _log_density(value: Floats, covariances: Floats) -> Floats:
    """Under each of some normal distributions about zero, but for a constant."""
    return np.asarray(
        -(np.linalg.solve(covariances, value[:, None])[..., 0] @ value + np.linalg.slogdet(covariances)[1]) / 2
    )


def _positive(matrix: Floats, least: float) -> Floats:
    """The nearest matrix with no eigenvalue under `least`."""
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray((vectors * values.clip(min=least)) @ vectors.T)
