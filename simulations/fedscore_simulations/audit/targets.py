"""Targets: patients who each have two versions, of which a coin puts one in their hospital's table.

An attempt is told every other patient, and both versions of each target. So all that it can learn is the coins, and
it guesses more than half of them only if something leaks.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from fedscore.arrays import Flags, Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import InputError
from fedscore.federation.privacy.bounded import draw_held_out
from fedscore_simulations.audit.trade_off import STEPS, Secret

ABSENT = -1
"""In place of a row, for the version in which the patient is not in the table."""
_FEWEST_TARGETS = 30
"""With fewer, not even a perfect recovery could be told from chance."""


class Target(NamedTuple):
    """A patient, with the places of their two versions in their site's pool."""

    site: str
    secret: Secret
    tails: int
    heads: int


@dataclass(frozen=True, eq=False)
class Targets:
    """Each site's pool holds its table, and then the second versions of its targets."""

    pools: dict[str, Cohort]
    held_out: dict[str, Flags]
    each: tuple[Target, ...]
    coins: Flags

    @classmethod
    def draw(
        cls, cohorts: Mapping[str, Cohort], sites: Collection[str], count: int, generator: np.random.Generator
    ) -> Self:
        """Up to `count` patients of these sites who have one row. The kinds of secret take turns."""
        candidates = [(site, int(row)) for site in sites for row in _only_rows(cohorts[site])]
        if len(candidates) < _FEWEST_TARGETS:
            raise InputError(
                f"an audit needs {_FEWEST_TARGETS} patients with one row each at the hospitals that do not collude, "
                f"and there are {len(candidates)}"
            )
        chosen = [candidates[place] for place in generator.permutation(len(candidates))[:count]]
        secrets, pools, targets = list(STEPS), dict(cohorts), list[Target]()
        for site in sites:
            cohort, rows = cohorts[site], [row for own, row in chosen if own == site]
            pools[site] = cohort.take(np.append(np.arange(len(cohort)), rows).astype(int))
            for second, row in enumerate(rows, len(cohort)):
                secret = secrets[len(targets) % len(secrets)]
                _alter(pools[site], second, secret, cohort, generator)
                targets.append(Target(site, secret, *((ABSENT, row) if secret == "membership" else (row, second))))
        held_out = {site: draw_held_out(pool, generator.bytes) for site, pool in pools.items()}
        coins = generator.random(len(targets)) < 0.5
        return cls(pools, held_out, tuple(targets), coins)

    def rows(self, site: str, coins: Flags) -> Integers:
        """The places in a site's pool of its table, had the coins fallen so."""
        own = [(target, heads) for target, heads in zip(self.each, coins, strict=True) if target.site == site]
        rows = np.arange(len(self.pools[site]) - len(own))
        for target, heads in own:
            rows[target.heads if target.tails == ABSENT else target.tails] = target.heads if heads else target.tails
        return np.asarray(rows[rows != ABSENT])

    def cohorts(self, coins: Flags) -> dict[str, Cohort]:
        """Every site's table, had the coins fallen so."""
        return {site: pool.take(self.rows(site, coins)) for site, pool in self.pools.items()}

    def having(self, secret: Secret) -> Flags:
        """Which targets have this kind of secret."""
        return np.array([each.secret == secret for each in self.each])


def _only_rows(cohort: Cohort) -> Integers:
    numbers = cohort.patient_numbers
    return np.flatnonzero(np.bincount(numbers)[numbers] == 1)


def _alter(pool: Cohort, row: int, secret: Secret, donors: Cohort, generator: np.random.Generator) -> None:
    """Give a row another patient's outcome, or each predictor of another patient."""
    if secret == "row":
        for name, values in pool.columns.items():
            values[row] = generator.choice(donors.columns[name])
    elif secret == "outcome" and len(unlike := np.flatnonzero(donors.outcome != pool.outcome[row])):
        donor = generator.choice(unlike)
        pool.outcome[row] = donors.outcome[donor]
        if pool.time is not None and donors.time is not None:
            pool.time[row] = donors.time[donor]
        if pool.entry is not None and donors.entry is not None:
            pool.entry[row] = donors.entry[donor]
