"""The hospital's audit log: every decision, question and answer, each entry chained to the one before by its hash."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime
from itertools import takewhile, zip_longest
from pathlib import Path
from typing import Literal

from fedscore.errors import InputError
from fedscore.federation.backups import write_archive
from fedscore.federation.directory import Directory, read_record, write_record
from fedscore.federation.fixed_point import words_of
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.messages import Question, Refusal, Reply, printable
from fedscore.queries import QUERIES
from fedscore.records import Record, explained
from fedscore.storage import write_files


class Entry(Record):
    """The first line of an entry's file. The bytes received and the bytes sent follow it."""

    format: Literal[1] = 1
    number: int
    time: datetime
    event: str
    received: int
    previous: str

    def __str__(self) -> str:
        return f"{self.number:>6}  {self.time:%Y-%m-%d %H:%M:%S}Z  {self.event}"


class Head(Record):
    """The last entry's number and hash, which show whether the end of the log has been cut off."""

    format: Literal[1] = 1
    number: int = 0
    digest: str = ""


class AuditLog:
    """A hash-chained log with a file for each entry, so that a full disk or a crash never leaves half of one."""

    def __init__(self, folder: Directory) -> None:
        self._folder = folder
        self._head = folder.path / "audit" / "head.json"
        self._archived = self._head.with_name("archived.json")

    def _path(self, number: int) -> Path:
        return self._head.with_name(f"{number:08}.entry")

    def head(self) -> Head:
        """The last entry's number and hash."""
        head = read_record(Head, self._head)
        # A crash can come between the writing of an entry and that of the head.
        while (path := self._path(head.number + 1)).exists():
            head = Head(number=head.number + 1, digest=hashlib.sha256(path.read_bytes()).hexdigest())
        return head

    def add(self, event: str, received: bytes = b"", sent: bytes = b"") -> None:
        """Append an entry: a line on the event, and the bytes received and sent."""
        with self._folder.lock("audit"):
            last = self.head()
            entry = Entry(
                number=last.number + 1,
                time=datetime.now(UTC),
                event=event,
                received=len(received),
                previous=last.digest,
            )
            content = b"".join((entry.model_dump_json().encode(), b"\n", received, sent))
            head = Head(number=entry.number, digest=hashlib.sha256(content).hexdigest())
            write_files({self._path(entry.number): content, self._head: head.to_json()}, private=True)

    def archived(self) -> Head:
        """The last entry that has been moved to an archive, from which the chain here goes on."""
        return read_record(Head, self._archived) if self._archived.exists() else Head()

    def archive(self, before: date, out: Path) -> Head | None:
        """Check the entries from before a day, and move them to a new file. Return the last, if there are any."""
        with self._folder.lock("archive"):
            numbers = [each.number for each in takewhile(lambda each: each.time.date() < before, self.verified())]
            if not numbers:
                return None
            last = Head(number=numbers[-1], digest=self._read(numbers[-1])[2])
            write_archive(self._folder.path, map(self._path, numbers), out)
            self.add(f"archived entries {numbers[0]} to {last.number} in {out.absolute()}; they end in {last.digest}")
            write_record(last, self._archived)
            with explained(self._head.parent):
                for path in self._head.parent.glob("*.entry"):
                    if int(path.stem) <= last.number:
                        path.unlink()
        return last

    def _read(self, number: int) -> tuple[Entry, bytes, str]:
        if not self._path(number).exists() and 0 < number <= self.archived().number:
            raise InputError(f"audit entry {number} has been moved to an archive")
        with explained(f"audit entry {number}"):
            content = self._path(number).read_bytes()
            line, _, exchanged = content.partition(b"\n")
            return Entry.model_validate_json(line), exchanged, hashlib.sha256(content).hexdigest()

    def verified(self) -> Iterator[Entry]:
        """The entries in order. It raises where the chain is broken."""
        head, archived = self.head(), self.archived()
        previous = archived.digest
        for number in range(archived.number + 1, head.number + 1):
            entry, _, digest = self._read(number)
            if (entry.number, entry.previous) != (number, previous):
                raise InputError(f"the audit log has been altered at or just before entry {number}")
            if number == head.number and digest != head.digest:
                raise InputError(f"the audit log has been altered at entry {number}")
            previous = digest
            yield entry

    def exchange(self, number: int) -> tuple[bytes, bytes]:
        """The exact bytes that an entry records as received and as sent."""
        entry, exchanged, _ = self._read(number)
        return exchanged[: entry.received], exchanged[entry.received :]

    def detail(self, number: int) -> Iterator[str]:
        """An entry in full: each query as it was asked, and each text that was sent."""
        yield str(self._read(number)[0])
        received, sent = self.exchange(number)
        with suppress(WireError):
            yield from (
                printable(f"asked {name}: {query}") for name, query in Frame.read(received).claim(Question).query_texts
            )
        with suppress(WireError):
            yield from (f"sent unmasked: {text}" for text in _texts(Frame.read(sent).claim(Reply)))


class LoggedPolls:
    """The last logged exchange of each monitoring query, so that a poll which repeats it is not logged again."""

    def __init__(self) -> None:
        self._last: dict[object, object] = {}

    def holds(self, received: bytes, sent: bytes) -> bool:
        """Whether the same was asked and answered last time. Masked sums are never the same."""
        return any(self._last.get(key) == content for key, content in self._entry(received, sent).items())

    def add(self, received: bytes, sent: bytes) -> None:
        """Note an exchange that has been logged."""
        self._last |= self._entry(received, sent)

    @staticmethod
    def _entry(received: bytes, sent: bytes) -> dict[object, object]:
        with suppress(WireError):
            question, frame = Frame.read(received).claim(Question), Frame.read(sent)
            names = tuple(name for name, _ in question.query_texts)
            if len(names) == 1 and names[0] in QUERIES and QUERIES[names[0]].stage == "monitoring":
                said = frame.claim(Refusal).reason if frame.holds(Refusal) else frame.claim(Reply).texts
                return {(question.proposal, names): (question.query_texts, said, bytes(frame.sums))}
        return {}


def summary(received: bytes, sent: bytes) -> str:
    """An exchange in one line."""
    try:
        question = Frame.read(received).claim(Question)
        counts = Counter(name for name, _ in question.query_texts)
        asked = f"study {question.proposal[:8]}, run {question.run[:8]}, round {question.round}: "
        asked += ", ".join(f"{count} × {printable(name)}" for name, count in counts.items())
    except WireError:
        asked = "an unreadable message"
    if not sent:
        return f"{asked}; failed, and sent nothing; the reason is in the client's log"
    frame = Frame.read(sent)
    if frame.holds(Refusal):
        return f"{asked}; refused: {printable(frame.claim(Refusal).reason)}"
    reply = frame.claim(Reply)
    if not frame.sums:
        return f"{asked}; sent {'; '.join(_texts(reply)) or 'nothing'}"
    return f"{asked}; sent {len(words_of(reply, frame)) - 1:,} masked sums and {sum(map(len, reply.texts))} texts"


def _texts(reply: Reply) -> Iterator[str]:
    """Each text of a reply, after the name of its field if the reply gives that."""
    names = [name for name, shape in zip(reply.names, reply.shapes, strict=False) if shape is None]
    for name, field in zip_longest(names, reply.texts, fillvalue=""):
        label = f"{name.partition('.')[2].replace('_', ' ')}: " if name else ""
        yield from (printable(label + text) for text in field)
