from itertools import combinations, product

import numpy as np
import pytest

from fedscore.search.beam import Choices, beam
from fedscore.search.cards.points import _whole_points


def problem(seed, terms):
    generator = np.random.default_rng(seed)
    x = generator.normal(size=(200, terms)) + generator.normal(size=(200, 1))
    y = x @ generator.normal(size=terms) + generator.normal(size=200)
    return x.T @ x, x.T @ y


@pytest.mark.parametrize("seed", range(8))
def test_the_beam_finds_what_trying_every_support_finds(seed):
    hessian, target = problem(seed, 10)
    sizes, variable, signs = np.array([1, 2, 1, 1, 3, 1, 2, 1, 1, 1]), np.arange(10) // 2, np.array([1, -1] + [0] * 8)
    clashes = np.eye(10, dtype=bool)
    clashes[2, 4] = clashes[4, 2] = True
    choices = Choices(
        hessian=hessian,
        target=target,
        size=sizes,
        selection_penalty=np.arange(10.0),
        uses=variable[:, None] == np.arange(5),
        bonus=np.zeros(5),
        sign=signs,
        chain=np.full(10, -1),
        clashes=clashes,
        key=1 << np.arange(10),
    )
    gains = []
    for support in (list(each) for count in range(1, 6) for each in combinations(range(10), count)):
        weights = np.linalg.solve(hessian[np.ix_(support, support)], target[support])
        fits = sizes[support].sum() <= 5 and len(set(variable[support])) <= 3 and not {2, 4} <= set(support)
        if fits and (weights * signs[support] >= 0).all():
            gains.append(weights @ target[support] / 2 - sum(support))
    assert beam(choices, 5, 3, True, 5).gain.max() == pytest.approx(max(gains))


@pytest.mark.parametrize("seed", range(8))
def test_rounding_comes_within_a_thousandth_of_the_best_points(seed):
    hessian, target = problem(seed, 4)
    weights = np.linalg.solve(hessian, target)
    ends = np.sort(np.sign(weights).astype(int) * np.array([[0], [3]]), axis=0)

    def gain(points):
        return (target @ points) ** 2 / (2 * points @ hessian @ points) if points @ target > 0 else 0

    best = max(gain(np.array(points)) for points in product(*(range(low, high + 1) for low, high in ends.T)))
    _, _, points = _whole_points(hessian, target, weights, np.geomspace(0.05, 4, 120), ends)
    assert gain(points) >= 0.998 * best
