"""The parametric bootstrap of sampling error and noise together, from which every private interval comes.

An array of *replicates* has the figure as it was released in its first line, and a simulated repeat in each other.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np

from fedscore.arrays import Floats
from fedscore.outcomes.means import proportion
from fedscore.scores.performance import TRANSFORMED, Estimate

Figures: TypeAlias = dict[str, Floats]
"""The replicates of some metrics, by name, with the leading one first."""

_REPLICATES = 800
"""The chance error of an interval's ends then costs about 0.2 points of coverage."""
_TAIL = 0.023
"""A little under 2.5%, which makes up for that."""
_WIDEST_SHARE = 0.8
"""A share whose interval is wider says next to nothing."""

_LIMITS = {
    "auc": (0, 1),
    "c_index": (0, 1),
    "uno_c": (0, 1),
    "dxy": (-1, 1),
    "brier": (0, 1),
    "scaled_brier": (-math.inf, 1),
    "log_loss": (0, math.inf),
    "observed_to_expected": (0, math.inf),
    "rmse": (0, math.inf),
    "mae": (0, math.inf),
    "r2": (-math.inf, 1),
    "nagelkerke_r2": (-math.inf, 1),
}
"""Noise can carry a figure beyond the values that it can have."""
_WIDEST = {"auc": 0.5, "c_index": 0.5, "uno_c": 0.5, "dxy": 1, "r2": 1.5, "nagelkerke_r2": 1.5, "brier": 0.5}
"""A figure with a wider interval is not estimable."""
_WIDEST_RELATIVE = {"calibration_slope": 4, "observed_to_expected": 3, "log_loss": 2, "scaled_brier": 1.5}
"""Likewise, in multiples of the figure itself where that is above 1."""


class Noised(NamedTuple):
    """Released sums, and the standard deviation of the noise in each."""

    sums: Floats
    sd: float


@dataclass(frozen=True)
class Bootstrap:
    """Draws replicates. Either source of error can be switched off, to tell how much is due to the other."""

    random: np.random.Generator
    sampling: bool
    noise: bool

    def errors(self, sampling: Floats | float = 0.0, noise: Floats | float = 0.0) -> Floats:
        """Independent normal errors with these variances, after a first line of zeros."""
        variance = np.asarray(self.sampling * sampling + self.noise * noise)
        drawn = np.sqrt(variance) * self.random.standard_normal((1 + _REPLICATES, *variance.shape))
        drawn[0] = 0
        return np.asarray(drawn)

    def counts(self, noised: Noised) -> Floats:
        """Replicates of counts of patients. A negative one stays negative, since clipping it would bias their sums."""
        return noised.sums + self.errors(noised.sums.clip(0), noised.sd**2)


def estimate(replicates: Floats, name: str = "") -> Estimate:
    """A figure with its percentile interval. A replicate in which it is undefined might lie at either end."""
    undefined = np.isnan(replicates[1:])
    low = np.quantile(np.where(undefined, -math.inf, replicates[1:]), _TAIL, method="lower")
    high = np.quantile(np.where(undefined, math.inf, replicates[1:]), 1 - _TAIL, method="higher")
    return bounded(replicates[0] + _pull_within(replicates[1:][~undefined], name), low, high, name)


def _pull_within(repeats: Floats, name: str) -> float:
    """How far the median moves when impossible values are left out. Clipping would report a noisy AUC as perfect."""
    least, most = _LIMITS.get(name, (-math.inf, math.inf))
    possible = repeats[(repeats >= least) & (repeats <= most)]
    return float(np.median(possible) - np.median(repeats)) if 0 < possible.size < repeats.size else 0.0


def bounded(value: float, low: float, high: float, name: str) -> Estimate:
    """A figure that is held to its possible values; not estimable if the noise swamps it."""
    name = name.removeprefix(TRANSFORMED)
    if not np.isfinite([value, low, high]).all():
        return Estimate()
    value, low, high = np.clip([value, min(low, value), max(high, value)], *_LIMITS.get(name, (None, None))).tolist()
    widest = _WIDEST.get(name) or _WIDEST_RELATIVE.get(name, math.inf) * max(abs(value), 1)
    return Estimate(value=value, low=low, high=high) if high - low <= widest else Estimate()


def estimates(figures: Figures) -> dict[str, Estimate]:
    """Each figure with its interval."""
    return {name: estimate(replicates, name) for name, replicates in figures.items()}


def share(part: Floats, whole: Floats) -> Estimate:
    """A share of patients. Its interval is at least Wilson's, which holds also where the share is 0 or 1."""
    found, plain = estimate(ratio(part, whole).clip(0, 1)), proportion(part[0], whole[0], whole[0])
    if found.low is None or found.high is None or plain.low is None or plain.high is None:
        return Estimate()
    low, high = min(found.low, plain.low), max(found.high, plain.high)
    return Estimate(value=found.value, low=low, high=high) if high - low <= _WIDEST_SHARE else Estimate()


def ratio(part: Floats | float, whole: Floats) -> Floats:
    """A quotient, which is undefined unless the divisor is positive."""
    return np.asarray(part / np.where(whole > 1e-9, whole, np.nan))


def variance(replicates: Floats) -> float:
    """A figure's variance, from the width of its interval; infinite if it has none."""
    found = estimate(replicates)
    return math.inf if found.low is None or found.high is None else ((found.high - found.low) / 4) ** 2


def shrunk_mean(sums: Noised, patients: Floats, prior_sd: Floats | float, bootstrap: Bootstrap) -> Floats:
    """Replicates of means that are expected to be near 0, and are taken to be so as far as the noise hides them."""
    prior, patients = np.square(prior_sd), patients.clip(0)
    spread = prior * patients**2 + sums.sd**2 + 1e-12
    return np.asarray(prior * patients * sums.sums / spread + bootstrap.errors(noise=prior * sums.sd**2 / spread))
