"""Drafting the outcome's declaration."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeAlias

from fedscore.data.drafting.predictor import in_order, is_numeric
from fedscore.data.meaning.doubt import Doubt, option
from fedscore.data.meaning.events import plain_censoring, plain_events, reads_as_event
from fedscore.data.meaning.missing_codes import is_unknown, likely_codes, spelt_codes, without_codes
from fedscore.data.meaning.numbers import numbers_in
from fedscore.data.values.cells import Column, Reading
from fedscore.data.values.durations import holds_timedeltas
from fedscore.errors import InputError
from fedscore.records import explained
from fedscore.study.outcome import Declaration
from fedscore.study.spelling import fold, listed
from fedscore.study.time_units import known_unit, spelt_unit, unit_in_name

MOST_CODES = 20
"""An outcome with more distinct values than this is a measurement, and not events or grades."""
_FEWEST_MEASURED = 6
"""Fewer whole numbers than this are as likely grades, or kinds of event."""
_FAR_COMMONER = 3
"""A competing event with so many times the rows of the code 1 may well be the event itself."""

_Codes: TypeAlias = dict[str, Sequence[str]]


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
    origin: str | None = None
    censored: Sequence[str] = ()
    scale: str | None = None


def draft_outcome(reading: Reading, options: OutcomeOptions, missing: Sequence[str] = ()) -> Declaration | list[Doubt]:
    """The outcome's kind and codes, or the doubts that leave them open. `missing` are its own codes for no value."""
    column = reading.column(options.column)
    real = reading.table.layout.real_values(column.name) | set(
        map(fold, (*options.event, *options.levels, *options.censored))
    )
    column = without_codes(column, tuple(code for code in (*missing, *spelt_codes(column)) if fold(code) not in real))
    values = in_order(column, [name for name in column.spellings()[1] if not is_unknown(name)])
    # As for a predictor, a code for every column is no such code among two values.
    values = [each for each in values if len(values) == 2 or each not in reading.table.layout.missing or each in real]
    if options.time and len(values) == 1 and reads_as_event(column.name, values[0]) and fold(values[0]) in ("0", "1"):
        # Where nobody is censored, another site may still have some.
        values = ["0", "1"]
    if len(values) < 2:
        raise InputError(f"{column.place}: an outcome needs at least two different values")
    _refuse_idle_options(column, options)
    likely = likely_codes(column.name, numbers_in(column)) if is_numeric(column) else []
    likely = [code for code in likely if code not in (*real, "0", *reading.table.layout.missing)]
    values = [value for value in values if fold(value) not in likely]
    doubts = [_no_outcome(column, likely, values)] if likely else []
    drafted = _kind_and_codes(column, values, options)
    doubts += [drafted] if isinstance(drafted, Doubt) else []
    if doubts or isinstance(drafted, Doubt):
        return doubts
    kind, codes = drafted
    with explained(column.place):
        given = {"kind": kind, "column": options.column, "time": options.time, "horizon": options.horizon}
        given |= {"entry": options.entry, "hazards": options.hazards, "origin": options.origin, "scale": options.scale}
        declared = Declaration.model_validate(given | codes | {"unit": time_unit(reading, options)})
    chosen = "".join(f"; {key.replace('_', '-')}: {listed(values)}" for key, values in codes.items())
    flag = "--event" if "event" in codes else "--levels" if codes else "--kind"
    reading.note(f"the outcome {options.column!r} is {kind}{chosen}. If that is wrong, give {flag}")
    if options.time and not options.unit:
        reading.note(
            f"the time {options.time!r} is in {declared.unit}. If that is wrong, give --unit"
            if declared.unit
            else f"the time {options.time!r} has no unit; give --unit, so that the score can name its horizon"
        )
    return declared


def _no_outcome(column: Column, codes: Sequence[str], values: Sequence[str]) -> Doubt:
    name = column.name.strip()
    leave_out = f"leave those rows out with {option('where', *values, of=name)}"
    return Doubt(
        f"{column.place}: {listed(codes)} may mark a missing outcome",
        f"if so, {leave_out if len(values) <= MOST_CODES else 'remove those rows'}, and if not, give "
        f"{option('not-missing', *codes, of=name)}",
    )


def time_unit(reading: Reading, options: OutcomeOptions) -> str | None:
    """The unit as it is given, or else as the time's column shows it. Dates and timedeltas are counted in days."""
    if not options.time:
        return options.unit
    if options.unit:
        return known_unit(options.unit)
    if options.origin or holds_timedeltas(reading.column(options.time)):
        return "days"
    # ADaM keeps the unit of AVAL in AVALU.
    units = Reading(reading.table).column(f"{options.time}U").spellings()[1]
    stated = spelt_unit(units[0]) if len(units) == 1 else None
    return stated or unit_in_name(options.time) or unit_in_name(reading.table.label(options.time) or "")


