"""Damped Newton steps for many models at once, a round a step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.arrays import Floats
from fedscore.queries.derivatives import Curvatures
from fedscore.queries.query import Query
from fedscore.queries.rounds import Procedure, ask

_JITTER = 1e-9
"""Lets a flat direction be solved. It bends the steps, but not the point that they reach."""


@dataclass(frozen=True)
class Problem:
    """A loss to minimise, plus `ridge × parameter² / 2` for each parameter."""

    start: Floats
    ridge: Floats | float = 0.0
    longest_step: Floats | float = np.inf


@dataclass(frozen=True)
class Solution:
    """The best point tried, and the Newton step from it."""

    tried: Floats
    objective: float
    """The penalised loss there."""
    step: Floats
    loss: float
    """The loss at `parameters`, as the quadratic model foresees it."""
    hessian: Floats
    patients: float

    @property
    def parameters(self) -> Floats:
        """The estimate."""
        return self.tried + self.step


def newton(
    question: Callable[[dict[int, tuple[float, ...]]], Query[Curvatures]],
    problems: Sequence[Problem],
    rounds: int,
    tolerance: float = 1e-3,
) -> Procedure[list[Solution]]:
    """Solve each problem until its step is within `tolerance`, or the rounds run out.

    `question` makes the query for parameters to try, which are given by the number of their problem.
    """
    solutions: dict[int, Solution] = {}
    trials = {index: problem.start for index, problem in enumerate(problems)}
    for _ in range(rounds):
        if not trials:
            break
        sums = yield from ask(question({index: tuple(trial.tolist()) for index, trial in trials.items()}))
        for line, (index, trial) in enumerate(list(trials.items())):
            found, best = _solution(problems[index], trial, sums, line), solutions.get(index)
            if best and found.objective > best.objective + 1e-7:
                shorter = (trial - best.tried) / 4
                solutions[index] = Solution(
                    best.tried, best.objective, shorter, best.objective, best.hessian, best.patients
                )
            else:
                solutions[index] = found
            trials[index] = solutions[index].parameters
            if np.abs(solutions[index].step).max(initial=0) < tolerance:
                del trials[index]
    return [solutions[index] for index in range(len(problems))]


def _solution(problem: Problem, trial: Floats, sums: Curvatures, line: int) -> Solution:
    size = len(trial)
    gradient, hessian = sums.gradient[line, :size], sums.hessian[line, :size, :size]
    pull = problem.ridge * trial
    step = np.linalg.solve(hessian + np.eye(size) * (problem.ridge + _JITTER), gradient - pull)
    step /= np.max(np.abs(step) / problem.longest_step, initial=1)
    foreseen = sums.loss[line] - gradient @ step + step @ hessian @ step / 2
    return Solution(trial, sums.loss[line] + pull @ trial / 2, step, max(foreseen, 0), hessian, sums.patients[0])
