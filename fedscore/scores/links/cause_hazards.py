"""The link of cause-specific hazards: the absolute risk of an event, from its own hazard and that of competing ones."""

from functools import reduce
from typing import ClassVar, Literal, Self

import numpy as np
from pydantic import Field, NonNegativeFloat, PositiveFloat, model_validator

from fedscore.arrays import Floats
from fedscore.errors import InputError
from fedscore.scores.links.hazards import RisksByTime
from fedscore.scores.links.link import LARGEST_EXPONENT
from fedscore.study.outcome import Declaration
from fedscore.terms import Term, apply, number, parse
from fedscore.terms.grammar import digits

TWO_TOTALS = (
    "with cause-specific hazards a risk rests on two totals, and this needs a score with one; develop it with "
    '`hazards = "fine-gray"`'
)

_FURTHEST = 30
"""Neither log hazard ratio counts as further from 0, where the risk has long stopped changing."""
_MOST_PERIODS = 64
"""Far more than any study makes, and few enough that a question cannot exhaust a site's memory."""


class CauseHazards(RisksByTime):
    """x is the log hazard ratio of the event, and z that of the competing events.

    Within each period the two baseline hazards keep their proportion, so the risk has a closed form (Benichou and Gail,
    Biometrics 1990). What stands for a linear predictor elsewhere is the risk's complementary log-log.
    """

    needs_competing: ClassVar[bool] = True

    kind: Literal["cause-specific hazards"] = "cause-specific hazards"
    horizons: tuple[PositiveFloat, ...] = Field(min_length=1)
    """`risk` is the risk by the first."""
    unit: str | None = None
    start: PositiveFloat | None = None
    ends: tuple[PositiveFloat, ...] = Field(max_length=_MOST_PERIODS)
    """Of the periods, in rising order. Each horizon is among them."""
    hazards: tuple[NonNegativeFloat, ...]
    """The event's cumulative hazard within each period, when x is 0."""
    competing_hazards: tuple[NonNegativeFloat, ...]
    """That of the competing events, when z is 0."""
    competing_intercept: float = 0.0
    competing_scale: float = 1.0
    """z is the intercept, plus the scale times the total of the terms' `competing` weights."""

    @model_validator(mode="after")
    def _check_periods(self) -> Self:
        if not len(self.ends) == len(self.hazards) == len(self.competing_hazards):
            raise ValueError("give each of the `ends` one of the `hazards` and one of the `competing_hazards`")
        if list(self.ends) != sorted(set(self.ends)) or not set(self.horizons) <= set(self.ends):
            raise ValueError("the `ends` must rise, and include each horizon")
        return self

    @property
    def allows_for_competing(self) -> bool:
        return True

    def risks(self, x: Floats, competing_totals: Floats) -> dict[str, Floats]:
        """The risk by each horizon, by the name of its column. Each rests on its own row alone."""
        z = self.competing_intercept + self.competing_scale * competing_totals
        ratio, competing_ratio = (np.exp(np.clip(each, -_FURTHEST, _FURTHEST)) for each in (x, z))
        risk, passed, by_end = 0 * ratio * competing_ratio, 0.0 * ratio, {}
        for end, own, competing in zip(self.ends, self.hazards, self.competing_hazards, strict=True):
            ending = own * ratio + competing * competing_ratio
            if own:
                risk = risk - own * ratio / ending * np.exp(-passed) * np.expm1(-ending)
            passed, by_end[end] = passed + ending, np.minimum(risk, 1)
        return {name: by_end[horizon] for name, horizon in self.by_column().items()}

    def joint_predictor(self, x: Floats, competing_totals: Floats) -> Floats:
        """The complementary log-log of the first risk, from which `predict` gives that risk back."""
        risk = self.risks(x, competing_totals)[self.quantity]
        return np.asarray(np.log(-np.log1p(-risk.clip(1e-300, 1 - 1e-16))))

    def predict(self, eta: Floats) -> Floats:
        return np.asarray(0.0 - np.expm1(-np.exp(np.minimum(eta, LARGEST_EXPONENT))))

    def columns(self, eta: Floats) -> dict[str, Floats]:
        raise InputError(TWO_TOTALS)

    def terms(self) -> dict[str, Term]:
        """The risks as terms in x and z."""
        u, v = (f"exp(min(max({name}, -{_FURTHEST}), {_FURTHEST}))" for name in "xz")
        passed = np.cumsum([(0, *self.hazards), (0, *self.competing_hazards)], axis=1).T.tolist()
        free = [f"exp(-({own:.15g}*{u} + {competing:.15g}*{v}))" for own, competing in passed]
        periods = zip(self.ends, self.hazards, self.competing_hazards, free, free[1:], strict=False)
        parts = {
            end: parse(f"({before} - {after})/(1 + {digits(competing / own)}*{v}/{u})")
            for end, own, competing, before, after in periods
            if own
        }
        return {
            name: reduce(lambda a, b: apply("+", a, b), [parts[end] for end in parts if end <= horizon] or [number(0)])
            for name, horizon in self.by_column().items()
        }

    def equation(self) -> str:
        return "risk = sum over periods of S*(1 - exp(-h - g))*h/(h + g); h = a*exp(x); g = b*exp(z)"

    def declaring(self, declared: Declaration) -> Declaration:
        if declared.time and not declared.is_cause_specific:
            raise InputError(
                'the score has cause-specific hazards, so the study needs `kind = "competing"` and '
                '`hazards = "cause-specific"` under [outcome]'
            )
        return super().declaring(declared)
