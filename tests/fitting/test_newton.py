import numpy as np
import pytest

from fedscore.fitting.newton import Problem, newton
from fedscore.queries.derivatives import Curvatures


def solved(function, problems, rounds=40):
    """The solutions, and how many problems each round asked about. `function` gives a loss and its two derivatives."""
    procedure, asked, totals = newton(lambda trials: trials, problems, rounds, 1e-9), [], None
    try:
        while True:
            (trials,) = procedure.send(totals)
            asked.append(len(trials))
            loss, slope, curvature = np.array([function(each) for (each,) in trials.values()]).T
            totals = [Curvatures(np.ones(1), loss, -slope[:, None], curvature[:, None, None])]
    except StopIteration as finished:
        return finished.value, asked


def parabola(x):
    return (x - 3) ** 2, 2 * (x - 3), 2


def hyperbola(x):
    return np.hypot(1, x), x / np.hypot(1, x), np.hypot(1, x) ** -3


def test_one_round_solves_a_quadratic_with_its_ridge():
    (plain, ridged), _ = solved(parabola, [Problem(np.zeros(1)), Problem(np.zeros(1), ridge=1.0)], rounds=1)
    assert (plain.parameters[0], plain.loss) == pytest.approx((3, 0), abs=1e-8)
    assert (ridged.parameters[0], ridged.loss) == pytest.approx((2, 1))


def test_a_step_that_overshoots_is_shortened():
    # An undamped step takes x to −x³.
    (solution,), _ = solved(hyperbola, [Problem(np.array([4.0]))])
    assert solution.parameters[0] == pytest.approx(0, abs=1e-8)


def test_steps_are_capped_and_a_solved_problem_leaves_the_rounds():
    solutions, asked = solved(parabola, [Problem(np.zeros(1), longest_step=1.0), Problem(np.array([3.0]))])
    assert [each.parameters[0] for each in solutions] == pytest.approx([3, 3])
    assert asked[:4] == [2, 1, 1, 1]
