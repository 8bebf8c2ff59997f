"""Telling the operator of events, by running the command in `notify.toml` with each as JSON on its input."""

import json
import subprocess
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

from pydantic import Field

from fedscore.errors import FedscoreError, InputError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.health import SILENT_AFTER, Event, Health
from fedscore.federation.service import log, log_failure
from fedscore.records import Record, explained
from fedscore.study.study import read_toml

NOTIFY_FILE = "notify.toml"
CHECK_SECONDS = 10.0
_COMMAND_SECONDS = 60
"""A command that takes longer is ended, and counts as failed."""
_LONGEST_PAUSE_SECONDS = 600.0
"""After a failure the pause doubles up to this, so that a broken command does not flood the log."""


class Notify(Record):
    """The operator's command: the program and then each argument, since no shell reads it."""

    command: tuple[str, ...] = Field(min_length=1)


class Notified(Record):
    """The keys of the present events that the command has been given."""

    format: Literal[1] = 1
    keys: tuple[str, ...] = ()


def run_command(folder: Path, health: Health, event: Event) -> None:
    """Give one event to the folder's command, or raise an error."""
    with explained(path := folder / NOTIFY_FILE):
        command = Notify.model_validate(read_toml(path)).command
    text = json.dumps({"consortium": health.consortium, **event.model_dump(mode="json")})
    try:
        subprocess.run(command, input=f"{text}\n".encode(), timeout=_COMMAND_SECONDS, check=True)
    except (OSError, subprocess.SubprocessError) as error:
        raise InputError(f"{path}: the command failed: {error}") from None


def notify(folder: Path, health: Health, *, has_settled: bool = True) -> None:
    """Give the command each event once, also across restarts. One that ends and comes again is new.

    Until a process `has_settled`, the other side has had no time to connect, so its silence is no news.
    """
    path = folder / "notified.json"
    told = read_record(Notified, path).keys if path.exists() else ()
    kept = [each.key for each in health.events if each.key in told]
    try:
        for event in health.events:
            if event.key not in told and (has_settled or event.event != "silent"):
                run_command(folder, health, event)
                kept.append(event.key)
                log.info("notified: %s", event.text)
    finally:
        if tuple(kept) != told:
            write_record(Notified(keys=tuple(kept)), path)


@contextmanager
def notifying(folder: Path, health: Callable[[], Health]) -> Iterator[None]:
    """Notify from a thread, so that a slow command holds up no round, and a slow round no event."""
    stop, start = threading.Event(), time.monotonic()

    def repeat() -> None:
        pause = CHECK_SECONDS
        while not stop.wait(pause):
            try:
                if (folder / NOTIFY_FILE).exists():
                    notify(folder, health(), has_settled=time.monotonic() - start > SILENT_AFTER.total_seconds())
                pause = CHECK_SECONDS
            except Exception as error:
                log_failure("cannot notify", error)
                pause = min(2 * pause, _LONGEST_PAUSE_SECONDS)

    threading.Thread(target=repeat, daemon=True).start()
    try:
        yield
    finally:
        stop.set()


def try_command(folder: Path, health: Health) -> None:
    """Give the command an event that is only a test."""
    if not (folder / NOTIFY_FILE).exists():
        raise FedscoreError(f'{folder / NOTIFY_FILE}: write it first, with a line such as command = ["/path/to/it"]')
    run_command(folder, health, Event(event="test", text="a test of the command in notify.toml"))
