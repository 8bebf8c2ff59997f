"""Privacy accounting in zero-concentrated differential privacy (zCDP; Bun and Steinke, TCC 2016).

A total that one patient moves by at most 1, with Gaussian noise of variance 1 / (2ρ), costs ρ. Costs add up, also
where each is chosen in the light of earlier totals (Feldman and Zrnic, NeurIPS 2021).
"""

import math
from dataclasses import dataclass, replace
from functools import cache
from typing import Self

import numpy as np

from fedscore.arrays import Floats
from fedscore.study.study import Study

_ORDERS = 1 + np.geomspace(1e-3, 1e7, 20_000)
"""The Rényi orders that are tried. Each gives a valid bound, so a grid can only overstate ε."""
_MOST_COLLUDERS = 15
"""One fewer than a site's masking partners, so that the others' masks still tie them together."""
_SITES_A_COLLUDER = 10
_SPARE = 1e-9
"""The share of a budget that procedures leave, so that rounding in the sum of its parts cannot overdraw it."""


def _margins(delta: float) -> Floats:
    """ε − αρ at each order α (Canonne, Kamath and Steinke, NeurIPS 2020, corollary 13)."""
    return np.asarray(np.log1p(-1 / _ORDERS) - np.log(delta * _ORDERS) / (_ORDERS - 1))


def epsilon_of(rho: float, delta: float) -> float:
    """The ε that a total cost of ρ amounts to."""
    return max(float(np.min(_ORDERS * rho + _margins(delta))), 0.0) if rho else 0.0


@cache
def rho_of(epsilon: float, delta: float) -> float:
    """The largest total cost that is (ε, δ)-differentially private."""
    return float(np.max((epsilon - _margins(delta)) / _ORDERS))


def study_rho(study: Study) -> float:
    """A study's whole budget; 0 for an exact study, which has none."""
    privacy = study.privacy
    return rho_of(privacy.epsilon, privacy.delta) if privacy and privacy.epsilon else 0.0


def colluders(roster: int) -> int:
    """How many hospitals may side with the coordinator. A patient's own hospital is never among them."""
    return min(roster - 1, max(1, min(_MOST_COLLUDERS, roster // _SITES_A_COLLUDER)))


@dataclass(frozen=True)
class Allowance:
    """What a procedure may spend, and so how noisy its totals will be. A `rho` of 0 stands for no noise."""

    rho: float
    inflation: float = 1.0
    """The variance of a total's noise over the least that its cost needs, since any colluders' shares do not count."""

    @classmethod
    def of(cls, study: Study, sites: int, colluding: int) -> Self:
        """A study's whole budget."""
        return cls(study_rho(study) * (1 - _SPARE), sites / (sites - colluding))

    def __mul__(self, share: float) -> Self:
        return replace(self, rho=self.rho * float(share))

    @property
    def variance(self) -> float:
        """Of the noise in each entry of a total that is bought with all of it."""
        return self.inflation / (2 * self.rho) if self.rho else 0.0

    @property
    def sd(self) -> float:
        """The root of `variance`."""
        return math.sqrt(self.variance)
