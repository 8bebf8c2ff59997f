"""When a hospital last heard its coordinator, and what it heard, kept for `fedscore client status`."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import AwareDatetime

from fedscore.errors import InputError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.health import heard_at
from fedscore.records import Record


class Contact(Record):
    """What the running client last knew of its coordinator."""

    format: Literal[1] = 1
    heard: AwareDatetime | None = None
    version: str | None = None
    certificate_expires: AwareDatetime | None = None
    trouble: str = ""
    """Why it cannot be reached, if it cannot."""


class ContactFile:
    """It is written only when it changes. It serves no answer, so one that cannot be read or written stops nothing."""

    def __init__(self, folder: Path) -> None:
        self._path, self.contact = folder / "contact.json", Contact()
        with suppress(InputError):
            self.contact = read_record(Contact, self._path)

    def note_heard(self, **said: Any) -> None:
        """Record a message from the coordinator."""
        self._store(heard=heard_at(time.time()), trouble="", **said)

    def note_trouble(self, trouble: str) -> None:
        """Record a failure to reach it."""
        self._store(trouble=trouble)

    def _store(self, **changes: Any) -> None:
        if (contact := self.contact.model_copy(update=changes)) != self.contact:
            with suppress(InputError):
                write_record(contact, self._path)
                self.contact = contact
