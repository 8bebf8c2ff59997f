"""The departures of a site's weights from a shared score's, under a normal prior whose scale is their spread.

Part of the prior's variance scales each item as a whole, and part moves each step by itself.
"""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fedscore.arrays import Floats
from fedscore.recalibration.local_fit import USUAL_SLOPE, WIDE_INTERCEPT, LocalFit, Quadratic
from fedscore.recalibration.patients import Patients
from fedscore.scores.shapes import is_test

_STEP_SHARE = 0.6
"""The spread of one step by itself, over that of its whole item."""

_NEW_STEP_SHARE = 1.5
"""The same for a step that the shared score lacks. A split at the median parts patients by 1.6 standard deviations."""

_RAREST_TEST = 0.4
"""A yes/no term's standard deviation counts as at least this, or a rare one's weight would have no prior at all."""

_JITTER = 1e-6
"""Holds a step that no patient at the site has where the prior puts it."""


class Departures:
    """How one site's weights may depart from a shared score's. Weights and spreads are in the fit's unit."""

    def __init__(self, patients: Patients, fit: LocalFit) -> None:
        self.patients, self.fit, self.score, self.steps = patients, fit, patients.shared, patients.steps
        self.shared = self.steps.sizes * self.score.scale / fit.unit
        """What each step adds in the shared score."""

    def evidence(self, spreads: Sequence[float] | Floats) -> Floats:
        """For each spread of the weights, the log Bayes factor against weights that differ only by a slope."""
        if not self.steps.items:
            return np.zeros(len(spreads))
        alike = self._near_shared.evidence(self._prior(0))
        return np.array([self._near_shared.evidence(self._prior(each)) - alike for each in spreads])

    def evidence_for(self, values: Floats, of_tests: bool | Floats, spread: float) -> Floats:
        """For each of some other terms by itself, the log Bayes factor for adding it."""
        prior, centred = self._prior(spread), values - (values @ self.fit.weights)[:, None]
        others = centred * (_NEW_STEP_SHARE * spread * np.where(of_tests, 1, _inverse(centred.std(axis=1))))[:, None]
        terms = self.fit.terms(self.fit.fit(self._design, prior) @ self._design)
        weighted = self._design * terms.weight
        covariance = Quadratic(prior, weighted @ self._design.T).covariance(prior)
        mixed = weighted @ others.T
        precision = 1 + others**2 @ terms.weight - np.sum(mixed * (covariance @ mixed), axis=0)
        return np.asarray(((others @ terms.residual) ** 2 / precision - np.log(precision)) / 2)

    def posterior(self, spread: float) -> tuple[Floats, Floats]:
        """What each step adds at this site, and the curvature of the site's loss in the steps."""
        found = self.fit.fit(self._design, self._prior(spread))
        weights = self.fit.terms(found @ self._design).weight
        centred = self._columns - (self._columns @ weights / weights.sum())[:, None]
        curvature = (centred * weights) @ centred.T
        curvature += _JITTER * np.diag(np.where(np.diag(curvature) > _JITTER, np.diag(curvature), 1))
        return self.shared + found[1:] @ self._directions, curvature

    @cached_property
    def _columns(self) -> Floats:
        """A line a step, centred."""
        columns = self.steps.columns(self.patients.values)
        return np.asarray(columns - (columns @ self.fit.weights)[:, None])

    @cached_property
    def _directions(self) -> Floats:
        """How the steps move with the slope, with each item as a whole, and with each step by itself."""
        lines = [self.shared]
        for item, span in zip(self.steps.items, self.steps.spans, strict=True):
            of_tests = all(is_test(self.score.terms[place].term) for place in item.places)
            shape, columns = self.shared[span], self._columns[span]
            size = max(float(np.std(shape @ columns)), of_tests * _RAREST_TEST * np.abs(shape).max())
            alone = np.where(shape, _STEP_SHARE, _NEW_STEP_SHARE) * (1 if of_tests else _inverse(columns.std(axis=1)))
            block = np.zeros((len(span) + 1, len(self.shared)))
            block[:, span] = np.vstack([shape * _inverse(size), np.diag(alone)])
            lines += list(block)
        return np.array(lines)

    @cached_property
    def _design(self) -> Floats:
        return np.vstack([np.ones(len(self.fit.eta)), self._directions @ self._columns])

    def _prior(self, spread: float) -> Floats:
        return np.append([WIDE_INTERCEPT, USUAL_SLOPE], np.full(len(self._directions) - 1, spread))

    @cached_property
    def _near_shared(self) -> Quadratic:
        line = self.fit.fit(self._design[:2], self._prior(0)[:2])
        return self.fit.quadratic(self._design, np.append(line, np.zeros(len(self._design) - 2)))


def _inverse(values: Floats | float) -> Floats:
    """0 for what does not vary at the site."""
    return np.divide(1, values, out=np.zeros(np.shape(values)), where=np.greater(values, _JITTER**2))
