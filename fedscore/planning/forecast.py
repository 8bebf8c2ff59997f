"""What the privacy noise will cost a card, by formulas that are fitted to generated studies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from scipy.special import expit

from fedscore.federation.privacy.bounded import HELD_OUT_ONE_IN
from fedscore.planning.planned import Planned

Constants: TypeAlias = Mapping[str, float]

LOSS: Constants = {"auc": -0.38, "c_index": 0.55, "r2": 1.85, "unlucky": 0.63}
NO_SCORE: Constants = {"auc": 3.48, "c_index": 3.8, "r2": 5.92, "predictors": 0.82, "intercept": 2.02, "slope": 1.98}
SAMPLING: Constants = {"auc": 0.19, "c_index": 0.24, "r2": 2.13}
WIDENING: Constants = {"auc": 3.87, "c_index": 4.23, "r2": 6.45, "noise": 0.69}
"""As `fedscore benchmark --privacy --rows generated` fits and prints them. Fit them again when the method changes."""

_BY_CHANCE = 0.25
"""However little the noise, two searches' cards differ by about this share of the width of an exact interval."""

_TRAINING = 1 - 1 / HELD_OUT_ONE_IN


@dataclass(frozen=True)
class Forecast:
    """What to expect of a planned study."""

    loss: float
    """The mean of an exact study's headline figure less this one's, where it finds a score."""
    unlucky_loss: float
    """One study in ten loses more."""
    width: float | None
    """Of the headline figure's 95% interval; None if the study does not validate."""
    no_score: float
    """The chance that it finds no useful score."""


def forecast(planned: Planned) -> Forecast:
    """Every figure of the forecast."""
    loss, lead = mean_loss(planned), planned.expected - planned.headline.chance
    unlucky = min(loss + LOSS["unlucky"] * scatter(loss, sampling_width(planned)), lead) if loss else 0
    width = sampling_width(planned) * widening(planned) if planned.validated else None
    return Forecast(loss, unlucky, width, chance_of_no_score(planned))


def scatter(loss: float, exact_width: float) -> float:
    """What the differences between studies' losses are in proportion to."""
    return loss + _BY_CHANCE * exact_width


def mean_loss(planned: Planned, fitted: Constants = LOSS) -> float:
    """A share of the score's lead over chance, whose odds follow the noise in a weight.

    That noise grows with the root of the predictors, which share a patient's bound, and falls with the events
    themselves. These powers are not fitted, since losses scatter too widely to settle them.
    """
    headline = planned.headline
    odds = math.exp(fitted[headline.name]) * math.sqrt(planned.noise * planned.predictors) / _for_search(planned)
    return (planned.expected - headline.chance) * odds / (1 + odds)


def chance_of_no_score(planned: Planned, fitted: Constants = NO_SCORE) -> float:
    """It falls with the signal's variance over that of sampling and noise together."""
    headline, information = planned.headline, _for_search(planned)
    noise = math.exp(fitted[headline.name]) * planned.predictors ** fitted["predictors"] * planned.noise / information
    clarity = information * headline.signal(planned.expected) ** 2 / (1 + noise)
    return float(expit(fitted["intercept"] - fitted["slope"] * math.log(clarity)))


def sampling_width(planned: Planned, fitted: Constants = SAMPLING) -> float:
    """The width of an exact study's interval, which rests on all its patients."""
    headline = planned.headline
    return math.exp(fitted[headline.name]) * headline.spread(planned.expected) / math.sqrt(planned.information)


def widening(planned: Planned, fitted: Constants = WIDENING) -> float:
    """How many times as wide a private study's interval is, for its few held-out patients and for the noise."""
    if not planned.noise:
        return 1.0
    noise = math.exp(fitted[planned.headline.name]) * (planned.noise / planned.information) ** fitted["noise"]
    return math.sqrt(HELD_OUT_ONE_IN * (1 + noise))


def _for_search(planned: Planned) -> float:
    return planned.information * (_TRAINING if planned.validated and planned.noise else 1)
