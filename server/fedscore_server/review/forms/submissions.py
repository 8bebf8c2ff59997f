"""The forms that were sent. Each is performed once, in a thread of its own, so that no page has to wait for it."""

import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from fedscore.errors import FedscoreError
from fedscore_server.review.forms.fields import Fields

_MOST_KEPT = 200
"""Submissions that are held in memory, which is more than a browser's history goes back."""


@dataclass(frozen=True)
class Submission:
    """A form that was sent from the page at `source`, and what came of it."""

    source: str
    destination: str
    pressed: str
    kept: Fields
    """What its page is to show again."""
    unused: Sequence[str] = ()
    """The parts in which something was typed that was not acted on."""
    notes: Sequence[str] = ()
    problem: FedscoreError | None = None


class Task:
    """A submission while it is performed, and afterwards."""

    def __init__(self, perform: Callable[[], Submission]) -> None:
        self.outcome: Submission | None = None
        self.is_owed = False
        """Whether somebody was told to wait for it, and has yet to see its outcome."""
        self._began = time.monotonic()
        self._thread = threading.Thread(target=self._run, args=[perform], daemon=True)
        self._thread.start()

    def _run(self, perform: Callable[[], Submission]) -> None:
        self.outcome = perform()

    @property
    def seconds(self) -> int:
        """Since it began."""
        return round(time.monotonic() - self._began)

    def wait(self, seconds: float | None) -> Submission | None:
        """The outcome, if it comes within so many seconds."""
        self._thread.join(seconds)
        return self.outcome


class Submissions:
    """The latest submissions by their tickets, in memory only."""

    def __init__(self) -> None:
        self._held: dict[str, Task] = {}
        self._lock = threading.Lock()

    def once(self, ticket: str, perform: Callable[[], Submission]) -> Task:
        """Begin a submission. A repeat, as from a double click, shares the first one's task."""
        with self._lock:
            task = self._held[ticket] = self._held.get(ticket) or Task(perform)
            for old in [key for key, each in self._held.items() if each.outcome][:-_MOST_KEPT]:
                del self._held[old]
        return task

    def get(self, ticket: str) -> Task | None:
        return self._held.get(ticket)

    def owed(self) -> dict[str, Task]:
        """The slow tasks whose outcome nobody has seen, by their tickets."""
        with self._lock:
            return {ticket: task for ticket, task in self._held.items() if task.is_owed}
