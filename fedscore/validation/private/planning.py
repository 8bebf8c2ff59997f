"""How fine a noised table may be: finer cells lose less by grouping, and each brings noise of its own."""

import math
from typing import NamedTuple

import numpy as np

from fedscore.federation.context import StudyContext
from fedscore.study.bins import Binning, RiskCurve
from fedscore.validation.outcome_split import counts_as_event
from fedscore.validation.private.cells.classes import Classes
from fedscore.validation.private.cells.exposures import Exposures
from fedscore.validation.private.cells.lifetimes import Lifetimes
from fedscore.validation.private.cells.moments import Moments

_MOST_GROUPS, _MOST_INTERVALS = 48, 16
"""With more, grouping loses nothing that shows in three decimals."""
_GROUPS, _TIMED_GROUPS, _INTERVALS, _MEASURED_GROUPS = 2.3, 1.9, 1.2, 0.9
"""Times the cube root of the events over the noise's variance, where the two errors balance."""
_COARSER = 0.65
"""With delayed entry, for both groups and intervals, since time at risk has noise in every cell too."""
_LAST_FOLLOWED = {2: 0.87, 3: 0.99}
"""The life table ends when this share of patients has left, and under 2% of the pairs are still to be compared.

It is by the number of statuses, since whoever had a competing event is compared with every later event."""
_LEAST_LATE = 0.08
"""Follow-up after the horizon gets intervals if the root of the share that is still followed falls by this much."""
_LEAST_BEYOND = 1.1
"""And if it reaches this multiple of the horizon. Where a trial closes just after it, many leave without events."""
_SQUARES_NOISE = 3.0
"""A measurement's squared residuals reach far beyond their mean, so their sums are noisier than counts."""
_CLEAR_GRADE = 2.0
"""Times the noise in its count. A grade with fewer patients adds more noise than pairs, and flattens the slope."""
_LEAST_CLIP, _MOST_CLIP = 2.8, 60.0
"""In root mean squares of the residuals. The least loses 1% of a normal's variance."""
_LIGHT_TAIL = 3.2
"""The standard deviations that a normal outcome's agreed range reaches. A longer tail is clipped further out."""


class Plan(NamedTuple):
    """A table's cells for the outcome, and about how many groups it can bear."""

    cells: Classes | Exposures | Lifetimes | Moments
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
        if outcome.declared.is_delayed:
            cells = _exposures(binning.curve, outcome.horizon or 0, _COARSER * intervals, statuses - 1)
            return Plan(cells, groups(_COARSER * _TIMED_GROUPS / math.cbrt(statuses - 1)))
        ends = _interval_ends(binning, outcome.horizon or 0, intervals, _LAST_FOLLOWED[statuses])
        return Plan(Lifetimes(ends=ends, statuses=statuses), groups(_TIMED_GROUPS / math.cbrt(statuses - 1)))
    if outcome.link_type.has_scatter:
        return Plan(
            Moments(scale=residual_scale, clip=_clip(binning, math.sqrt(patients) / sd)), groups(_MEASURED_GROUPS)
        )
    classes = _classes(context, _CLEAR_GRADE * sd * math.sqrt(groups(_GROUPS)) / share)
    return Plan(classes, groups(_GROUPS / math.cbrt(classes.count / 2)))


def _classes(context: StudyContext, fewest: float) -> Classes:
    """Grades at either end are joined until they hold so many of all patients, but never across the main one."""
    counts, main = np.array(context.binning.outcome.counts), int(counts_as_event(context.outcome).argmax())
    lowest = min(int(np.sum(counts.cumsum() < fewest)), max(main - 1, 0))
    highest = max(len(counts) - 1 - int(np.sum(counts[::-1].cumsum() < fewest)), main)
    return Classes(count=highest - lowest + 1, lowest=lowest)


def relative_noise(context: StudyContext, share: float, sd: float) -> float:
    """The noise in all of a table's cells together, over the patients on whom its precision rests."""
    cells, groups = plan_table(context, share, sd, 1)
    size = _SQUARES_NOISE if context.outcome.link_type.has_scatter else 1
    noise = size * sd * math.sqrt(sum(each.size for each in cells.histograms(groups)))
    return noise / (share * deciding_patients(context))


def _clip(binning: Binning, precision: float) -> float:
    """Where residuals are clipped, given how many times the sampling error of a count exceeds its noise.

    A wider clip loses less of a long tail, and brings more noise: at the widest, about five times the sampling error.
    """
    spread = binning.outcome
    tail = max(spread.edges[-1] - spread.centre, spread.centre - spread.edges[0]) / spread.scale
    wanted = 1.9 * precision**0.25 * max(tail / _LIGHT_TAIL, 1) ** 1.5
    return min(max(min(wanted, 2 * math.sqrt(precision)), _LEAST_CLIP), _MOST_CLIP)


def _exposures(curve: RiskCurve, horizon: float, intervals: float, causes: int) -> Exposures:
    """Intervals with about as many events each, one of which ends at the horizon."""
    times, passed = np.array(curve.edges), np.cumsum([0, *curve.events]) / sum(curve.events)
    before = float(np.interp(horizon, times, passed))
    early, late = max(round(intervals * before), 1), math.ceil(intervals * (1 - before - _LEAST_LATE))
    shares = np.append(np.linspace(0, before, early + 1)[1:-1], np.linspace(before, 1, max(late, 0) + 1)[1:])
    edges = tuple(sorted({times[0], horizon, *np.interp(shares, passed, times).round(9).tolist()}))
    hazards = np.maximum.accumulate(-np.log1p(-np.array([0, *curve.incidence])))
    return Exposures(edges=edges, causes=causes, times=curve.edges, hazards=tuple(hazards.tolist()))


def _interval_ends(binning: Binning, horizon: float, intervals: float, last: float) -> tuple[float, ...]:
    """Intervals, one of which ends at the horizon. Fewer patients leave in later ones, lest those grow too long."""
    if binning.time is None or not sum(binning.time.counts):
        return (horizon,)
    times, left = np.array(binning.time.edges), np.cumsum([0, *binning.time.counts]) / sum(binning.time.counts)
    left = 1 - np.sqrt(1 - left)
    before = float(np.interp(horizon, times, left))
    after = max(1 - math.sqrt(1 - last) - before, 0)
    if np.interp(before + after, left, times) < _LEAST_BEYOND * horizon:
        after = 0
    early = max(round(intervals * before / (before + after)), 1)
    late = max(round(intervals) - early, 1) if after > _LEAST_LATE else 0
    shares = np.append(np.linspace(0, before, early + 1)[1:-1], np.linspace(before, before + after, late + 1)[1:])
    ends = {float(f"{end:.3g}") for end in np.interp(shares, left, times)}
    return tuple(sorted({end for end in ends if end > 0} | {horizon}))
