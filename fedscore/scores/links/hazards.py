"""The proportional-hazards link, for the time to an event."""

import math
from abc import abstractmethod
from typing import TYPE_CHECKING, Annotated, Literal, Self

import numpy as np
from pydantic import Field, PositiveFloat, model_validator

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.scores.links.link import LARGEST_EXPONENT, Link
from fedscore.study.outcome import Declaration
from fedscore.study.time_units import known_unit, spelt_unit
from fedscore.terms import Term, parse
from fedscore.terms.grammar import digits

_CERTAIN_HAZARD = 40
"""From this cumulative hazard on, a float holds the risk as exactly 1."""


class RisksByTime(Link):
    """A link that gives the risks by some horizons. Each subclass declares its keys, in the order of its files."""

    if TYPE_CHECKING:
        horizons: tuple[float, ...]
        unit: str | None = None
        start: float | None = None

    @property
    @abstractmethod
    def allows_for_competing(self) -> bool:
        """Whether the risks are cumulative incidences beside competing events."""

    def by_column(self) -> dict[str, float]:
        """Each horizon, by the name of its column."""
        names = [self.quantity, *(f"risk_by_{digits(horizon)}" for horizon in self.horizons[1:])]
        return dict(zip(names, self.horizons, strict=True))

    def title(self, outcome: str, event: str | None = None) -> str:
        when = self._when(self.horizons[0])
        since = f" if event-free at {self._when(self.start)}" if self.start else ""
        return (
            f"{super().title(outcome, event)} by {when}{since}"
            + ", allowing for competing events" * self.allows_for_competing
        )

    def heading(self, column: str) -> str:
        horizon = self.by_column()[column]
        return f"risk by {self._when(horizon)}" if self.horizons[1:] else column

    def declaring(self, declared: Declaration) -> Declaration:
        if not declared.time:
            raise InputError(f"the score gives risks by a time, but the study's outcome is {declared.kind}")
        mine, theirs = known_unit(self.unit) if self.unit else None, declared.time_unit
        if mine and theirs and mine != theirs:
            raise InputError(f"the score's horizon is in {mine}, but the study's times are in {theirs}")
        start = self.start or 0.0
        if (start if declared.entry and declared.start is None else declared.start or 0) != start:
            raise InputError(
                f"the score's risks count from {self._when(start)}, but the study's from "
                f"{self._when(declared.start or 0)}; declare `start = {digits(start)}` under [outcome]"
            )
        changes = {"horizon": self.horizons, "unit": declared.unit if theirs else mine}
        return declared.model_copy(update=changes | {"start": start if declared.is_delayed else None})

    def _when(self, horizon: float) -> str:
        if not self.unit:
            return f"time {digits(horizon)}"
        spelt = spelt_unit(self.unit)
        return f"{digits(horizon)} {spelt.removesuffix('s') if spelt and horizon == 1 else spelt or self.unit}"


class Hazards(RisksByTime):
    """The linear predictor is a log hazard ratio: Cox's, or with competing events Fine and Gray's."""

    kind: Literal["hazards"] = "hazards"
    horizons: tuple[PositiveFloat, ...] = Field(min_length=1)
    """`risk` is the risk by the first."""
    event_free: tuple[Annotated[float, Field(gt=0, lt=1)], ...]
    """For each horizon, the probability of not having had the event when x is 0."""
    unit: str | None = None
    competing: bool = False
    start: PositiveFloat | None = None
    """The time from which the risks count, for a patient who has had no event by then, if that is not 0."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.horizons) == len(set(self.horizons)) == len(self.event_free):
            raise ValueError("give each horizon once, and one `event_free` for each")
        if (np.diff(np.array(self.event_free)[np.argsort(self.horizons)]) > 0).any():
            raise ValueError("`event_free` cannot rise with the horizon")
        if min(self.horizons) <= (self.start or 0):
            raise ValueError("each horizon must come after `start`")
        return self

    @property
    def allows_for_competing(self) -> bool:
        return self.competing

    @property
    def offset(self) -> float:
        return math.log(-math.log(max(self.event_free)))

    def predict(self, eta: Floats) -> Floats:
        return _risk_by(self.event_free[0], eta)

    def columns(self, eta: Floats) -> dict[str, Floats]:
        return {name: _risk_by(free, eta) for name, free in self._event_free_by_column().items()}

    def terms(self) -> dict[str, Term]:
        # Some databases raise an error on underflow, so the power stays within what a float holds.
        return {
            name: parse(f"1 - {digits(free)}^exp(min(max(x, -{LARGEST_EXPONENT}), {_saturation(free)}))")
            for name, free in self._event_free_by_column().items()
        }

    def equation(self) -> str:
        return "; ".join(f"{name} = 1 - {digits(free)}^exp(x)" for name, free in self._event_free_by_column().items())

    def shifted(self, shifts: Floats) -> Self:
        reached, order = -np.log(self.event_free) * np.exp(shifts), np.argsort(self.horizons)
        reached[order] = np.sort(reached)
        return self.model_copy(update={"event_free": event_free_at(reached)}) if shifts.any() else self

    def _event_free_by_column(self) -> dict[str, float]:
        return dict(zip(self.by_column(), self.event_free, strict=True))


def event_free_at(reached: Floats) -> tuple[float, ...]:
    """The chance of no event at these cumulative hazards, to four figures both of it and of its complement."""
    chances = (math.exp(-each) for each in reached.clip(1e-9, 30))
    return tuple(round(each, 3 - math.floor(math.log10(min(each, 1 - each)))) for each in chances)


def _risk_by(event_free: float, eta: Floats) -> Floats:
    return np.asarray(0.0 - np.expm1(math.log(event_free) * np.exp(np.minimum(eta, LARGEST_EXPONENT))))


def _saturation(event_free: float) -> int:
    """A value of x from which the risk is 1 to the last digit."""
    return math.ceil(math.log(-_CERTAIN_HAZARD / math.log(event_free)))
