"""A measured outcome in a noised table: clipped moments of the residuals."""

import math
from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import Field, PositiveFloat

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.outcomes import Outcome
from fedscore.scores.performance import Estimate
from fedscore.validation.private.bootstrap import Bootstrap, Figures, Noised, estimate, ratio, shrunk_mean
from fedscore.validation.private.cells.cells import Entries, Histogram, MeasuringCells, Outcomes

_MEAN_SIZE = math.sqrt(2 / math.pi)
"""Of a standard normal residual."""
_SIZE_PRIOR = 0.3
"""How far a group's mean size of residual is expected to lie from everyone's, as a share of it."""
_MOST_OF_CLIP = 0.45
"""If the mean square reaches this share of its clip, too many residuals were clipped for any figure to hold."""


class Moments(MeasuringCells):
    """A row adds 1, its residual and the residual's size to its group, and the square and fourth power to all.

    Sizes and squares are taken from what is expected of them, so that noise in the count of patients hardly matters.
    """

    kind: Literal["moments"] = "moments"
    scale: PositiveFloat
    """The expected root mean square of the residuals, in standard units."""
    clip: float = Field(ge=2, le=1000)
    """In multiples of that."""

    def histograms(self, groups: int) -> list[Histogram]:
        by_group = [Histogram(groups, share) for share in (0.14, 0.36, 0.08)]
        return [*by_group, Histogram(1, 0.34), Histogram(1, 0.08)]

    def entries(self, rows: Cohort, group: Integers, residual: Floats) -> Entries:
        residual, everyone = residual / self.scale, np.zeros(len(rows), np.intp)
        held = residual.clip(-self.clip, self.clip)
        relative = held * held / self.clip**2
        return [
            (group, 1.0),
            (group, held / self.clip),
            (group, (np.abs(held) - _MEAN_SIZE) / (self.clip - _MEAN_SIZE)),
            (everyone, (held * held - 1) / (self.clip**2 - 1)),
            (everyone, relative * relative),
        ]

    def outcomes(self, noised: Sequence[Noised], bootstrap: Bootstrap, outcome: Outcome) -> "Residuals":
        units = 1, self.clip, self.clip - _MEAN_SIZE, self.clip**2 - 1, self.clip**4
        counts, sums, sizes, squares, fourths = (
            Noised(each.sums * unit, each.sd * unit) for each, unit in zip(noised, units, strict=True)
        )
        known, everyone = counts.sums.clip(1), max(float(counts.sums.sum()), 1)
        mean_size = max(_MEAN_SIZE + sizes.sums.sum() / everyone, _MEAN_SIZE / 2)
        mean_square, mean_error = max(1 + squares.sums[0] / everyone, 1 / 4), sums.sums.sum() / everyone
        apart = Noised(sizes.sums - known * (mean_size - _MEAN_SIZE), sizes.sd)
        spread = np.square(1 + shrunk_mean(apart, known, _SIZE_PRIOR * mean_size, bootstrap)[0] / mean_size)
        spread *= max(mean_square - mean_error**2, mean_square / 4) / np.average(spread, weights=known)
        # Tails are taken to be at least as heavy as a normal's, since the fourth powers are the noisiest sum.
        least = max(2 * (mean_square**2 - mean_error**4), mean_square**2 / 2)
        square_variance = max(fourths.sums[0] / everyone - mean_square**2, least)

        drawn = bootstrap.errors(known)
        counted = counts.sums + bootstrap.errors(noise=np.full(len(known), counts.sd**2))
        residuals = sums.sums + drawn * sums.sums / (known + sums.sd) + bootstrap.errors(known * spread, sums.sd**2)

        def mean(centre: float, own: Noised, variance: float) -> Floats:
            total = own.sums.sum() + bootstrap.errors(everyone * variance, len(own.sums) * own.sd**2)
            return centre + ratio(total, counted.sum(axis=1))

        # What clipping loses of a long tail is about the excess of the fourth powers, over the clip's square.
        lost = max((fourths.sums[0] + fourths.sd / 2) / everyone - 3 * mean_square**2, 0) / self.clip**2
        square = mean(1, squares, square_variance) + bootstrap.errors(noise=lost**2).clip(0)
        size = mean(_MEAN_SIZE, sizes, max(mean_square - mean_size**2, mean_square / 3))
        size = np.minimum(size, np.sqrt(square.clip(0)))
        scale = self.scale if mean_square < _MOST_OF_CLIP * self.clip**2 else math.nan
        return Residuals(counted + drawn, scale * residuals, scale * size, scale**2 * square, outcome)


class Residuals(Outcomes):
    """Replicates of each group's summed residuals, and of everyone's mean size and mean square of residual."""

    def __init__(self, patients: Floats, sums: Floats, size: Floats, square: Floats, outcome: Outcome) -> None:
        self.patients, self._sums, self._size, self._square = patients, sums, size, square
        self._centre, self._unit = outcome.centre, outcome.unit
        self._outcome = outcome

    def observed(self, points: Floats) -> Floats:
        return np.asarray(self._sums + self.patients * points.mean(axis=2))

    def headline(self, points: Floats) -> tuple[str, Floats]:
        return self._outcome.figure("rmse"), self._unit * np.sqrt(self._square.clip(0))

    def figures(self, points: Floats, predicted: Floats) -> Figures:
        everyone, means = self.patients.sum(axis=1), points.mean(axis=2)

        def mean(values: Floats) -> Floats:
            return ratio(values.sum(axis=1), everyone)

        error, middle = mean(self._sums), mean(self.patients * means)
        apart = means - middle[:, None]
        between = mean(self.patients * apart**2)
        tilt = ratio(mean(self._sums * apart), between)
        spread = between + mean(self.patients * points.var(axis=2))
        variation = self._square - error**2 + (1 + 2 * np.nan_to_num(tilt)) * spread
        outcome = self._outcome
        return {
            outcome.figure("rmse"): self.headline(points)[1],
            outcome.figure("r2"): 1 - ratio(self._square, variation),
            outcome.figure("mae"): self._unit * self._size,
            "mean_error": outcome.in_own_units(middle + error) - outcome.in_own_units(middle),
            "calibration_intercept": self._unit * error,
            "calibration_slope": 1 + tilt,
            "intercept_with_slope": self._unit * (error - tilt * middle) - self._centre * tilt,
        }

    def mean(self, observed: Floats, patients: Floats) -> Estimate:
        return estimate(self._outcome.in_own_units(ratio(observed, patients)))
