"""Newton's method with backtracking, for many models at once. Each step takes one round."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from fedscore.arrays import Floats
from fedscore.federation.query import Query
from fedscore.federation.rounds import Procedure, ask
from fedscore.fitting.derivatives import Curvatures

SPARE_ROUNDS = 6
"""The rounds beyond those planned that a fit may take to converge. Only separation usually outlasts them."""

ENOUGH_ROUNDS = 60
"""Spare rounds for a penalised fit that must converge, such as a regression. It stops as soon as it has."""

_SHORT_STEP = 0.2
"""In standard units. A step within this is taken without a look at the real loss, and errs by about its square."""

_NO_GAIN = 1e-7
"""A change of the loss that rounding in the sums can cause."""

_JITTER = 1e-9
"""Lets a flat direction be solved. It bends the steps, but not the point that they reach."""


@dataclass(frozen=True)
class Problem:
    """A loss to minimise, plus `ridge × (parameter − centre)² / 2` for each parameter."""

    start: Floats
    ridge: Floats | float = 0.0
    longest_step: Floats | float = np.inf
    """Infinite only where the loss is quadratic, so that any step is exact."""
    centre: Floats | float = 0.0

    def penalty(self, parameters: Floats) -> float:
        """What the ridge adds to the loss."""
        return float(np.sum(self.ridge * (parameters - self.centre) ** 2)) / 2


@dataclass(frozen=True)
class Solution:
    """The result of Newton's method: the best parameters tried, and the step from them."""

    tried: Floats
    objective: float
    """The penalised loss there."""
    step: Floats
    parameters: Floats
    """The estimate: the end of the step if that is short, and else the point tried."""
    loss: float
    """The loss at `parameters`."""
    first_loss: float
    """The loss at the start."""
    hessian: Floats
    patients: float
    converged: bool
    """Whether the step is short, or would gain nothing."""
    products: Floats
    """For a sandwich variance, or else empty."""

    def covariance(self, dispersion: float, ridge: Floats | float = 0.0) -> Floats:
        """Of the parameters: the sandwich if the sites sent its sums, and else the model's own."""
        penalty = np.eye(len(self.hessian)) * ridge
        inverse: Floats = np.linalg.pinv(self.hessian + penalty, hermitian=True)
        return (
            inverse @ (self.products + dispersion * penalty) @ inverse if self.products.size else dispersion * inverse
        )


def newton(
    question: Callable[[dict[int, tuple[float, ...]]], Query[Curvatures]],
    problems: Sequence[Problem],
    rounds: int,
    tolerance: float = 1e-3,
    spare_rounds: int = SPARE_ROUNDS,
) -> Procedure[list[Solution]]:
    """Solve each problem until its step is within `tolerance`. After `rounds`, only those yet to converge go on.

    `question` makes the query for parameters to try, which are given by the number of their problem. A step that
    raises the real loss is not taken, and a quarter of it is tried.
    """
    solutions: dict[int, Solution] = {}
    trials = {index: problem.start for index, problem in enumerate(problems)}
    for done in range(1, rounds + spare_rounds + 1):
        if not trials:
            break
        sums = yield from ask(question({index: tuple(trial.tolist()) for index, trial in trials.items()}))
        for line, (index, trial) in enumerate(list(trials.items())):
            best = solutions.get(index)
            found = _solution(problems[index], trial, sums, line, best.first_loss if best else sums.loss[line])
            if best and not found.objective <= best.objective + _NO_GAIN:
                step: Floats = (trial - best.tried) / 4
                found = _without_step(problems[index], best, np.abs(step).max() < tolerance)
            else:
                step = found.step
            solutions[index], trials[index] = found, found.tried + step
            if np.abs(step).max(initial=0) < tolerance or (done >= rounds and found.converged):
                del trials[index]
    return [solutions[index] for index in range(len(problems))]


def _solution(problem: Problem, trial: Floats, sums: Curvatures, line: int, first_loss: float) -> Solution:
    size = len(trial)
    gradient, hessian = sums.gradient[line, :size], sums.hessian[line, :size, :size]
    ridge_gradient = problem.ridge * (trial - problem.centre)
    step = np.linalg.solve(hessian + np.eye(size) * (problem.ridge + _JITTER), gradient - ridge_gradient)
    step /= np.max(np.abs(step) / problem.longest_step, initial=1)
    predicted_loss = max(sums.loss[line] - gradient @ step + step @ hessian @ step / 2, 0)
    objective = sums.loss[line] + problem.penalty(trial)
    stepped = Solution(
        trial,
        objective,
        step,
        trial + step,
        predicted_loss,
        first_loss,
        hessian,
        sums.patients[0],
        True,
        sums.products[line, :size, :size],
    )
    if np.abs(step).max(initial=0) <= _SHORT_STEP or np.isinf(problem.longest_step).all():
        return stepped
    return _without_step(problem, stepped, float((gradient - ridge_gradient) @ step) < _NO_GAIN)


def _without_step(problem: Problem, solution: Solution, converged: bool | np.bool_) -> Solution:
    """The solution at the point tried, whose real loss is known."""
    loss = solution.objective - problem.penalty(solution.tried)
    return replace(solution, parameters=solution.tried, loss=loss, converged=bool(converged))
