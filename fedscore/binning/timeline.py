"""Agreeing on horizons, and on the intervals of the baseline hazard, from counts between round times."""

import bisect

from fedscore.binning.census import ROUND_NUMBERS
from fedscore.binning.histogram import Histogram
from fedscore.errors import InputError
from fedscore.study.bins import SMALL_CELL, Timeline
from fedscore.study.outcome import Declaration
from fedscore.terms.grammar import digits

MOST_INTERVALS = 32
"""The most intervals of the baseline hazard, beside those that end at a horizon: as many as a predictor's bins."""

_CALENDAR_HORIZONS = {
    "days": (7, 14, 30, 90, 180, 365, 730, 1095, 1825, 3650),
    "months": (1, 3, 6, 12, 24, 36, 60, 120),
}
"""The usual horizons in these units."""


def candidate_horizons(declared: Declaration) -> tuple[float, ...]:
    """The times, beside round numbers, that may become horizons."""
    return declared.horizon or tuple(map(float, _CALENDAR_HORIZONS.get(declared.time_unit or "", ())))


def agree_timeline(
    declared: Declaration, times: Histogram, events: Histogram, fewest: int
) -> tuple[Timeline, list[str]]:
    """The timeline, from everyone's times and those of the events, with notes on its horizons."""
    unit = f" {declared.time_unit or ''}".rstrip()
    notes = []
    horizons = declared.horizon or (_usual_horizon(declared, times),)
    if not declared.horizon:
        notes.append(f"No `horizon` is declared, so risks are by {declared.time!r} = {digits(horizons[0])}.")
    for horizon in horizons:
        if not _followed(times, horizon):
            reached = _latest(ROUND_NUMBERS, times, SMALL_CELL)
            advice = f"; {SMALL_CELL} or more are followed for {digits(reached)}{unit}" if reached else ""
            raise InputError(
                f"the horizon {digits(horizon)} is beyond follow-up: no patient's {declared.time!r} reaches it{advice}"
            )
        if _followed(times, horizon) < SMALL_CELL or events.under(horizon) < SMALL_CELL:
            notes.append(
                f"Risks by {digits(horizon)}{unit} are rough: fewer than {SMALL_CELL} patients "
                f"{'have had the event by' if events.under(horizon) < SMALL_CELL else 'are followed until'} then."
            )
    ends = _ends(events, horizons, fewest)
    counts = (
        round(events.under(end) - before) for end, before in zip(ends, [0, *map(events.under, ends)], strict=False)
    )
    median = next(edge for edge, below in zip(events.edges, events.below, strict=True) if below >= events.patients / 2)
    return Timeline(horizons=horizons, ends=tuple(ends), events=tuple(counts), median=float(median)), notes


def _usual_horizon(declared: Declaration, times: Histogram) -> float:
    """The latest round time that a third of the patients reach."""
    third, calendar = times.patients / 3, candidate_horizons(declared)
    horizon = (
        _latest(calendar, times, third) or _latest(ROUND_NUMBERS, times, third) or _latest(ROUND_NUMBERS, times, 1)
    )
    if not horizon:
        raise InputError(f"every patient's {declared.time!r} is 0, so there is no follow-up")
    return horizon


def _latest(candidates: tuple[float, ...], times: Histogram, patients: float) -> float:
    return float(max([0, *(time for time in candidates if _followed(times, time) >= patients)]))


def _followed(times: Histogram, time: float) -> float:
    return times.patients - times.under(time)


def _ends(events: Histogram, horizons: tuple[float, ...], fewest: int) -> list[float]:
    """Intervals of at least `fewest` events that reach the last horizon, and end at each horizon where they can."""
    edges = [edge for edge in events.edges.tolist() if edge > 0]
    enough = min(fewest, events.patients)
    ends = [max(*horizons, next(edge for edge in edges if events.under(edge) >= enough))]
    share = max(fewest, events.under(ends[0]) / MOST_INTERVALS)
    for end, least in [*((horizon, fewest) for horizon in horizons), *((edge, share) for edge in edges)]:
        place = bisect.bisect_left(ends, end)
        before = events.under(ends[place - 1]) if place else 0
        if place < len(ends) and before + least <= events.under(end) <= events.under(ends[place]) - least:
            ends.insert(place, end)
    return ends
