"""One row's follow-up, set against agreed intervals of time. Nothing here rests on another patient."""

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.outcomes.follow_up import CENSORED, COMPETING


def follow_up_times(rows: Cohort) -> Floats:
    """The rows' times, which a query may ask of a study that has none."""
    if rows.time is None:
        raise RefusalError("the outcome has no time")
    return rows.time


def entry_times(rows: Cohort) -> Floats:
    """The times after which the rows are at risk, which are 0 without delayed entry."""
    return np.zeros(len(rows)) if rows.entry is None else rows.entry


def ending_in(rows: Cohort, edges: Floats, status: int) -> Floats:
    """A line for each interval between the edges: 1 for a row whose follow-up ends there with this status."""
    time = follow_up_times(rows)
    after = (time > edges[:-1, None]) | (edges[:-1, None] == 0)
    return np.asarray(after & (time <= edges[1:, None]) & (rows.outcome == status), float)


def shares_at_risk(rows: Cohort, edges: Floats, followed: tuple[float, ...] = ()) -> Floats:
    """A line for each interval between the edges: the share of it for which a row is at risk.

    Given each interval's chance of being `followed`, a row stays at risk after a competing event, by Geskus's weights.
    """
    entered, left = (
        ((each - edges[:-1, None]) / np.diff(edges)[:, None]).clip(0, 1)
        for each in (entry_times(rows), follow_up_times(rows))
    )
    shares = (left - entered).clip(0)
    if not followed:
        return np.asarray(shares)
    chances = np.array(followed[: len(shares)])[:, None]
    return np.asarray(shares + (1 - left) * chances * sum(ending_in(rows, edges, COMPETING) / chances))


def exit_intervals(time: Floats, status: Floats, ends: Floats) -> Integers:
    """The interval in which each row's follow-up ends, or the number of intervals if it outlasts them.

    An event at the end of an interval falls within it, and a patient who is censored then has outlived it.
    """
    return np.where(status == CENSORED, np.searchsorted(ends, time, "right"), np.searchsorted(ends, time))


def exposure(time: Floats, status: Floats, edges: Floats, hazard: Floats, uncensored: Floats) -> Floats:
    """The baseline hazard that each row was at risk of, where that is constant within each interval.

    The cumulative `hazard` and the chance of being `uncensored` are given at the `edges`. After a competing event a
    row stays at risk, by its chance of not yet being censored (Fine and Gray).
    """
    midway = (uncensored[:-1] + uncensored[1:]) / 2
    later = np.append((np.diff(hazard) * midway)[::-1].cumsum()[::-1], 0) / uncensored
    return np.asarray(np.interp(time, edges, hazard) + (status == COMPETING) * np.interp(time, edges, later))
