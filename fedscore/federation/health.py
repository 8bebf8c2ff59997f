"""What a coordinator and a hospital say of their own health, to `status` and to the operator's command."""

from datetime import UTC, datetime, timedelta
from typing import Literal, TypeAlias

from pydantic import computed_field

from fedscore.records import Record
from fedscore.version import __version__

SILENT_AFTER = timedelta(minutes=3)
"""Longer than the wait before a lost message is sent again, so a party that is well is always heard within it."""
_HEARD_SECONDS = 10
"""Times are rounded down to this, so that a file is not written at every message."""
_RENEW_WITHIN = timedelta(days=30)

Kind: TypeAlias = Literal[
    "not running",
    "silent",
    "upgrade",
    "certificate",
    "lost key",
    "restored",
    "paused job",
    "stopped job",
    "alarm",
    "waiting update",
    "waiting study",
    "monitoring",
    "not monitored",
    "exports",
    "budget",
    "test",
]


class Event(Record):
    """Something that an operator should know of. It holds no patient's value."""

    event: Kind
    text: str
    fault: bool = False
    """Whether it fails `status --check`. The others wait for a person's decision, or give notice."""
    site: str | None = None
    study: str | None = None
    """The study's code."""
    number: int | None = None
    """Of the job, the alarm or the version."""

    @property
    def key(self) -> str:
        """What makes it the same event, whatever becomes of its text."""
        return self.model_dump_json(exclude={"text"})


class Health(Record):
    """What both sides' `status --json` have in common."""

    consortium: str
    address: str
    version: str = __version__
    running: bool
    certificate_expires: datetime | None
    events: tuple[Event, ...]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def ok(self) -> bool:
        return not any(each.fault for each in self.events)

    def event_lines(self) -> list[str]:
        """The events for a reader, the faults first."""
        ordered = sorted(self.events, key=lambda each: not each.fault)
        lines = [f"  {'FAULT' if each.fault else 'note '}  {each.text}" for each in ordered]
        return ["\nNeeds attention", *lines] if lines else []


def heard_at(seconds: float) -> datetime:
    """A time since the epoch, as it is stored."""
    return datetime.fromtimestamp(seconds - seconds % _HEARD_SECONDS, UTC)


def is_silent(heard: datetime | None) -> bool:
    """Whether a party that was last heard then has been silent for too long."""
    return heard is None or datetime.now(UTC) - heard > SILENT_AFTER


def in_minutes(time: datetime | None) -> str:
    """A time for a reader; empty if it is not known."""
    return f"{time:%Y-%m-%d %H:%M} UTC" if time else ""


def certificate_events(expires: datetime | None) -> list[Event]:
    """Notice of the end of the coordinator's certificate."""
    if not expires or (left := expires - datetime.now(UTC)) > _RENEW_WITHIN:
        return []
    is_over = left < timedelta(0)
    text = f"the coordinator's certificate {'expired' if is_over else 'expires'} on {expires:%Y-%m-%d}"
    return [Event(event="certificate", fault=is_over, text=f"{text}; it needs `fedscore server renew-certificate`")]
