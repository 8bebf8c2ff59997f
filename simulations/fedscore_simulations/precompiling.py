"""Compiling the search's inner loops ahead of need. numba keeps them on disk, where another process finds them."""

import numpy as np

from fedscore.search.beam import Choices, beam


def precompile() -> None:
    """Run the slowest to compile on a tiny problem each, in the order in which a private study needs them."""
    one, none, flag = np.ones(1, int), np.zeros(1, int), np.zeros((1, 1), bool)
    beam(Choices(np.eye(1), np.ones(1), one, np.zeros(1), flag, np.zeros(1), none, none, flag, one), 1, 1, False, 1)

    from fedscore.outcomes.families import BERNOULLI
    from fedscore.search.cards.points import nearest_points

    nearest_points(np.eye(1), np.ones(1), np.ones(1), np.array([[0], [1]]), 1, float)
    BERNOULLI.site_intercept(np.zeros(1), np.ones(1), np.ones(1), 0.0, 1.0, None)
    BERNOULLI.losses(np.zeros(1), np.ones(1), np.ones(1))
