"""What a score loses for the patients who lack one predictor, and the shift that keeps their average risk right."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from fedscore.arrays import Floats
from fedscore.imputation.equations import regression_on_others
from fedscore.imputation.moments import Group, Moments
from fedscore.terms import Term
from fedscore.terms.imputation import addends

_NODES, _NODE_WEIGHTS = np.polynomial.hermite_e.hermegauss(15)
"""Gauss–Hermite quadrature, for the mean of a risk whose linear predictor is normal."""

_LEAST_VARIANCE = 0.02
"""Of what a predictor adds. With less, no shift could reach a hundredth of a standard unit."""

_LEVELS = np.arange(-8, 8.1, 0.25)
"""In standard units, about the average patient: the levels between which a mean risk is interpolated."""


@dataclass(frozen=True, eq=False)
class Unmeasured:
    """A linear predictor in standard units, as weights on the terms of the moments, where one predictor is missing."""

    moments: Moments
    name: str
    weights: Floats

    @classmethod
    def of(cls, moments: Moments, name: str, weighted: dict[Term, float]) -> Self:
        """From what a unit of each of a score's terms adds."""
        weights = np.zeros(len(moments.terms))
        line = {term: place for place, term in enumerate(moments.terms)}
        for term, weight in weighted.items():
            for part, sign in addends(term, line):
                if part in line:
                    weights[line[part]] += sign * weight
        return cls(moments, name, weights)

    @property
    def having(self) -> Group:
        """The patients who have the predictor."""
        return self.moments.sample_for([self.name])[0]

    @property
    def lacking(self) -> Group:
        """Those who lack it."""
        return self.moments.sample_for([self.name])[1]

    @cached_property
    def others(self) -> Floats:
        """The weights of the terms that can still be worked out."""
        return np.where([self.name in term.variables for term in self.moments.terms], 0, self.weights)

    @cached_property
    def imputed(self) -> Floats:
        """Those terms' weights once they stand in for the missing ones too."""
        own, lines = self.weights - self.others, np.flatnonzero(self.others)
        return self.others + regression_on_others(self.moments, frozenset([self.name]), own, lines)

    @property
    def variance(self) -> float:
        """Of the part of the linear predictor that imputation cannot recover."""
        return self._variance_of(self.weights - self.imputed)

    def shift(self, slope: float | None = None) -> float:
        """What the imputed linear predictor needs, to give the mean risk of the true one. It rests on no outcome.

        The true one is the wider by the imputation's variance; or, given a `slope`, it is the imputed one times that.
        """
        if self._variance_of(self.weights - self.others) < _LEAST_VARIANCE:
            return 0.0
        used = self._variance_of(self.imputed)
        return self._matching(used + self.variance if slope is None else slope**2 * used, used)

    def shift_from_mean(self) -> float:
        """The same for a card, on which the missing terms take their means whatever the others are."""
        expected = (self.imputed - self.others) @ (self.lacking.means - self.having.means)
        return float(expected) + self._matching(self._variance_of(self.weights), self._variance_of(self.others))

    def _variance_of(self, weights: Floats) -> float:
        used = np.flatnonzero(weights)
        return max(float(weights[used] @ self.having.covariance[np.ix_(used, used)] @ weights[used]), 0)

    def _matching(self, true: float, used: float) -> float:
        """The shift that gives a normal linear predictor of the variance `used` the mean risk of the `true` one."""
        outcome = self.moments.context.outcome
        link, average = outcome.link(outcome.start), float(outcome.start[:1].sum())
        if link.quantity != "risk":
            return 0.0

        def mean_risks(variance: float) -> Floats:
            eta = np.add.outer(average + _LEVELS, math.sqrt(variance) * _NODES)
            return np.asarray(link.predict(outcome.centre + outcome.unit * eta) @ _NODE_WEIGHTS)

        overall = np.interp(0, _LEVELS, mean_risks(0))
        level = np.interp(overall, mean_risks(self._variance_of(self.weights)), _LEVELS)
        level += self.imputed @ (self.lacking.means - self.moments.everyone.means)
        level = level.clip(_LEVELS[0] / 2, _LEVELS[-1] / 2)
        return float(np.interp(np.interp(level, _LEVELS, mean_risks(true)), mean_risks(used), _LEVELS) - level)
