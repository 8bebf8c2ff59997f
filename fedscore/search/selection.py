"""Best-subset selection from a working set of terms. A support is the set of terms that a score holds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from fedscore.arrays import Flags, Floats, Integers
from fedscore.search.beam import EMPTY, Archive, Choices, beam
from fedscore.search.budgets import FEW_VARIABLES, Budget
from fedscore.search.penalties import REQUIRED_BONUS
from fedscore.search.quadratic import Quadratic
from fedscore.study.search import Search
from fedscore.terms import Term

_BEAM_WIDTH = 5
"""The supports that the beam keeps for each size and number of variables."""

_COUNTED_VARIABLES = FEW_VARIABLES + 2
"""With no limit on variables, supports with this many or more share a beam, clear of those that the front shows."""


class TermRules(Protocol):
    """What selection asks about terms. `Candidates` explains each."""

    @property
    def search(self) -> Search: ...

    @property
    def empty_size(self) -> int: ...

    def size(self, term: Term) -> int: ...

    def selection_penalty(self, term: Term) -> float: ...

    def sign(self, term: Term) -> int: ...

    def clashes(self, terms: tuple[Term, ...]) -> Flags: ...

    def is_step(self, term: Term) -> bool: ...


@dataclass(frozen=True, eq=False)
class Selection:
    """Good supports, of every size, from a working set."""

    quadratic: Quadratic
    archive: Archive
    empty_size: int
    """The size of a score with no terms."""
    penalties: Floats
    """Each term's selection penalty."""
    fees: Mapping[str, float]
    """What was taken off the gain for asking for each variable."""
    unshrunk: Quadratic | None = None
    """The real loss, if `quadratic` is the one that a reference model expects."""

    def selection_penalty(self, support: Integers) -> float:
        """What a support is taken to gain by chance."""
        chance = self.unshrunk.gain(support) - self.quadratic.gain(support) if self.unshrunk else 0
        return chance + float(self.penalties[support].sum())

    def supports(self, budget: Budget, count: int) -> list[Integers]:
        """The best supports within a budget, as places in the working set. There is always one."""
        gains = self._within(budget)
        ranked = -np.maximum(gains, -1e30).round(5).ravel()
        best = np.argsort(ranked, kind="stable")[:count] if count > 1 else ranked.argmin(axis=0, keepdims=True)
        cells = zip(*np.unravel_index(best[gains.ravel()[best] > EMPTY], gains.shape), strict=True)
        return [support[support >= 0] for support in (self.archive.support[cell] for cell in cells)]

    def terms(self, support: Integers) -> tuple[Term, ...]:
        """The terms at these places."""
        return tuple(self.quadratic.model.terms[place] for place in support)

    def price(self, budget: Budget) -> float:
        """What one unit of size earns near the end of a budget."""
        span = max(1, budget.size // 4)
        smaller = Budget(budget.form, budget.size - span, budget.variables)
        return max(0.0, self.gain(budget) - self.gain(smaller)) / span

    def gain(self, budget: Budget) -> float:
        """How far the best support within a budget lowers the loss."""
        return self.quadratic.gain(self.supports(budget, 1)[0])

    def _within(self, budget: Budget) -> Floats:
        return self.archive.gain[
            : budget.size - self.empty_size + 1, : budget.variables + 1 if budget.variables else None
        ]


def select(source: TermRules, quadratic: Quadratic, largest: Budget, fees: Mapping[str, float]) -> Selection:
    """Search the quadratic's terms, in which one variable's steps must be neighbours and in order.

    `fees` are taken off the gain of a support that asks for those variables.
    """
    terms, search = quadratic.model.terms, source.search
    names, uses, clashes = uses_and_clashes(search, terms)
    steps = [source.is_step(term) for term in terms]
    clashes |= quadratic.copies | np.eye(len(terms), dtype=bool) | source.clashes(terms)
    choices = Choices(
        *quadratic.profile,
        size=np.array([*map(source.size, terms)], int),
        selection_penalty=quadratic.dispersion * np.array([*map(source.selection_penalty, terms)], float),
        uses=uses,
        bonus=np.array([REQUIRED_BONUS if name in search.required else -fees.get(name, 0) for name in names], float),
        sign=np.array([*map(source.sign, terms)], int),
        chain=np.array([row.argmax() if step else -1 for row, step in zip(uses, steps, strict=True)], int),
        clashes=clashes,
        key=np.random.default_rng(0).integers(1, 2**62, len(terms)),
    )
    most = min(largest.variables or _COUNTED_VARIABLES, max(len(names), _COUNTED_VARIABLES))
    archive = beam(choices, largest.size - source.empty_size, most, largest.variables is not None, _BEAM_WIDTH)
    return Selection(quadratic, archive, source.empty_size, choices.selection_penalty, fees)


def uses_and_clashes(search: Search, terms: tuple[Term, ...]) -> tuple[list[str], Flags, Flags]:
    """The terms' variables, which of them each term asks for, and the pairs of terms that `at_most_one_of` parts."""
    names = sorted({name for term in terms for name in term.variables})
    uses = np.array([[name in term.variables for name in names] for term in terms], bool)
    uses, clashes = uses.reshape(len(terms), len(names)), np.zeros((len(terms), len(terms)), bool)
    for group in search.at_most_one_of:
        within = uses[:, np.isin(names, group)]
        clashes |= np.outer(within.any(axis=1), within.any(axis=1)) & ~(within @ within.T)
    return names, uses, clashes
