"""Links: how a score's linear predictor becomes a risk or a prediction."""

import math
from abc import abstractmethod
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from fedscore.arrays import Floats
from fedscore.records import Record
from fedscore.terms import Term, parse
from fedscore.terms.grammar import digits, significant

_HIGHEST = 700
"""The exponential of anything much larger overflows."""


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

    @abstractmethod
    def terms(self) -> dict[str, Term]:
        """`columns` as terms in x, finite for any finite x."""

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
        return logistic(eta)

    def terms(self) -> dict[str, Term]:
        return {self.quantity: _logistic_term("x")}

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

    def terms(self) -> dict[str, Term]:
        return {self.quantity: parse("x")}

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


class Points(Link):
    """The total is all that the score gives, as on a card converted from rules."""

    quantity = "points"
    additive = True

    kind: Literal["points"] = "points"

    def predict(self, eta: Floats) -> Floats:
        return eta

    def terms(self) -> dict[str, Term]:
        return {self.quantity: parse("x")}

    def equation(self) -> str:
        return "points = x"

    def title(self, outcome: str) -> str:
        return f"Points for {outcome}"

    def shown(self, value: float) -> str:
        return f"{value:g}"


class Hazards(Link):
    """The linear predictor is a log hazard ratio: Cox's, or with competing events Fine and Gray's."""

    kind: Literal["hazards"] = "hazards"
    horizons: tuple[PositiveFloat, ...] = Field(min_length=1)
    """`risk` is the risk by the first."""
    event_free: tuple[Annotated[float, Field(gt=0, lt=1)], ...]
    """For each horizon, the probability of not having had the event when x is 0."""
    unit: str | None = None
    competing: bool = False

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.horizons) == len(set(self.horizons)) == len(self.event_free):
            raise ValueError("give each horizon once, and one `event_free` for each")
        if (np.diff(np.array(self.event_free)[np.argsort(self.horizons)]) > 0).any():
            raise ValueError("`event_free` cannot rise with the horizon")
        return self

    def predict(self, eta: Floats) -> Floats:
        return _risk_by(self.event_free[0], eta)

    def columns(self, eta: Floats) -> dict[str, Floats]:
        return {name: _risk_by(free, eta) for name, free in self._by_column().items()}

    def terms(self) -> dict[str, Term]:
        # Some databases raise an error on underflow, so the power stays within what a float holds.
        return {
            name: parse(f"1 - {digits(free)}^exp(min(max(x, -{_HIGHEST}), {_sure(free)}))")
            for name, free in self._by_column().items()
        }

    def equation(self) -> str:
        return "; ".join(f"{name} = 1 - {digits(free)}^exp(x)" for name, free in self._by_column().items())

    def title(self, outcome: str) -> str:
        horizon = digits(self.horizons[0])
        when = f"{horizon} {self.unit}" if self.unit else f"time {horizon}"
        return f"Risk of {outcome} by {when}" + (", allowing for competing events" if self.competing else "")

    def _by_column(self) -> dict[str, float]:
        names = [self.quantity, *(f"risk_by_{digits(horizon)}" for horizon in self.horizons[1:])]
        return dict(zip(names, self.event_free, strict=True))


class Grades(Link):
    """Proportional odds: the log odds of reaching a grade, or a higher one, are x less that grade's threshold."""

    kind: Literal["grades"] = "grades"
    grades: tuple[str, ...] = Field(min_length=2)
    """In rising order."""
    thresholds: tuple[float, ...]
    """One for each grade but the lowest."""
    main: str
    """`risk` is the risk of this grade or a higher one."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.thresholds) != len(self.grades) - 1 or sorted(self.thresholds) != list(self.thresholds):
            raise ValueError("give one threshold for each grade but the lowest, in rising order")
        if self.main not in self.grades[1:] or len(set(self.grades)) < len(self.grades):
            raise ValueError("give each grade once, and as `main` any but the lowest")
        return self

    def predict(self, eta: Floats) -> Floats:
        return logistic(eta - self._by_column()[self.quantity])

    def columns(self, eta: Floats) -> dict[str, Floats]:
        return {name: logistic(eta - threshold) for name, threshold in self._by_column().items()}

    def probabilities(self, eta: Floats) -> Floats:
        """The probability of each grade, a row a patient."""
        return -np.diff(logistic(eta[:, None] - np.array(self.thresholds)), prepend=1, append=0)

    def terms(self) -> dict[str, Term]:
        return {name: _logistic_term(_less(threshold)) for name, threshold in self._by_column().items()}

    def equation(self) -> str:
        powers = {name: f"-({_less(each)})" if each else "-x" for name, each in self._by_column().items()}
        return "; ".join(f"{name} = 1/(1 + exp({power}))" for name, power in powers.items())

    def title(self, outcome: str) -> str:
        return f"Risk of {outcome} {self.main}" + ("" if self.main == self.grades[-1] else " or higher")

    def _by_column(self) -> dict[str, float]:
        thresholds = dict(zip(self.grades[1:], self.thresholds, strict=True))
        main = thresholds.pop(self.main)
        return {self.quantity: main} | {f"at_least_{grade}": each for grade, each in thresholds.items()}


AnyLink = Annotated[Logistic | Identity | Points | Hazards | Grades, Field(discriminator="kind")]


def logistic(eta: Floats) -> Floats:
    """The probability with these log odds."""
    return np.asarray(1 / (1 + np.exp(-np.maximum(eta, -_HIGHEST))))


def _logistic_term(odds: str) -> Term:
    return parse(f"1/(1 + exp(-max({odds}, -{_HIGHEST})))")


def _less(threshold: float) -> str:
    return f"x {'+' if threshold < 0 else '-'} {digits(abs(threshold))}" if threshold else "x"


def _risk_by(event_free: float, eta: Floats) -> Floats:
    return np.asarray(0.0 - np.expm1(math.log(event_free) * np.exp(np.minimum(eta, _HIGHEST))))


def _sure(event_free: float) -> int:
    """A value of x from which the risk is 1 to the last digit."""
    return math.ceil(math.log(-40 / math.log(event_free)))
