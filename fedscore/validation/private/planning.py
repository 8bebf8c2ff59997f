"""How fine a noised table may be: finer cells lose less by grouping, and each brings noise of its own."""

import math
from typing import NamedTuple

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.study.bins import Binning
from fedscore.validation.private.cells.classes import Classes, counts_as_event
from fedscore.validation.private.cells.lifetimes import Lifetimes
from fedscore.validation.private.cells.moments import Moments

_MOST_GROUPS, _MOST_INTERVALS = 48, 16
"""With more, grouping loses nothing that shows in three decimals."""
_GROUPS, _TIMED_GROUPS, _INTERVALS, _MEASURED_GROUPS = 2.3, 1.9, 1.2, 0.9
"""Times the cube root of the events over the noise's variance, where the two errors balance."""
_LAST_FOLLOWED = {2: 0.87, 3: 0.96}
"""The life table ends when this share of patients has left, and about 2% of the pairs are still to be compared.

It is by the number of statuses, since whoever had a competing event is compared with every later event."""
_LEAST_LATE = 0.1
"""The share of patients who must leave after the horizon for that time to have intervals."""
_LEAST_CLIP, _MOST_CLIP = 2.8, 60.0
"""In root mean squares. The least loses 1% of a normal's variance."""


class Plan(NamedTuple):
    """A table's cells for the outcome, and about how many groups it can bear."""

    cells: Classes | Lifetimes | Moments
    groups: int


def deciding_patients(context: StudyContext) -> float:
    """The patients on whom precision rests: those of the rarer outcome, or all for a measurement."""
    outcome, counts = context.outcome, np.array(context.binning.outcome.counts)
    if outcome.hazard_intervals or outcome.link_type.has_scatter:
        return max(outcome.effective_patients, 1)
    events = float(counts @ counts_as_event(outcome))
    return max(min(events, float(counts.sum()) - events), 1)


def plan_table(context: StudyContext, share: float, sd: float, residual_scale: float) -> Plan:
    """For a table of this share of the patients, with noise of this size in each cell."""
    outcome, binning = context.outcome, context.binning
    patients, sd = share * deciding_patients(context), max(sd, 1e-6)
    fineness = math.cbrt(patients / sd**2)

    def groups(factor: float) -> int:
        return min(max(round(factor * fineness), 2), _MOST_GROUPS)

    if outcome.hazard_intervals:
        statuses = 2 + bool(outcome.declared.competing)
        intervals = min(_INTERVALS * fineness / math.cbrt(statuses - 1), _MOST_INTERVALS)
        ends = _interval_ends(binning, outcome.horizon or 0, intervals, _LAST_FOLLOWED[statuses])
        return Plan(Lifetimes(ends=ends, statuses=statuses), groups(_TIMED_GROUPS / math.cbrt(statuses - 1)))
    if outcome.link_type.has_scatter:
        # The noise in the mean square is then about as large as a normal outcome's sampling error, or twice it.
        square_clip = min(max(math.sqrt(1.6 * math.sqrt(patients) / sd), _LEAST_CLIP), _MOST_CLIP)
        cells = Moments(scale=residual_scale, clip=max(_LEAST_CLIP, 0.85 * square_clip), square_clip=square_clip)
        return Plan(cells, groups(_MEASURED_GROUPS))
    classes = len(binning.outcome.counts)
    return Plan(Classes(count=classes), groups(_GROUPS / math.cbrt(classes / 2)))


def _interval_ends(binning: Binning, horizon: float, intervals: float, last: float) -> tuple[float, ...]:
    """Intervals in each of which about as many patients leave, one of which ends at the horizon."""
    if binning.time is None or not sum(binning.time.counts):
        return (horizon,)
    times, left = np.array(binning.time.edges), np.cumsum([0, *binning.time.counts]) / sum(binning.time.counts)
    before = float(np.interp(horizon, times, left))
    after = max(last - before, 0)
    early = max(round(intervals * before / (before + after)), 1)
    late = max(round(intervals) - early, 1) if after > _LEAST_LATE else 0
    shares = np.append(np.linspace(0, before, early + 1)[1:-1], np.linspace(before, before + after, late + 1)[1:])
    ends = {float(f"{end:.3g}") for end in np.interp(shares, left, times)}
    return tuple(sorted({end for end in ends if end > 0} | {horizon}))
