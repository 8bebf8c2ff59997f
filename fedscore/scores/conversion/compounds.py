"""Choosing as few compound items as will separate the bands."""

import itertools
from collections.abc import Iterable, Sequence

import numpy as np

from fedscore.arrays import Flags, Integers
from fedscore.scores.conversion.separation import Separation, patterns

LARGEST_COMPOUND = 4
"""Tests in an item that is still easy to read."""

_TRIED = 4
"""Candidates that are solved for exactly, of those that the dual prices favour."""

_MOST_PROGRAMMES = 150
"""Bounds the effort that is spent on shortening a card which is already right."""

_LEAST_NOVELTY = 0.1
"""A floor on the part of an item that the chosen ones do not explain, which its benefit is divided by."""

_PAIRS_AT_ONCE = 64
"""Pairs of cases that the pool is checked against together. The pool shrinks fast, so the blocks are small."""


class ItemSelection:
    """Selects a card's items from the lines of `truth`, which has a column a case. `sizes` count their tests."""

    def __init__(self, truth: Flags, sizes: Integers, bands: Integers, rising: bool) -> None:
        self._truth, self._sizes, self._bands, self._rising = truth, sizes, bands, rising
        self._programmes = 0

    def cost(self, chosen: Sequence[int]) -> tuple[int, bool, int, int]:
        """Compound items, of which a long one counts as several; then not rising; then items; then their tests."""
        sizes = self._sizes[list(chosen)]
        return int(np.ceil((sizes - 1) / (LARGEST_COMPOUND - 1)).sum()), not self._rising, len(chosen), int(sizes.sum())

    def best(self, pool: Integers, own: list[int]) -> list[int] | None:
        """The cheaper of forward selection from the pool's single tests, and backward from the rules' `own` items."""
        plain = pool[self._sizes[pool] == 1].tolist()
        if len(plain) == len(pool):
            return None if self._solve(own).shortfall().amount else self._pruned(own)
        starts = own, self._grown(plain, pool, 2 * len(own))
        selections = (self._pruned(each) for each in starts if not self._solve(each).shortfall().amount)
        return min((self._shortened(selection, pool, plain) for selection in selections), key=self.cost, default=None)

    def whole_points(self, chosen: Sequence[int]) -> Integers | None:
        """The points of the chosen items."""
        return self._solve(chosen).whole_points()

    def _grown(self, chosen: list[int], pool: Integers, most: int) -> list[int]:
        """Add the most helpful item of the pool until the bands are separated, but at most so many."""
        values = self._truth[pool].astype(np.float32)
        amount, gradient = self._solve(chosen).shortfall()
        for _ in range(most):
            if not amount:
                break
            basis = np.linalg.qr(np.vstack([np.ones(len(gradient)), self._truth[chosen]]).T)[0].astype(np.float32)
            novelty = values.sum(axis=1) - np.square(values @ basis).sum(axis=1)
            benefit = values @ gradient.astype(np.float32) / np.sqrt(np.maximum(novelty, _LEAST_NOVELTY))
            benefit = benefit if self._rising else np.abs(benefit)
            order = pool[np.argsort(-benefit.round(2), kind="stable")[:_TRIED]].tolist()
            trials = {line: self._solve([*chosen, line]).shortfall() for line in order}
            best = min(trials, key=lambda line: (trials[line].amount, self._sizes[line]))
            chosen, (amount, gradient) = [*chosen, best], trials[best]
        return chosen

    def _pruned(self, chosen: list[int]) -> list[int]:
        """Without the items that the others make needless, the largest going first."""
        for line in sorted(chosen, key=lambda line: -self._sizes[line]):
            rest = [each for each in chosen if each != line]
            if len(self._clashes(rest)[0]) == 0 and not self._solve(rest).shortfall().amount:
                chosen = rest
        return chosen

    def _shortened(self, chosen: list[int], pool: Integers, plain: Sequence[int]) -> list[int]:
        """Let one item of the pool take the place of two or three, for as long as that lowers the cost."""
        self._programmes = 0
        while True:
            compound = [line for line in chosen if self._sizes[line] > 1]
            kept: Iterable[list[int]] = itertools.chain(
                (list(dict.fromkeys([*plain, *rest])) for rest in _without(compound, 2)),
                _without(chosen, 2),
                _without(chosen, 1),
            )
            better = (self._pruned(found) for rest in kept if (found := self._completed(rest, pool)))
            shorter = next((found for found in better if self.cost(found) < self.cost(chosen)), None)
            if shorter is None:
                return chosen
            chosen = shorter

    def _completed(self, chosen: list[int], pool: Integers) -> list[int] | None:
        """With the first item of the pool that makes these separate the bands."""
        first, second = self._clashes(chosen)
        for start in range(0, len(first), _PAIRS_AT_ONCE):
            span = slice(start, start + _PAIRS_AT_ONCE)
            pool = pool[(self._truth[np.ix_(pool, first[span])] != self._truth[np.ix_(pool, second[span])]).all(axis=1)]
        sides = np.full(len(pool), float(self._rising))
        while len(pool) and self._programmes < _MOST_PROGRAMMES:
            amount, gradient = self._solve([*chosen, pool[0]]).shortfall()
            if not amount:
                return [*chosen, int(pool[0])]
            # Each failure fixes the sign that an item's points would need, or rules it out (Farkas' lemma).
            active = np.flatnonzero(gradient)
            needed = np.sign((self._truth[np.ix_(pool, active)] @ gradient[active]).round(6))
            open_still = np.flatnonzero((needed != 0) & (needed != -sides) & (pool != pool[0]))
            pool, sides = pool[open_still], needed[open_still]
        return None

    def _clashes(self, chosen: Sequence[int]) -> tuple[Integers, Integers]:
        """Pairs of cases in different bands that these items cannot tell apart."""
        alike = patterns(self._truth[list(chosen)])
        partner = np.unique(alike, return_index=True)[1][alike]
        clashing = np.flatnonzero(self._bands != self._bands[partner])
        return clashing, partner[clashing]

    def _solve(self, chosen: Sequence[int]) -> Separation:
        self._programmes += 1
        return Separation(self._truth[list(chosen)], self._bands, self._rising)


def _without(lines: Sequence[int], count: int) -> Iterable[list[int]]:
    return ([line for line in lines if line not in gone] for gone in itertools.combinations(lines, count))
