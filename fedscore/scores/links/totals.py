"""The identity link of a continuous outcome, and the links for plain points and for a published table of risks."""

import math
from functools import partial, reduce
from typing import Annotated, ClassVar, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from fedscore.arrays import Floats
from fedscore.scores.links.link import Ends, Link
from fedscore.scores.links.scatter import Scatter
from fedscore.study.outcome import Declaration
from fedscore.terms import Term, apply, number, parse
from fedscore.terms.grammar import digits, significant


class Identity(Link):
    """The linear predictor is the prediction, as far as it stays within the outcome's range."""

    quantity = "prediction"
    additive = True
    has_scatter = True
    interval_name = "95% prediction interval"
    inverse_text: ClassVar[str] = "x"
    """`off_scale` as a term."""

    kind: Literal["identity"] = "identity"
    unit: str | None = None
    range: tuple[float, float] | None = None
    """The outcome's round range. A prediction beyond it counts as the nearer end."""
    scatter: Scatter | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.range and self.range[0] > self.range[1]:
            raise ValueError("`range` is [lowest, highest]")
        return self

    def within_range(self, eta: Floats) -> Floats:
        return np.clip(eta, *self.on_scale(np.array(self.range))) if self.range else eta

    def predict(self, eta: Floats) -> Floats:
        return np.clip(self.off_scale(eta), *self.range) if self.range else self.off_scale(eta)

    def patient_interval(self, eta: Floats, confidence: Ends | None) -> Ends | None:
        # The confidence interval is that of the mean of many patients, and would be far too narrow for one.
        if not self.scatter:
            return None
        held, (below, above) = self.within_range(eta), self.scatter.distances(eta)
        return self.predict(held - below), self.predict(held + above)

    def updated(self, shift: float, errors: float) -> Self:
        ends, scatter = self.range, self.scatter and self.scatter.moved(shift, errors)
        if ends:
            # An outcome that was never negative, such as a stay, is not predicted to become so.
            low, high = (significant(end, 3) for end in self.off_scale(self.on_scale(np.array(ends)) + shift).tolist())
            ends = min(ends[0], low if ends[0] < 0 else max(low, 0)), max(ends[1], high)
        return self.model_copy(update={"range": ends, "scatter": scatter})

    def fitted_to(self, eta: Floats, outcomes: Floats, weights: Floats | None) -> Self:
        scatter = self.scatter and self.scatter.covering(eta, self.on_scale(outcomes) - self.within_range(eta), weights)
        return self.model_copy(update={"scatter": scatter})

    def declaring(self, declared: Declaration) -> Declaration:
        return declared if declared.codes else declared.model_copy(update={"scale": self.scale_name and self.kind})

    def terms(self) -> dict[str, Term]:
        return {self.quantity: parse(self._expression)}

    def equation(self) -> str:
        return f"prediction = {self._expression}"

    @property
    def _expression(self) -> str:
        inverse = self.inverse_text
        return "min(max({}, {}), {})".format(inverse, *map(digits, self.range)) if self.range else inverse

    def title(self, outcome: str, event: str | None = None) -> str:
        return f"Predicted {outcome}" + (f" ({self.unit})" if self.unit else "")

    def shown(self, value: float) -> str:
        return digits(significant(float(value), 4))

    def step(self, scale: float) -> float:
        # These steps are added by hand, so they are rounder than the scale behind a table of risks.
        decade = 10.0 ** math.floor(math.log10(scale))
        steps = (1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 7, 8, 9, 10)
        return significant(decade * min(steps, key=lambda step: abs(math.log(step * decade / scale))), 2)


class Points(Link):
    """The total is all that the score gives, as on a card converted from rules."""

    quantity = "points"
    additive = True
    from_regression = False
    predicts = False

    kind: Literal["points"] = "points"

    def predict(self, eta: Floats) -> Floats:
        return eta

    def terms(self) -> dict[str, Term]:
        return {self.quantity: parse("x")}

    def equation(self) -> str:
        return "points = x"

    def title(self, outcome: str, event: str | None = None) -> str:
        return f"Points for {event or outcome}"

    def shown(self, value: float) -> str:
        return f"{value:g}"


class Tabled(Link):
    """A published table of risks. Each holds from its total up to the next; the first also holds below."""

    from_regression = False

    kind: Literal["table"] = "table"
    risks: dict[float, Annotated[float, Field(ge=0, le=1)]] = Field(min_length=1)

    def predict(self, eta: Floats) -> Floats:
        totals, risks = np.array(sorted(self.risks.items())).T
        return np.asarray(risks[np.searchsorted(totals[1:], eta, side="right")])

    def terms(self) -> dict[str, Term]:
        totals, rows = sorted(self.risks), []
        for place, total in enumerate(totals):
            tests = [f"x >= {digits(total)}"] * (place > 0) + [f"x < {digits(end)}" for end in totals[place + 1 :][:1]]
            rows.append(apply("*", number(self.risks[total]), parse(" and ".join(tests) or "x == x")))
        return {self.quantity: reduce(partial(apply, "+"), rows)}

    def equation(self) -> str:
        rows = (f"{digits(risk)} from x = {digits(total)}" for total, risk in sorted(self.risks.items()))
        return f"risk = {', '.join(rows)}"
