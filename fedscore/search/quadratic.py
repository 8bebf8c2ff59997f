"""The quadratic approximation of the loss, from one round's gradient and Hessian."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy.linalg import block_diag

from fedscore.arrays import Flags, Floats, Integers
from fedscore.fitting.model import Model
from fedscore.fitting.newton import Solution
from fedscore.terms import Term

_DUPLICATE_R_SQUARED = 0.998
"""The squared correlation from which two terms count as one."""


@dataclass(frozen=True, eq=False)
class Quadratic:
    """The loss near a model, as a function of the weights, with the nuisance parameters at their best."""

    model: Model
    loss: float
    """The real loss at the model."""
    gradient: Floats
    """Minus the gradient of the loss, in the model's parameters."""
    hessian: Floats
    dispersion: float
    ridge: float
    """The penalty on each weight."""

    @classmethod
    def at_optimum(cls, terms: tuple[Term, ...], solution: Solution, dispersion: float, ridge: float) -> Self:
        """The loss near a converged fit, where it pulls just as hard as the ridge."""
        model = Model(terms=terms, parameters=tuple(solution.parameters.tolist()))
        pull = np.concatenate([0 * model.nuisance, ridge * model.weights])
        return cls(model, solution.loss, pull, solution.hessian, dispersion, ridge)

    @property
    def objective(self) -> float:
        """The real loss at the model, with its penalty."""
        return self.loss + self.ridge * float(self.model.weights @ self.model.weights) / 2

    def foreseen(self, model: Model) -> float:
        """The penalised loss that the approximation predicts for another model on some of the terms."""
        step = np.array(model.on(self.model.terms).parameters) - self.model.parameters
        penalty = self.ridge * model.weights @ model.weights / 2
        return float(self.loss - self.gradient @ step + step @ self.hessian @ step / 2 + penalty)

    @cached_property
    def profile(self) -> tuple[Floats, Floats]:
        """The penalised Hessian H and the target b: weights β lower the loss by `b·β − β·H·β / 2`."""
        count, hessian = len(self.model.nuisance), self.hessian
        follow = self._follow
        reduced = hessian[count:, count:] - hessian[count:, :count] @ follow[:, 1:]
        target = self.gradient[count:] - hessian[count:, :count] @ follow[:, 0] + reduced @ self.model.weights
        return reduced + self.ridge * np.eye(len(target)), target

    @cached_property
    def _follow(self) -> Floats:
        """The nuisance parameters' own Newton step, and then how they give way to each weight."""
        count, hessian = len(self.model.nuisance), self.hessian
        pulls = np.column_stack([self.gradient[:count], hessian[:count, count:]])
        return np.linalg.solve(hessian[:count, :count] + 1e-3 * np.eye(count), pulls)

    @property
    def copies(self) -> Flags:
        """Pairs of terms that are all but collinear. Together they would evade the limit on points."""
        plain = self.profile[0] - self.ridge * np.eye(len(self.model.terms))
        return np.asarray(plain**2 >= _DUPLICATE_R_SQUARED * np.outer(plain.diagonal(), plain.diagonal()))

    def on(self, support: Integers) -> tuple[Floats, Floats]:
        """`profile` for some of the terms."""
        hessian, target = self.profile
        return hessian[support[:, None], support], target[support]

    def on_combinations(self, terms: tuple[Term, ...], loadings: Floats, constants: Floats) -> Self:
        """The same loss in other terms, which include those in use. Each is `loadings` of these, plus a constant."""
        count = len(self.model.nuisance)
        change = block_diag(np.eye(count), loadings)
        change[: min(count, 1), count:] = constants
        gradient, hessian = self.gradient @ change, change.T @ self.hessian @ change
        return replace(self, model=self.model.on(terms), gradient=gradient, hessian=hessian)

    def gain(self, support: Integers) -> float:
        """How far the best weights on some of the terms lower the loss."""
        hessian, target = self.on(support)
        return float(target @ np.linalg.solve(hessian, target)) / 2

    def model_with(self, support: Integers, weights: Floats | None = None) -> Model:
        """The model on some of the terms, with the given weights or else the best."""
        weights = np.linalg.solve(*self.on(support)) if weights is None else weights
        change = -self.model.weights
        change[support] += weights
        nuisance = self.model.nuisance + self._follow[:, 0] - self._follow[:, 1:] @ change
        terms = tuple(self.model.terms[place] for place in support)
        return Model(terms=terms, parameters=(*nuisance.tolist(), *weights.tolist()))
