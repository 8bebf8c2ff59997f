"""Choosing terms from a working set, on the quadratic model that one round of sums gives."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.evolution.screening import RIDGE
from fedscore.queries.derivatives import Curvatures
from fedscore.queries.parts import Model
from fedscore.queries.setting import Setting
from fedscore.search.beam import EMPTY, Archive, Choices, beam
from fedscore.search.budgets import FEW_VARIABLES, Budget
from fedscore.terms import Term

_WIDTH = 5

_REQUIRED = 2.0**26
"""The bonus for a required variable: more than any term can gain."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The loss near a model, as a function of the weights, with the nuisance parameters at their best."""

    model: Model
    sums: Curvatures
    dispersion: float

    @property
    def ridge(self) -> float:
        """The penalty on each weight."""
        return RIDGE * self.dispersion

    @cached_property
    def profile(self) -> tuple[Floats, Floats]:
        """The penalised Hessian H and the target b: weights β lower the loss by `b·β − β·H·β / 2`."""
        count, hessian = len(self.model.nuisance), self.sums.hessian[0]
        follow = self._follow
        reduced = hessian[count:, count:] - hessian[count:, :count] @ follow[:, 1:]
        target = self.sums.gradient[0, count:] - hessian[count:, :count] @ follow[:, 0] + reduced @ self.model.weights
        return reduced + self.ridge * np.eye(len(target)), target

    @cached_property
    def _follow(self) -> Floats:
        """The nuisance parameters' own Newton step, and then how they give way to each weight."""
        count, hessian = len(self.model.nuisance), self.sums.hessian[0]
        pulls = np.column_stack([self.sums.gradient[0, :count], hessian[:count, count:]])
        return np.linalg.solve(hessian[:count, :count] + 1e-3 * np.eye(count), pulls)

    def on(self, support: Integers) -> tuple[Floats, Floats]:
        """`profile` for some of the terms."""
        hessian, target = self.profile
        return hessian[support[:, None], support], target[support]

    def model_with(self, support: Integers, weights: Floats | None = None) -> Model:
        """The model on some of the terms, with the given weights or else the best."""
        weights = np.linalg.solve(*self.on(support)) if weights is None else weights
        change = -self.model.weights
        change[support] += weights
        nuisance = self.model.nuisance + self._follow[:, 0] - self._follow[:, 1:] @ change
        terms = tuple(self.model.terms[place] for place in support)
        return Model(terms=terms, parameters=(*nuisance.tolist(), *weights.tolist()))


@dataclass(frozen=True, eq=False)
class Selection:
    """Good supports, of every size, from a working set."""

    quadratic: Quadratic
    archive: Archive
    base: int
    """The size of a score with no terms."""

    def supports(self, budget: Budget, count: int) -> list[Integers]:
        """The best supports within a budget, as places in the working set. There is always one."""
        gains = self._within(budget)
        best = np.argsort(-np.maximum(gains, -1e30).round(5), axis=None, kind="stable")[:count]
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
        hessian, target = self.quadratic.on(self.supports(budget, 1)[0])
        return float(target @ np.linalg.solve(hessian, target)) / 2

    def _within(self, budget: Budget) -> Floats:
        return self.archive.gain[: budget.size - self.base + 1, : budget.variables + 1 if budget.variables else None]


def select(
    setting: Setting,
    quadratic: Quadratic,
    sizes: Sequence[int],
    signs: Sequence[int],
    largest: Budget,
    fees: Mapping[str, float],
) -> Selection:
    """Search the quadratic's terms, in which one variable's steps must be neighbours and in order.

    `fees` are taken off the gain of a support that asks for those variables.
    """
    terms, base = quadratic.model.terms, int(largest.form == "formula")
    names = sorted({name for term in terms for name in term.variables})
    uses = np.array([[name in term.variables for name in names] for term in terms], bool).reshape(
        len(terms), len(names)
    )
    steps = [largest.form == "card" and term.op == ">=" for term in terms]
    search, clashes = setting.study.search, np.eye(len(terms), dtype=bool)
    for group in search.at_most_one_of:
        within = uses[:, np.isin(names, group)]
        clashes |= np.outer(within.any(axis=1), within.any(axis=1)) & ~(within @ within.T)
    choices = Choices(
        *quadratic.profile,
        size=np.array(sizes, int),
        uses=uses,
        bonus=np.array([_REQUIRED if name in search.required else -fees.get(name, 0) for name in names], float),
        sign=np.array(signs, int),
        chain=np.array([row.argmax() if step else -1 for row, step in zip(uses, steps, strict=True)], int),
        clashes=clashes,
        key=np.random.default_rng(0).integers(1, 2**62, len(terms)),
    )
    most = min(largest.variables or FEW_VARIABLES + 2, max(len(names), FEW_VARIABLES + 2))
    return Selection(quadratic, beam(choices, largest.size - base, most, largest.variables is not None, _WIDTH), base)
