"""Sums over intervals of event times, as delayed entry needs them, by a disjoint sparse table.

The difference of two running totals would be simpler, but one huge hazard ratio would wipe out every other term in it.
Here nothing is subtracted. An interval is cut where the highest bit of its two ends differs, into the end of one block
of times and the start of the next.
"""

import numpy as np

from fedscore.arrays import Floats, Integers
from fedscore.compiled import compiled


@compiled
def covering(values: Floats, first: Integers, stop: Integers, times: int) -> Floats:
    """At each time, the sum of the values of the rows for which first <= time < stop."""
    table = np.zeros((_level(0, times) + 1, times))
    for row in range(len(values)):
        if first[row] < stop[row]:
            level = _level(first[row], stop[row] - 1)
            table[level, first[row]] += values[row]
            if level:
                table[level, stop[row] - 1] += values[row]
    found: Floats = table[0].copy()
    for level in range(1, len(table)):
        _accumulate(table[level], 1 << (level - 1), True)
        found += table[level]
    return found


@compiled
def between(steps: Floats, first: Integers, stop: Integers) -> Floats:
    """For each row, the sum of the steps at the times for which first <= time < stop."""
    table = np.empty((_level(0, len(steps)) + 1, len(steps)))
    for level in range(len(table)):
        for time in range(len(steps)):
            table[level, time] = steps[time]
        if level:
            _accumulate(table[level], 1 << (level - 1), False)
    found = np.zeros(len(first))
    for row in range(len(first)):
        if first[row] < stop[row]:
            level = _level(first[row], stop[row] - 1)
            found[row] = table[level, first[row]] + (table[level, stop[row] - 1] if level else 0.0)
    return found


@compiled
def _level(first: int, last: int) -> int:
    """How many bits there are up to the highest that differs."""
    level, differing = 0, first ^ last
    while differing:
        level, differing = level + 1, differing >> 1
    return level


@compiled
def _accumulate(line: Floats, block: int, inward: bool) -> None:
    """Running sums within each block: toward the cut between a pair of blocks, or else away from it."""
    for start in range(0, len(line), block):
        stop = min(start + block, len(line))
        if (start & block == 0) == inward:
            for time in range(start + 1, stop):
                line[time] += line[time - 1]
        else:
            for time in range(stop - 2, start - 1, -1):
                line[time] += line[time + 1]
