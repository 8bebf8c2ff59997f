"""The scales on which validation groups and summarises predictions: risks of an event, or values of a measurement."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, NamedTuple

import numpy as np
from scipy.special import expit

from fedscore.arrays import Floats
from fedscore.outcomes.means import proportion, share_of
from fedscore.scores.links import Link
from fedscore.scores.performance import Estimate
from fedscore.scores.score import Z95
from fedscore.terms.grammar import digits, significant

THRESHOLDS = np.array([0.1, 0.2, 0.5, 1, 2, 3, 4, 5, 7.5, 10, 15, 20, 25, 30, 40, 50, 60, 70, 80, 90, 95]) / 100
"""The risks at which a decision might be taken."""


def threshold_edges(risks: Floats) -> Floats:
    """Their log odds, a little lower, so that a risk that is exactly on a threshold reaches it."""
    return np.asarray(np.log(risks / (1 - risks)) - 1e-9)


THRESHOLD_EDGES = threshold_edges(THRESHOLDS)

_BANDS_PER_UNIT, _BANDS_EACH_SIDE = 4, 16
"""A measurement's finest bands are about a quarter of its standard deviation wide, and reach four each way."""


class StratumTotals(NamedTuple):
    """An entry for each stratum. Values are in standard units. Weights are those of `Observed`."""

    patients: Floats
    predicted: Floats
    events: Floats
    """Unweighted, and only for an outcome that has events."""
    weight: Floats
    weight_squares: Floats
    observed: Floats
    squares: Floats
    """Of the weighted outcomes."""
    shared_error: Floats
    """The standard error of `observed` that comes of projecting short follow-up."""
    values: Floats
    """Of the predictor that the strata are split by, times the sampling weights."""
    population: Floats
    """The sum of the sampling weights."""
    products: Floats
    """Of the weighted outcomes and the weights."""


class PredictionScale(ABC):
    """How an outcome's predictions are ordered, banded and set against what was observed.

    A prediction's *height* is its place on the axis along which sites count patients.
    """

    thresholds: ClassVar[Floats] = np.zeros(0)
    """The predictions at which a decision might be taken, for sensitivity and net benefit."""
    threshold_heights: ClassVar[Floats] = np.zeros(0)
    squared_error: ClassVar[str]
    """The name of the mean squared error among the figures."""
    shown_figures: ClassVar[int]
    """The significant figures of a group's mean outcome, where more would give its exact counts away."""

    @abstractmethod
    def heights(self, predictions: Floats, eta: Floats) -> Floats:
        """The heights of predictions, given also their linear predictors in standard units."""

    @abstractmethod
    def predictions(self, heights: Floats) -> Floats:
        """The predictions at these heights."""

    @abstractmethod
    def bands(self) -> tuple[list[float], list[str]]:
        """The round predictions that divide the finest bands of a distribution: their heights, and their labels."""

    @abstractmethod
    def small_cell_counts(self, totals: StratumTotals) -> Floats:
        """A line for each count that must pass the small-cell rule, with an entry for each stratum."""

    @abstractmethod
    def observed(self, own: StratumTotals) -> Estimate:
        """One stratum's mean outcome."""

    def events(self, own: StratumTotals) -> int | None:
        """One stratum's events, if the outcome has any."""
        return None


@dataclass(frozen=True)
class Risks(PredictionScale):
    """Probabilities of an event. Their heights are log odds."""

    weighted: bool = False
    """Whether there are sampling weights."""

    thresholds = THRESHOLDS
    threshold_heights = THRESHOLD_EDGES
    squared_error = "brier"
    shown_figures = 2

    def heights(self, predictions: Floats, eta: Floats) -> Floats:
        with np.errstate(divide="ignore"):
            return np.asarray(np.log(predictions / (1 - predictions)))

    def predictions(self, heights: Floats) -> Floats:
        return np.asarray(expit(heights))

    def bands(self) -> tuple[list[float], list[str]]:
        return THRESHOLD_EDGES.tolist(), [f"{100 * risk:g}%" for risk in THRESHOLDS]

    def small_cell_counts(self, totals: StratumTotals) -> Floats:
        return np.array([totals.events, totals.patients - totals.events])

    def observed(self, own: StratumTotals) -> Estimate:
        events, weight, weight_squares = float(own.observed), float(own.weight), float(own.weight_squares)
        if self.weighted:
            squares = float(own.squares)
            return share_of(events, weight - events, squares + float(own.shared_error) ** 2, weight_squares - squares)
        risk = events / max(weight, 1e-6)
        if 1e-6 < risk < 1 - 1e-6:
            # Where events weigh more than the others, the sandwich variance is larger than the weights alone suggest.
            variance = (1 - 2 * risk) * float(own.squares) + risk**2 * weight_squares + float(own.shared_error) ** 2
            weight_squares = max(weight_squares, variance / (risk * (1 - risk)))
        return proportion(events, weight, weight_squares)

    def events(self, own: StratumTotals) -> int:
        return round(float(own.events))


@dataclass(frozen=True)
class Measurements(PredictionScale):
    """Values in the outcome's own unit. Their heights are standard units."""

    centre: float
    unit: float
    link: Link

    squared_error = "mean_squared_error"
    shown_figures = 5

    def heights(self, predictions: Floats, eta: Floats) -> Floats:
        return eta

    def predictions(self, heights: Floats) -> Floats:
        return self.link.off_scale(self.centre + self.unit * heights)

    def bands(self) -> tuple[list[float], list[str]]:
        places = np.arange(-_BANDS_EACH_SIDE, _BANDS_EACH_SIDE + 1)
        if self.link.scale_name:
            ends = self.predictions(np.append(places, _BANDS_EACH_SIDE + 1) / _BANDS_PER_UNIT)
            pairs = ((low, high) for low, high in pairwise(ends.tolist()) if 0 < low < high)
            values = sorted({round(low, -math.floor(math.log10(min(high - low, low)))) for low, high in pairs})
        else:
            step = significant(self.unit / _BANDS_PER_UNIT, 1)
            values = [significant(step * (round(self.centre / step) + place), 12) for place in places.tolist()]
        return ((self.link.on_scale(np.array(values)) - self.centre) / self.unit).tolist(), list(map(digits, values))

    def small_cell_counts(self, totals: StratumTotals) -> Floats:
        return totals.patients[None]

    def observed(self, own: StratumTotals) -> Estimate:
        weight = max(float(own.weight), 1e-300)
        mean, patients = float(own.observed) / weight, float(own.patients)
        squares = float(own.squares - 2 * mean * own.products + mean**2 * own.weight_squares)
        variance = squares / weight / weight * patients / (patients - 1)
        value, low, high = self.predictions(mean + Z95 * math.sqrt(max(variance, 0)) * np.array([0, -1, 1])).tolist()
        return Estimate(value=value, low=low, high=high)
