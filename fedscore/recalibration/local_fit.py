"""Bayesian regression at one site, with a shared score as the offset and normal priors on the departures from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedscore.arrays import Floats
from fedscore.data.cohort import Cohort
from fedscore.outcomes import outcome_class
from fedscore.outcomes.likelihood_terms import LikelihoodTerms
from fedscore.outcomes.outcome import StreamAt
from fedscore.outcomes.streams import Stream
from fedscore.scores.links import Link
from fedscore.study.bins import SMALL_CELL
from fedscore.study.outcome import Declaration

WIDE_INTERCEPT = 4.0
"""A prior's standard deviation that leaves an intercept to the data, and yet keeps it finite with no events."""
USUAL_SLOPE = 0.2
"""The standard deviation of calibration slopes between sites, where the shared score suits them all."""
_MOST_STEPS = 60
"""Of Newton's method. Under a proper prior it takes under ten."""
_MOST_HALVINGS = 30
"""Of a step that raises the loss."""
_TOLERANCE = 1e-7
"""The log likelihood that a further step must promise."""
_LINE_SPREADS = np.array([10, 0.5])
"""Wide priors on the intercept and the slope, at whose fit the design effect is taken."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The log likelihood of some departures as `target·θ − θ·hessian·θ/2`: Laplace's approximation."""

    target: Floats
    hessian: Floats

    def evidence(self, spreads: Floats) -> float:
        """The log marginal likelihood, if each departure has a normal prior with this standard deviation."""
        target, precision = spreads * self.target, self._precision(spreads)
        return float(target @ np.linalg.solve(precision, target) - np.linalg.slogdet(precision)[1]) / 2

    def covariance(self, spreads: Floats) -> Floats:
        """The posterior covariance under those priors."""
        return np.asarray(np.outer(spreads, spreads) * np.linalg.inv(self._precision(spreads)))

    def _precision(self, spreads: Floats) -> Floats:
        return np.asarray(np.eye(len(spreads)) + np.outer(spreads, spreads) * self.hessian)


@dataclass(frozen=True, eq=False)
class LocalFit:
    """A site's outcomes against one thing that a score predicts, such as its risk by one horizon.

    Departures from the score are in multiples of `unit`.
    """

    stream_at: StreamAt
    eta: Floats
    """The score's linear predictor for each patient."""

    @cached_property
    def unit(self) -> float:
        """1 for log odds and log hazards, and for a measurement the standard deviation of its residuals."""
        stream = self.stream_at(self.eta)
        return stream.family.residual_scale(stream.eta, stream.observed, stream.weights)

    @cached_property
    def weights(self) -> Floats:
        """Each patient's share of the information."""
        weights = self.terms(0.0).weight
        return np.asarray(weights / max(weights.sum(), np.finfo(float).tiny))

    @cached_property
    def events(self) -> float:
        """How many events the outcomes are worth, as evidence."""
        stream = self.stream_at(self.eta)
        return stream.family.events(stream.observed)

    @property
    def is_informative(self) -> bool:
        """Whether enough patients have a known outcome for anything to be fitted."""
        return int(np.count_nonzero(self.weights)) >= SMALL_CELL

    @cached_property
    def centre(self) -> float:
        """The linear predictor about which a slope turns without moving the intercept."""
        return float(self.weights @ self.eta)

    @cached_property
    def line(self) -> Floats:
        """The columns of the calibration line: the intercept, and the slope less 1."""
        return np.array([np.ones(len(self.eta)), (self.eta - self.centre) / self.unit])

    def fit(self, columns: Floats, spreads: Floats) -> Floats:
        """The posterior mode of a departure for each column, by Newton's method."""
        scaled, found = spreads[:, None] * columns, np.zeros(len(columns))
        for _ in range(_MOST_STEPS):
            stream = self._stream(found @ scaled)
            terms = stream.likelihood()
            gradient = scaled @ terms.residual - found
            step = np.linalg.solve((scaled * terms.weight) @ scaled.T + np.eye(len(found)), gradient)
            if gradient @ step < _TOLERANCE:
                break
            before = terms.loss + found @ found / 2
            for _ in range(_MOST_HALVINGS):
                # The exposures of a time to an event move with the fit, so losses compare only within one stream.
                if stream.shifted(step @ scaled).likelihood().loss + (found + step) @ (found + step) / 2 <= before:
                    break
                step /= 2
            found += step
        return np.asarray(spreads * found)

    def intercept(self, spread: float) -> float:
        """`fit` for the intercept alone, which the family solves at once. After a long step the bounds are set anew."""
        found = 0.0
        for _ in range(_MOST_STEPS if spread else 0):
            step, _ = self._stream(found).own_intercept(-found, spread**-2)
            found += step
            if abs(step) < 1:
                break
        return found

    @cached_property
    def usual_line(self) -> Floats:
        """The departures of the calibration line, with a free intercept and a slope that differs as usual."""
        return self.fit(self.line, np.array([WIDE_INTERCEPT, USUAL_SLOPE]))

    def quadratic(self, columns: Floats, at: Floats) -> Quadratic:
        """The log likelihood of a departure for each column, near the departures `at`."""
        terms = self.terms(at @ columns)
        hessian = (columns * terms.weight) @ columns.T
        return Quadratic(columns @ terms.residual + hessian @ at, hessian)

    def gradient_variance(self, columns: Floats, at: Floats) -> Floats:
        """The variance of the gradient in a departure for each column. Without sampling weights it is the Hessian."""
        terms, sampling = self.terms(at @ columns), self.stream_at(self.eta).weights
        variances = terms.weight
        if sampling is not None:
            # A few events say too little of it, so the weights are then taken to be unrelated to the outcome.
            variances = terms.residual**2 if self.events >= SMALL_CELL else sampling * terms.weight
        return np.asarray((columns * variances) @ columns.T)

    @property
    def design_effect(self) -> float:
        """How many times the sampling weights overstate the evidence on the intercept, or on the slope if more."""
        at = self.fit(self.line, _LINE_SPREADS)
        ratios = self.gradient_variance(self.line, at).diagonal() / (
            self.quadratic(self.line, at).hessian.diagonal() + 1e-9
        )
        return float(ratios.max()) or 1.0

    def terms(self, departure: Floats | float) -> LikelihoodTerms:
        """The likelihood, with each patient's linear predictor moved by so much."""
        return self._stream(departure).likelihood()

    def _stream(self, departure: Floats | float) -> Stream:
        return self.stream_at(self.eta + self.unit * departure).standardised(self.unit)


def local_fits(declared: Declaration, link: Link, cohort: Cohort, eta: Floats) -> list[LocalFit]:
    """A fit for each of the link's columns, in their order.

    Sampling weights are divided by their design effect, so that priors and Bayes factors count as they do without any.
    """

    def fits(weights: Floats | None) -> list[LocalFit]:
        streams = outcome_class(declared).column_streams(declared, link, replace(cohort, weight=weights))
        return [LocalFit(each, eta) for each in streams]

    if cohort.weight is None or not len(cohort):
        return fits(None)
    weights = cohort.weight / cohort.weight.mean()
    # The first estimate rests on priors that the unscaled weights give too much or too little room.
    for _ in range(2):
        if lead := leading(fits(weights)):
            weights = weights / lead.design_effect
    return fits(weights)


def leading(fits: Sequence[LocalFit]) -> LocalFit | None:
    """The fit with the most events, on which a slope and weights are judged. None if none is informative."""
    return max((each for each in fits if each.is_informative), key=lambda each: each.events, default=None)
