"""The logistic link, for a yes/no outcome."""

from typing import Literal

import numpy as np

from fedscore.arrays import Floats
from fedscore.scores.links.link import LARGEST_EXPONENT, Link
from fedscore.terms import Term, parse


class Logistic(Link):
    """The linear predictor is the log odds of the event."""

    kind: Literal["logistic"] = "logistic"

    def predict(self, eta: Floats) -> Floats:
        return logistic(eta)

    def terms(self) -> dict[str, Term]:
        return {self.quantity: logistic_term("x")}

    def equation(self) -> str:
        return "risk = 1/(1 + exp(-x))"


def logistic(eta: Floats) -> Floats:
    """The probability with these log odds."""
    return np.asarray(1 / (1 + np.exp(-np.maximum(eta, -LARGEST_EXPONENT))))


def logistic_term(odds: str) -> Term:
    """`logistic` of an expression, as a term."""
    return parse(f"1/(1 + exp(-max({odds}, -{LARGEST_EXPONENT})))")
