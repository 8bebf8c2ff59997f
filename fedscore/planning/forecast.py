"""What the privacy noise will cost a card, by formulas that are fitted to generated studies."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TypeAlias

from scipy.special import expit

from fedscore.federation.privacy.bounded import HELD_OUT_ONE_IN
from fedscore.planning.planned import Planned

Constants: TypeAlias = Mapping[str, float]

LOSS: Constants = {"auc": 0, "c_index": 0, "r2": 0, "noise": 1, "predictors": 1, "signal": 1, "unlucky": 2}
NO_SCORE: Constants = {"auc": 0, "c_index": 0, "r2": 0, "predictors": 1, "intercept": 3, "slope": 2}
SAMPLING: Constants = {"auc": 0, "c_index": 0, "r2": 0}
WIDENING: Constants = {"auc": 3, "c_index": 3, "r2": 3, "noise": 1}
"""As `fedscore benchmark --privacy --rows generated` fits and prints them. Fit them again when the method changes."""

SCATTER = 0.03
"""Two studies' figures differ by chance, however little the noise: in proportion to the lost share plus this."""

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
    lead, share = planned.expected - planned.headline.chance, lost_share(planned)
    unlucky = min(LOSS["unlucky"] * (share + SCATTER) - SCATTER, 1) if share else 0
    width = sampling_width(planned) * widening(planned) if planned.validated else None
    return Forecast(lead * share, lead * unlucky, width, chance_of_no_score(planned))


def lost_share(planned: Planned, fitted: Constants = LOSS) -> float:
    """Of the score's lead over chance. The noise in a weight falls with the events, and not with their root."""
    if not planned.noise:
        return 0.0
    headline = planned.headline
    log_odds = (
        fitted[headline.name]
        + fitted["noise"] * math.log(math.sqrt(planned.noise) / _for_search(planned))
        + fitted["predictors"] * math.log(planned.predictors)
        - fitted["signal"] * math.log(headline.signal(planned.expected))
    )
    return float(expit(log_odds))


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
