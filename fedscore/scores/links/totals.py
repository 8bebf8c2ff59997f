"""Links that give the total as it is, or look it up."""

import math
from functools import partial, reduce
from typing import Annotated, Literal

import numpy as np
from pydantic import Field

from fedscore.arrays import Floats
from fedscore.scores.links.link import Link
from fedscore.terms import Term, apply, number, parse
from fedscore.terms.grammar import digits, significant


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


class Tabled(Link):
    """A published table of risks. Each holds from its total up to the next; the first also holds below."""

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
