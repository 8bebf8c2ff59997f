"""The scatter of a continuous outcome around its predictions, from which a patient's prediction interval comes."""

from typing import Self

import numpy as np
from pydantic import Field, NonNegativeFloat, model_validator

from fedscore.arrays import Floats
from fedscore.records import Record
from fedscore.terms.grammar import FIGURES, significant

_FEWEST_TO_RESCALE = 100
"""With fewer patients, under five lie outside the interval, which says little of its width."""


class Scatter(Record):
    """How far below and above the prediction 95% of patients lie, at some values of the linear predictor.

    Between those values the distances follow a straight line, and beyond them they stay as at the nearer end. They
    are on the scale of the linear predictor.
    """

    at: tuple[float, ...] = Field(min_length=1)
    below: tuple[NonNegativeFloat, ...]
    above: tuple[NonNegativeFloat, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.at) == len(self.below) == len(self.above) or (np.diff(self.at) <= 0).any():
            raise ValueError("give `at` in rising order, with one `below` and one `above` for each")
        return self

    def distances(self, eta: Floats) -> tuple[Floats, Floats]:
        """The distances below and above, at these values of the linear predictor."""
        return np.interp(eta, self.at, self.below), np.interp(eta, self.at, self.above)

    def moved(self, shift: float, factor: float) -> Self:
        """For predictions that are higher by `shift`, and distances that are `factor` times as large."""
        below, above = (tuple(significant(factor * each, 3) for each in own) for own in (self.below, self.above))
        return self.model_copy(update={"at": tuple(each + shift for each in self.at), "below": below, "above": above})

    def covering(self, eta: Floats, residuals: Floats, weights: Floats | None) -> Self:
        """The scatter, widened or narrowed until it holds 95% of these patients, if they are enough."""
        below, above = self.distances(eta)
        reach = np.where(residuals < 0, below, above)
        if np.count_nonzero(reach) < _FEWEST_TO_RESCALE:
            return self
        sizes = np.abs(residuals[reach > 0]) / reach[reach > 0]
        if weights is None:
            factor = float(np.quantile(sizes, 0.95))
        else:
            factor = float(np.quantile(sizes, 0.95, weights=weights[reach > 0], method="inverted_cdf"))
        sides = {"below": self.below, "above": self.above}
        return self.model_copy(
            update={side: tuple(significant(factor * each, FIGURES) for each in own) for side, own in sides.items()}
        )
