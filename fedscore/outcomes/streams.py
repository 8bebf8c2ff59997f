"""Patients set against a finished score, each with a likelihood of their own, as monitoring needs them."""

from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.outcomes.point import Point

Family: TypeAlias = Literal["binary", "continuous", "survival"]

FURTHEST = 30.0
"""No log odds or log hazard counts as further out than this."""


@dataclass(frozen=True, eq=False)
class Stream:
    """Predictions and outcomes, in order. A time to event counts as a Poisson trial on the score's own baseline."""

    family: Family
    eta: Floats
    """The log odds, the prediction, or the log of the cumulative hazard at the horizon."""
    observed: Floats
    exposure: Floats
    """The share of that hazard which the patient was followed through."""

    def __len__(self) -> int:
        return len(self.eta)

    def __getitem__(self, rows: slice | Integers) -> "Stream":
        return Stream(self.family, self.eta[rows], self.observed[rows], self.exposure[rows])

    def shifted(self, change: Floats | float) -> "Stream":
        """With `change` added to each patient's linear predictor."""
        eta = self.eta + change
        return replace(self, eta=eta if self.family == "continuous" else eta.clip(-FURTHEST, FURTHEST))

    @property
    def expected(self) -> Floats:
        """What the score expects of each patient."""
        if self.family == "continuous":
            return self.eta
        size = np.exp(self.eta)
        return size / (1 + size) if self.family == "binary" else size * self.exposure

    @property
    def losses(self) -> Floats:
        """Minus each patient's log likelihood; for a continuous outcome, half the squared error."""
        if self.family == "continuous":
            return (self.observed - self.eta) ** 2 / 2
        normaliser = np.logaddexp(0, self.eta) if self.family == "binary" else self.expected
        return normaliser - self.observed * self.eta

    @property
    def point(self) -> Point:
        """The loss, with what its derivatives need."""
        expected = self.expected
        weight = {"binary": expected * (1 - expected), "survival": expected}.get(self.family, np.ones(len(self)))
        return Point(float(self.losses.sum()), self.observed - expected, weight, 0.0)

    def events(self, values: Floats) -> float:
        """The fewer of the events and the non-events in `values`. A measurement tells as much as an event does."""
        if self.family == "continuous":
            return len(self)
        return float(min(values.sum(), len(self) - values.sum()) if self.family == "binary" else values.sum())

    def own_intercept(self, prior: float, precision: float) -> tuple[float, float]:
        """The shift that fits best under a normal prior, and its precision afterwards."""
        shift, curvature = prior, precision
        for _ in range(50):
            point = self.shifted(shift).point
            curvature = precision + float(point.weight.sum())
            step = (float(point.residual.sum()) - precision * (shift - prior)) / curvature
            shift += step if self.family == "continuous" else max(-1, min(1, step))
            if abs(step) < 1e-8:
                break
        return shift, curvature