def _refuse_idle_options(column: Column, options: OutcomeOptions) -> None:
    kind = options.kind or ("a time to an event" if options.time else "ordinal" if options.levels else "")
    if options.event and kind in ("continuous", "ordinal"):
        raise InputError(f"{column.place}: the outcome is {kind}, so --event has no effect")
    if options.levels and kind != "ordinal":
        raise InputError(f"{column.place}: the outcome is {kind}, so --levels has no effect")
    if (options.censored or options.origin) and not options.time:
        raise InputError(f"{column.place}: --censored and --origin have no effect without --time")


def _kind_and_codes(column: Column, values: list[str], options: OutcomeOptions) -> tuple[str, _Codes] | Doubt:
    kind = (
        options.kind or ("continuous" if options.scale and not options.time else "") or _kind(column, values, options)
    )
    if not kind:
        return Doubt(
            f"{column.place}: {listed(values)} may be kinds of event, grades or a measurement",
            "name the events with --event, give their order with --levels, or give --kind",
        )
    if kind != "continuous" and len(values) > MOST_CODES:
        raise InputError(f"{column.place}: {len(values):,} different values are too many for a {kind} outcome")
    if kind == "ordinal":
        if not (options.levels or column.labels or all(re.match(r"-?\d", value) for value in values)):
            return Doubt(f"{column.place}: the order of {listed(values)} is not plain", "give it with --levels")
        return kind, {"levels": options.levels or values}
    if kind not in ("binary", "survival", "competing"):
        return kind, {}
    codes = _events(column, values, options, may_compete=kind == "competing")
    if isinstance(codes, Doubt):
        return codes
    return ("survival" if kind == "competing" and not options.kind and "competing" not in codes else kind), codes


def _kind(column: Column, values: list[str], options: OutcomeOptions) -> str | None:
    if options.time:
        return "survival" if len(values) == 2 else "competing"
    if options.levels:
        return "ordinal"
    if len(values) == 2 or options.event:
        return "binary"
    few = len(values) == 3 or (len(values) < _FEWEST_MEASURED and all(fold(value).isdecimal() for value in values))
    return None if few or not is_numeric(column) else "continuous"


def _events(column: Column, values: list[str], options: OutcomeOptions, *, may_compete: bool) -> _Codes | Doubt:
    codes = {label: code for code, label in column.labels.items()}
    event, censored = (_among(column, values, given) for given in (options.event, options.censored))
    open_values = [value for value in values if value not in censored]
    if not event and censored and len(open_values) == 1:
        event = open_values
    elif not event and may_compete:
        plain = [value for value in open_values if reads_as_event(column.name, value, codes.get(value))]
        event = plain if len(plain) == 1 and (censored or plain_censoring(column.name, values, codes)) else []
        event = [] if event and _is_rare_code(column, event[0], open_values) else event
    elif not event:
        event = plain_events(column.name, values, codes)
    if not event:
        also = ", and which mean censoring with --censored" if may_compete and not censored else ""
        return Doubt(
            f"{column.place}: nothing shows which of {listed(values)} is the event",
            f"name it with --event{also}",
        )
    rest = [value for value in values if value not in event]
    if not (may_compete or censored) or (len(rest) == 1 and not censored):
        return {"event": event, "non_event": rest}
    if not (censored := censored or plain_censoring(column.name, rest, codes)):
        return Doubt(
            f"{column.place}: nothing shows which of {listed(rest)} is censoring, and which a competing event",
            "name the values that mean censoring with --censored",
        )
    competing = [value for value in rest if value not in censored]
    return {"event": event, "non_event": censored} | ({"competing": competing} if competing else {})


def _is_rare_code(column: Column, event: str, values: list[str]) -> bool:
    """Whether a bare 1 is far rarer than a later code, as where 1 is a transplant and 2 is death."""
    later = [column.holds([value]).sum() for value in values if fold(value).isdecimal() and int(fold(value)) > 1]
    return fold(event) == "1" and max(later, default=0) >= _FAR_COMMONER * column.holds([event]).sum()


def _among(column: Column, values: list[str], given: Sequence[str]) -> list[str]:
    """The values that an option names, by their codes or their labels."""
    asked = {fold(column.labels.get(value, value)) for value in given}
    if absent := asked - set(map(fold, values)):
        raise InputError(f"{column.place}: no row holds {listed(sorted(absent))}; the values are {listed(values)}")
    return [value for value in values if fold(value) in asked]
