"""What guesses at coin tosses show about a guarantee: Clopper–Pearson bounds, set against the trade-off curve.

Where a patient moves Gaussian totals by μ standard deviations in all, no test with a false-positive rate α finds more
than Φ(Φ⁻¹(α) + μ) of the true cases (Dong, Roth and Su, JRSS B 2022). A budget of ρ allows μ = √(2ρ).
"""

import math
from typing import Literal, NamedTuple, Self, TypeAlias

import numpy as np
from scipy.special import betaincinv, ndtr, ndtri

from fedscore.arrays import Flags, Floats, Integers
from fedscore.records import Record

Secret: TypeAlias = Literal["outcome", "membership", "row"]
STEPS: dict[Secret, int] = {"outcome": 2, "membership": 1, "row": 2}
"""The guarantee is for a patient who is added or removed. To change one is to do both."""
CONFIDENCE = 0.99
_FALSE_POSITIVE_RATES = np.array([0.5, 0.2, 0.05, 0.01, 0.001, 0])
"""Where the curve is tested. The middle tells most about μ, and the tail most about ε."""


class Guesses(NamedTuple):
    """Coins, and a score for each that is above 0 where the guess is heads, and further from 0 where it is surer."""

    secret: Secret
    coins: Flags
    scores: Floats


class Finding(Record):
    """How well one kind of secret was guessed in one check."""

    check: str
    secret: Secret
    trials: int
    right: int
    most_right: float
    """The share of right guesses that the guarantee allows on average."""
    allowed_mu: float
    least_mu: float
    """A lower confidence bound, for one step."""
    least_epsilon: float
    """A lower confidence bound that assumes nothing about the noise."""

    @classmethod
    def of(cls, check: str, guesses: Guesses, rho: float, delta: float) -> Self:
        """Judge guesses against a budget."""
        secret, coins, scores = guesses
        steps, allowed = STEPS[secret], math.sqrt(2 * rho)
        found, mistaken = bounded_rates(coins, scores)
        return cls(
            check=check,
            secret=secret,
            trials=len(coins),
            right=int(np.sum((scores > 0) == coins)),
            most_right=ndtr(steps * allowed / 2),
            allowed_mu=allowed,
            least_mu=np.max(ndtri(found) - ndtri(mistaken), initial=0) / steps,
            least_epsilon=_least_epsilon(found, mistaken, delta, steps),
        )

    @property
    def beats_guarantee(self) -> bool:
        """Whether the guesses lie above the trade-off curve, beyond chance."""
        return self.least_mu > self.allowed_mu


def bounded_rates(coins: Flags, scores: Floats) -> tuple[Floats, Floats]:
    """At each threshold, the least true-positive rate and the greatest false-positive rate. All hold at once."""
    heads, tails = scores[coins], scores[~coins]
    if not (len(heads) and len(tails)):
        return np.zeros(1), np.ones(1)
    thresholds = np.quantile(tails, 1 - _FALSE_POSITIVE_RATES, method="higher")[:, None]
    risk = (1 - CONFIDENCE) / (2 * len(thresholds))
    found = _least_rate(np.sum(heads > thresholds, axis=1), len(heads), risk)
    return found, 1 - _least_rate(np.sum(tails <= thresholds, axis=1), len(tails), risk)


def _least_rate(successes: Integers, trials: int, risk: float) -> Floats:
    """The one-sided bound of Clopper and Pearson."""
    return np.where(successes > 0, betaincinv(np.maximum(successes, 1), trials - successes + 1, risk), 0)


def _least_epsilon(found: Floats, mistaken: Floats, delta: float, steps: int) -> float:
    """One step allows found ≤ e^ε mistaken + δ, and two allow found ≤ e^2ε mistaken + (1 + e^ε) δ."""
    if steps == 1:
        ratios = (found - delta) / mistaken
    else:
        ratios = (np.sqrt(delta**2 + 4 * mistaken * np.maximum(found - delta, 0)) - delta) / (2 * mistaken)
    return math.log(np.max(ratios, initial=1))
