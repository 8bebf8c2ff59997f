"""The links of a continuous outcome that is fitted on a log or a square-root scale, and predicted in its own units."""

from typing import Literal

import numpy as np

from fedscore.arrays import Floats
from fedscore.scores.links.link import LARGEST_EXPONENT
from fedscore.scores.links.totals import Identity
from fedscore.terms.grammar import FIGURES, significant

_LEAST_POSITIVE = 1e-9
"""Stands for a value that has no logarithm, where the outcome's range does not say what is least."""


class Transformed(Identity):
    """The linear predictor is a mean on another scale. Turned back it is a median, where errors there are symmetric."""

    additive = False

    def title(self, outcome: str, event: str | None = None) -> str:
        return super().title(f"median {outcome}")

    def step(self, scale: float) -> float:
        return significant(scale, FIGURES)


class Logarithmic(Transformed):
    """The linear predictor is the natural logarithm of the prediction."""

    scale_name = "log"
    inverse_text = f"exp(min(x, {LARGEST_EXPONENT}))"

    kind: Literal["log"] = "log"  # type: ignore[assignment]

    def on_scale(self, values: Floats) -> Floats:
        least = self.range[0] if self.range and self.range[0] > 0 else _LEAST_POSITIVE
        return np.log(np.where(values <= 0, least, values))

    def off_scale(self, eta: Floats) -> Floats:
        return np.exp(np.minimum(eta, LARGEST_EXPONENT))

    def equation(self) -> str:
        return super().equation().replace(self.inverse_text, "exp(x)")


class SquareRoot(Transformed):
    """The linear predictor is the square root of the prediction."""

    scale_name = "square-root"
    inverse_text = "max(x, 0)^2"

    kind: Literal["sqrt"] = "sqrt"  # type: ignore[assignment]

    def on_scale(self, values: Floats) -> Floats:
        return np.sqrt(np.maximum(values, 0))

    def off_scale(self, eta: Floats) -> Floats:
        return np.square(np.maximum(eta, 0))


SCALES: dict[str | None, type[Identity]] = {None: Identity, "log": Logarithmic, "sqrt": SquareRoot}
"""The link for each scale that a binning can name."""
