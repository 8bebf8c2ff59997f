"""Links: how a score's linear predictor becomes a risk or a prediction."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.records import Record
from fedscore.terms.grammar import significant


class Link(Record):
    """The last step of a score."""

    quantity: ClassVar[str] = "risk"
    additive: ClassVar[bool] = False
    """Whether a card's points are in the outcome's own units, so that they need no table."""

    @abstractmethod
    def predict(self, eta: Floats) -> Floats:
        """What the score predicts for these values of its linear predictor."""

    @abstractmethod
    def equation(self) -> str:
        """How `predict` is computed from x, the linear predictor."""

    def columns(self, eta: Floats) -> dict[str, Floats]:
        """Everything that is predicted, by the name of its column."""
        return {self.quantity: self.predict(eta)}

    def title(self, outcome: str) -> str:
        """What is predicted, in words."""
        return f"Risk of {outcome}"

    def shown(self, value: float) -> str:
        """A prediction as a reader sees it."""
        return "<0.1%" if value < 0.0005 else ">99.9%" if value >= 0.9995 else f"{value:.1%}"

    def step(self, scale: float) -> float:
        """The nearest worth that one point of a card may have."""
        return significant(scale, 3)


class Logistic(Link):
    """The linear predictor is the log odds of the event."""

    kind: Literal["logistic"] = "logistic"

    def predict(self, eta: Floats) -> Floats:
        return np.asarray(1 / (1 + np.exp(-np.maximum(eta, -700))))

    def equation(self) -> str:
        return "risk = 1/(1 + exp(-x))"


class Identity(Link):
    """The linear predictor is the prediction."""

    quantity = "prediction"
    additive = True

    kind: Literal["identity"] = "identity"
    unit: str | None = None

    def predict(self, eta: Floats) -> Floats:
        return eta

    def equation(self) -> str:
        return "prediction = x"

    def title(self, outcome: str) -> str:
        return f"Predicted {outcome}" + (f" ({self.unit})" if self.unit else "")

    def shown(self, value: float) -> str:
        return f"{value:.4g}"

    def step(self, scale: float) -> float:
        # These steps are added by hand, so they are rounder than the scale behind a table of risks.
        decade = 10.0 ** math.floor(math.log10(scale))
        steps = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9, 10)
        return significant(decade * min(steps, key=lambda step: abs(math.log(step * decade / scale))), 2)


AnyLink = Annotated[Logistic | Identity, Field(discriminator="kind")]
