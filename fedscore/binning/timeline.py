"""Agreeing on horizons, and on the intervals of the baseline hazard, from counts between round times."""

import bisect
from dataclasses import replace

from fedscore.binning.census import ROUND_NUMBERS
from fedscore.binning.histogram import Histogram
from fedscore.errors import InputError
from fedscore.study.bins import FEWEST_AT_RISK, SMALL_CELL, Timeline
from fedscore.study.outcome import Declaration
from fedscore.terms.grammar import digits

MOST_INTERVALS = 32
"""The most intervals of the baseline hazard, beside those that end at a horizon: as many as a predictor's bins."""

_CALENDAR_HORIZONS = {
    "days": (7, 14, 30, 90, 180, 365, 730, 1095, 1825, 3650),
    "months": (1, 3, 6, 12, 24, 36, 60, 120),
}
"""The usual horizons in these units."""

_SHORT_GAP, _BEARABLE_GAP = 0.25, 0.5
"""The time before patients are followed, as a share of the first interval. If it is short, risks count from 0. If it is
longer than bearable, they cannot count from a start that is asked for."""


def marked_times(declared: Declaration) -> tuple[float, ...]:
    """The times at which a census counts, beside round numbers."""
    return (*candidate_horizons(declared), *filter(None, [declared.start]))


def agree_start(declared: Declaration, entries: Histogram | None, first_end: float) -> float:
    """The time from which risks count: as declared, or else 0, unless the first few patients enter much later."""
    start = declared.start or 0.0
    if entries is None:
        return start
    few = entries.below < min(FEWEST_AT_RISK, entries.patients)
    followed = float(entries.edges[few][-1])
    if followed - start <= (_SHORT_GAP if declared.start is None else _BEARABLE_GAP) * (first_end - start):
        return start
    if declared.start is not None:
        raise InputError(
            f"risks are to count from {digits(start)}, but hardly any patient's {declared.entry!r} is under "
            f"{digits(followed)}, so these patients say nothing of the risk in between"
        )
    return followed


def check_after_start(declared: Declaration, start: float, times: Histogram) -> None:
    """Refuse a horizon before follow-up starts, and a start after it has ended."""
    if start and (early := [horizon for horizon in declared.horizon if horizon <= start]):
        raise InputError(
            f"the horizon {digits(early[0])} is before follow-up, which starts at {digits(start)}. A horizon counts "
            f"from the same origin as {declared.time!r} and {declared.entry!r}, and not from a patient's entry"
        )
    if start >= times.edges[-1]:
        raise InputError(f"no patient's {declared.time!r} is after the start, {digits(start)}")


def candidate_horizons(declared: Declaration) -> tuple[float, ...]:
    """The times, beside round numbers, that may become horizons."""
    return declared.horizon or tuple(map(float, _CALENDAR_HORIZONS.get(declared.time_unit or "", ())))


def agree_timeline(
    declared: Declaration,
    times: Histogram,
    events: Histogram,
    fewest: int,
    entries: Histogram | None = None,
    start: float | None = None,
) -> tuple[Timeline, list[str]]:
    """The timeline, from everyone's times and entries and the times of the events, with notes on its horizons.

    A private study has agreed on its `start` already.
    """
    unit = f" {declared.time_unit or ''}".rstrip()
    notes = []
    if start is None and (declared.is_delayed or declared.is_cause_specific):
        start = agree_start(declared, entries, _first_end(_since(events, declared.start or 0)))
    if start:
        check_after_start(declared, start, times)
        events = _since(events, start)
        if not events.patients:
            raise InputError(f"no patient has the event after the start, {digits(start)}, so nothing can be predicted")
    if start and declared.start is None:
        notes.append(
            f"Hardly anyone is followed before {declared.time!r} = {digits(start)}, so risks are those of a patient "
            "who has had no event by then. For another time, give `start`."
        )
    if entries and entries.under(events.edges[(events.below > 0).argmax()]) < SMALL_CELL:
        notes.append(
            f"The first event came before {SMALL_CELL} patients had entered, so every later risk rests on those few. "
            "A later `start` gives steadier risks."
        )
    horizons = declared.horizon or (_usual_horizon(declared, times, start or 0),)
    if not declared.horizon:
        notes.append(f"No `horizon` is declared, so risks are by {declared.time!r} = {digits(horizons[0])}.")
    for horizon in horizons:
        if not _followed(times, horizon):
            reached = _latest(ROUND_NUMBERS, times, SMALL_CELL)
            advice = f"; {SMALL_CELL} or more are followed for {digits(reached)}{unit}" if reached else ""
            raise InputError(
                f"the horizon {digits(horizon)} is beyond follow-up: no patient's {declared.time!r} reaches it{advice}"
            )
        waiting = _followed(entries, horizon) if entries else 0
        if _followed(times, horizon) - waiting < SMALL_CELL or events.under(horizon) < SMALL_CELL:
            notes.append(
                f"Risks by {digits(horizon)}{unit} are rough: fewer than {SMALL_CELL} patients "
                f"{'have had the event by' if events.under(horizon) < SMALL_CELL else 'are followed until'} then."
            )
    ends = _ends(events, horizons, fewest, start or 0)
    counts = (
        round(events.under(end) - before) for end, before in zip(ends, [0, *map(events.under, ends)], strict=False)
    )
    median = next(edge for edge, below in zip(events.edges, events.below, strict=True) if below >= events.patients / 2)
    return Timeline(horizons=horizons, ends=tuple(ends), events=tuple(counts), median=float(median), start=start), notes


def _since(events: Histogram, start: float) -> Histogram:
    return replace(events, within=events.within * (events.edges[1:] > start))


def _first_end(events: Histogram) -> float:
    """The time by which there are enough events for an interval."""
    return float(events.edges[(events.below >= min(SMALL_CELL, events.patients)).argmax()])


def _usual_horizon(declared: Declaration, times: Histogram, start: float) -> float:
    """The latest round time that a third of the patients reach."""
    third, calendar = times.patients / 3, candidate_horizons(declared)
    finer = tuple(times.edges.tolist()) if start else ()
    choices = (calendar, third), (ROUND_NUMBERS, third), (finer, third), (ROUND_NUMBERS, 1), (finer, 1)
    horizon = next((time for own, patients in choices if (time := _latest(own, times, patients)) > start), 0)
    if not horizon:
        raise InputError(f"every patient's {declared.time!r} is 0, so there is no follow-up")
    return horizon


def _latest(candidates: tuple[float, ...], times: Histogram, patients: float) -> float:
    return float(max([0, *(time for time in candidates if _followed(times, time) >= patients)]))


def _followed(times: Histogram, time: float) -> float:
    return times.patients - times.under(time)


def _ends(events: Histogram, horizons: tuple[float, ...], fewest: int, start: float) -> list[float]:
    """Intervals of at least `fewest` events that reach the last horizon, and end at each horizon where they can."""
    edges = [edge for edge in events.edges.tolist() if edge > start]
    enough = min(fewest, events.patients)
    ends = [max(*horizons, next(edge for edge in edges if events.under(edge) >= enough))]
    share = max(fewest, events.under(ends[0]) / MOST_INTERVALS)
    for end, least in [*((horizon, fewest) for horizon in horizons), *((edge, share) for edge in edges)]:
        place = bisect.bisect_left(ends, end)
        before = events.under(ends[place - 1]) if place else 0
        if place < len(ends) and before + least <= events.under(end) <= events.under(ends[place]) - least:
            ends.insert(place, end)
    return ends
