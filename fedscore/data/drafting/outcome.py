"""Drafting the outcome's declaration."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedscore.data.drafting.predictor import in_order, is_numeric
from fedscore.data.values.cells import Column, Reading
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import UNKNOWN, fold, listed
from fedscore.study.time_units import known_unit, unit_in_name

EVENT = r"1|y|yes|t|true|dead|died|death|deceased|expired|event|case|positive|present|disease|malignant"
NON_EVENT = r"0|n|f|false|alive|living|surviv\w+|censored|control|negative|absent|healthy|benign|no[nt]?e?([ _-].*)?"
MOST_CODES = 20
"""An outcome with more distinct values than this is a measurement, and not events or grades."""


@dataclass(frozen=True)
class OutcomeOptions:
    """What the user says of the outcome. The rest is inferred from the table."""

    column: str
    kind: str | None = None
    time: str | None = None
    event: Sequence[str] = ()
    levels: Sequence[str] = ()
    horizon: Sequence[float] = ()
    unit: str | None = None
    label: str | None = None
    entry: str | None = None
    hazards: str | None = None


def draft_outcome(reading: Reading, options: OutcomeOptions) -> Declaration:
    """The outcome's kind and codes. A note says which value was taken for the event."""
    column = reading.column(options.column)
    places, names = column.spellings()
    counts = {
        name: int(count) for name, count in zip(names, np.bincount(places), strict=True) if fold(name) not in UNKNOWN
    }
    if len(counts) < 2:
        raise InputError(f"{column.place}: an outcome needs at least two different values")
    kind = options.kind or _kind(column, options, len(counts))
    if options.event and kind in ("continuous", "ordinal"):
        raise InputError(f"{column.place}: the outcome is {kind}, so --event has no effect")
    if options.levels and kind != "ordinal":
        raise InputError(f"{column.place}: the outcome is {kind}, so --levels has no effect")
    codes: dict[str, Sequence[str]] = {}
    if kind != "continuous" and len(counts) > MOST_CODES:
        raise InputError(f"{column.place}: {len(counts):,} different values are too many for a {kind} outcome")
    if kind == "ordinal":
        codes = {"levels": options.levels or _grades(column, list(counts))}
    elif kind in ("binary", "survival", "competing"):
        codes = _events(column, counts, options.event, kind)
    with explained(column.place):
        given = {"kind": kind, "column": options.column, "time": options.time, "horizon": options.horizon}
        given |= {"entry": options.entry, "hazards": options.hazards}
        declared = Declaration.model_validate(given | codes | {"unit": _unit(reading, options)})
    chosen = "".join(f"; {key.replace('_', '-')}: {listed(values)}" for key, values in codes.items())
    flag = "--event" if "event" in codes else "--levels" if codes else "--kind"
    reading.note(f"the outcome {options.column!r} is {kind}{chosen}. If that is wrong, give {flag}")
    return declared


def _unit(reading: Reading, options: OutcomeOptions) -> str | None:
    if not options.time:
        return options.unit
    if options.unit:
        return known_unit(options.unit)
    unit = unit_in_name(options.time) or unit_in_name(reading.table.label(options.time) or "")
    reading.note(
        f"the time {options.time!r} is in {unit}. If that is wrong, give --unit"
        if unit
        else f"the time {options.time!r} has no unit; give --unit, so that the score can name its horizon"
    )
    return unit


def _kind(column: Column, options: OutcomeOptions, values: int) -> str:
    if options.time:
        return "survival" if values == 2 else "competing"
    if options.levels:
        return "ordinal"
    if values == 2 or options.event:
        return "binary"
    if values == 3 or not is_numeric(column):
        names = listed(column.spellings()[1])
        raise InputError(
            f"{column.place}: of {names}, name the events with --event, give their order with --levels, or give --kind"
        )
    return "continuous"


def _grades(column: Column, values: list[str]) -> list[str]:
    if not column.labels and not all(re.match(r"-?\d", value) for value in values):
        raise InputError(f"{column.place}: give the order of {listed(in_order(column, values))} with --levels")
    return in_order(column, values)


def _events(column: Column, counts: dict[str, int], given: Sequence[str], kind: str) -> dict[str, Sequence[str]]:
    values = in_order(column, list(counts))
    asked = {fold(column.labels.get(value, value)) for value in given}
    if absent := asked - set(map(fold, values)):
        raise InputError(f"{column.place}: no row holds {listed(sorted(absent))}; the values are {listed(values)}")
    event = [value for value in values if fold(value) in asked] or _guess_event(column, values, counts, kind)
    rest = [value for value in values if value not in event]
    if kind != "competing":
        return {"event": event, "non_event": rest}
    censored = _like(NON_EVENT, rest)
    if not censored:
        raise InputError(f"{column.place}: none of {listed(rest)} is plainly censoring; declare the outcome by hand")
    return {"event": event, "non_event": censored, "competing": [value for value in rest if value not in censored]}


def _guess_event(column: Column, values: list[str], counts: dict[str, int], kind: str) -> list[str]:
    events, others = _like(EVENT, values), _like(NON_EVENT, values)
    if kind == "competing" and others and len(events) == 1:
        return events
    if kind != "competing" and (others or (events and events != ["1"])):
        if others and (len(values) == 2 or others == ["0"] or len(events) + len(others) == len(values)):
            return [value for value in values if value not in others]
        if len(values) == 2 and len(events) == 1:
            return events
    if len(values) > 2:
        raise InputError(f"{column.place}: say with --event which of {listed(values)} is the event")
    # R's survival package, and so many a data set, codes censoring as 1 and death as 2.
    event = "2" if kind == "survival" and values == ["1", "2"] else min(values, key=counts.__getitem__)
    column.reading.note(
        f"CHECK: {listed(values)} do not show which is the event; {event!r} is a guess ({counts[event]:,} rows)"
    )
    return [event]


def _like(pattern: str, values: list[str]) -> list[str]:
    return [value for value in values if re.fullmatch(pattern, fold(value))]
