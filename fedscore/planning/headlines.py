"""The figure that a study expects of its score (an AUC, a C-index or an R²), and what follows from it."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.optimize import brentq
from scipy.special import entr, expit, logit, ndtri

from fedscore.outcomes.sample_size import SampleSize, for_classes, for_measurement, for_time_to_event

_NORMAL = ndtri((np.arange(2000) + 0.5) / 2000)
"""Equally likely values of a standard normal variable, to average over."""
_NARROWING = 0.7
"""An AUC's standard error falls about as this power of AUC × (1 − AUC)."""


class Headline(ABC):
    """A kind of outcome's leading figure."""

    name: str
    title: str
    chance: float
    """Its value for a useless score."""
    usual: float
    """What is assumed where the consortium expects nothing in particular."""
    has_events = True

    @abstractmethod
    def information(self, patients: float, events: float) -> float:
        """What the precision of a weight is in proportion to."""

    @abstractmethod
    def sample_size(self, parameters: int, expected: float, risk: float) -> SampleSize | None:
        """By Riley's criteria."""

    def signal(self, expected: float) -> float:
        """The standard deviation of the linear predictor, in units of the outcome's own scatter."""
        return math.sqrt(2) * float(ndtri(expected))

    def spread(self, expected: float) -> float:
        """What the figure's standard error is in proportion to, at a given `information`."""
        return math.pow(4 * expected * (1 - expected), _NARROWING)


class Auc(Headline):
    """For a yes/no outcome."""

    name, title, chance, usual = "auc", "AUC", 0.5, 0.75

    def information(self, patients: float, events: float) -> float:
        return events * (1 - events / patients)

    def sample_size(self, parameters: int, expected: float, risk: float) -> SampleSize | None:
        """The linear predictor is taken as normal, with one variance, among those with the event and those without."""
        signal = self.signal(expected)
        risks = expit(logit(risk) + signal * _NORMAL + signal**2 / 2 * np.c_[[1, -1]])
        left = np.array([risk, 1 - risk]) @ (entr(risks) + entr(1 - risks)).mean(axis=1)
        gain = entr(risk) + entr(1 - risk) - left
        return for_classes(parameters, -math.expm1(-2 * gain), [1 - risk, risk], risk)


class CIndex(Headline):
    """For a time to an event."""

    name, title, chance, usual = "c_index", "C-index", 0.5, 0.7

    def information(self, patients: float, events: float) -> float:
        return events

    def sample_size(self, parameters: int, expected: float, risk: float) -> SampleSize | None:
        """With a normal log hazard of variance v, each event adds about log(1 + v) to the likelihood ratio's χ²."""
        apart = math.sqrt(2) * np.abs(_NORMAL)
        deviation = brentq(lambda each: expit(each * apart).mean() - expected, 0, 1e3)
        return for_time_to_event(parameters, 1 - (1 + deviation**2) ** -risk, risk, risk)


class R2(Headline):
    """For a continuous outcome."""

    name, title, chance, usual = "r2", "R²", 0.0, 0.3
    has_events = False

    def information(self, patients: float, events: float) -> float:
        return patients

    def sample_size(self, parameters: int, expected: float, risk: float) -> SampleSize | None:
        return for_measurement(parameters, expected)

    def signal(self, expected: float) -> float:
        return math.sqrt(expected / (1 - expected))

    def spread(self, expected: float) -> float:
        return math.sqrt(expected) * (1 - expected)


HEADLINES: dict[str, Headline] = {
    "binary": Auc(),
    # An ordinal outcome is planned as its main grade or worse, which is cautious: the other grades add information.
    "ordinal": Auc(),
    "survival": CIndex(),
    "competing": CIndex(),
    "continuous": R2(),
}
"""By kind of outcome."""
