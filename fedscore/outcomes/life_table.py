"""Cumulative incidence from sums, by the actuarial method."""

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.study.cohort import Cohort

MOST_STEPS = 12


def life_table(cohort: Cohort, rows: Integers, horizon: float, steps: int) -> Floats:
    """For each of some equal steps up to the horizon: the patients at risk, their events, and their competing events.

    Someone who is censored in a step counts for the part of it that they were followed, to the nearest half, so that
    no one's time can be read from the sum.
    """
    assert cohort.time is not None
    reached, codes = cohort.time[rows] * steps / horizon, cohort.outcome[rows]
    step = np.clip(np.ceil(reached.round(9)) - 1, 0, steps).astype(int)
    followed = np.where(codes > 0, 1, np.round(2 * (reached - step)) / 2)
    leaving, at_risk, *events = (
        np.bincount(step, each, steps + 1) for each in (None, followed, codes == 1, codes == 2)
    )
    return np.array([at_risk + len(rows) - leaving.cumsum(), *events])[:, :steps]


def cumulative_incidence(table: Floats) -> Floats:
    """The risk of the event by the end of each step, after Aalen and Johansen; NaN once nobody is at risk."""
    hazard, competing = table[1:] / np.where(table[0] > 0.1, table[0], np.nan)
    spared = np.cumprod(np.concatenate([[1], 1 - hazard - competing]))[:-1]
    return np.cumsum(spared * hazard)
