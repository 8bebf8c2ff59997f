import numpy as np
import pytest
from scipy.optimize import brentq

from fedscore.fitting.derivatives import Curvatures
from fedscore.fitting.newton import Problem, newton


def solved(function, problems, rounds=40, **others):
    """The solutions, and how many problems each round asked about. `function` gives a loss and its two derivatives."""
    procedure, asked, totals = newton(lambda trials: trials, problems, rounds, 1e-9, **others), [], None
    try:
        while True:
            (trials,) = procedure.send(totals)
            asked.append(len(trials))
            loss, slope, curvature = np.array([function(each) for (each,) in trials.values()]).T
            totals = [
                Curvatures(np.ones(1), loss, -slope[:, None], curvature[:, None, None], np.zeros((len(loss), 0, 0)))
            ]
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


def test_a_long_step_is_never_the_estimate_until_its_real_loss_is_known():
    problem = Problem(np.array([4.0]), longest_step=100.0)
    (cut_short,), _ = solved(hyperbola, [problem], rounds=1, spare_rounds=0)
    assert (cut_short.converged, cut_short.parameters[0], cut_short.loss) == (False, 4, pytest.approx(17**0.5))
    (finished,), _ = solved(hyperbola, [problem], rounds=1, spare_rounds=40)
    assert finished.converged and finished.parameters[0] == pytest.approx(0, abs=0.01)


def test_separation_does_not_converge_but_for_a_ridge():
    def separated(x):
        return 50 * np.exp(-x), -50 * np.exp(-x), 50 * np.exp(-x)

    problems = [Problem(np.zeros(1), ridge, longest_step=2.0, centre=1.0) for ridge in (0.0, 0.5)]
    (free, held), _ = solved(separated, problems, rounds=3, spare_rounds=6)
    assert not free.converged
    optimum = brentq(lambda x: 50 * np.exp(-x) - 0.5 * (x - 1), 0, 10)
    assert held.converged and held.parameters[0] == pytest.approx(optimum, abs=0.2**2)
