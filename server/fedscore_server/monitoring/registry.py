"""The registry: every version of a study's score, each decision on it, and its alarms, in one SQLite file."""

import sqlite3
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from importlib.resources import files
from pathlib import Path
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from fedscore.errors import InputError
from fedscore.monitoring.versions import Alarm, Version
from fedscore.scores.front import Front
from fedscore.scores.score import Score
from fedscore_server.directory import REGISTRIES

Act: TypeAlias = Literal["proposed", "deployed", "rejected", "overtaken", "restored", "kept"]

AUTOMATIC = "fedscore"
"""Who is recorded for what no person decided."""
_ENDS: tuple[Literal["rejected", "overtaken"], ...] = ("rejected", "overtaken")


class Decision(NamedTuple):
    """A line of the history.

    A version is `restored` by a roll-back, and `kept` when an alarm changes nothing. One that was waiting is
    `overtaken` by any other decision, or by going out of date.
    """

    number: int
    time: str
    act: Act
    version: int
    by: str
    reason: str

    def __str__(self) -> str:
        if self.act == "overtaken":
            return f"version {self.version} was overtaken"
        return f"{self.by} {self.act} version {self.version}"


@dataclass(frozen=True)
class Entry:
    """A version, with its state and who approved it."""

    version: Version
    state: Literal["waiting", "deployed", "retired", "rejected", "overtaken"]
    time: str
    approver: str | None


def _now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%d %H:%M UTC")


class Registry:
    """A study's versions, decisions and alarms. Threads and processes may share it. Close it, or use `with`."""

    def __init__(self, path: Path | None, now: Callable[[], str] = _now, *, read_only: bool = False) -> None:
        """With no path, it lives in memory."""
        self.path, self.now, self._lock, self._read_only = path, now, threading.RLock(), read_only
        if path and not read_only:
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        where = f"{path.resolve().as_uri()}?mode=ro" if path and read_only else path or ":memory:"
        self._db = sqlite3.connect(where, timeout=30, isolation_level=None, check_same_thread=False, uri=read_only)
        try:
            if not (stored := self._db.execute("PRAGMA user_version").fetchone()[0]):
                self._db.executescript(files("fedscore_server.monitoring").joinpath("registry.sql").read_text())
            elif stored != 1:
                raise sqlite3.DatabaseError(f"has format {stored}, which needs a newer fedscore")
        except sqlite3.Error as error:
            self.close()
            raise InputError(f"{path}: {error}") from None

    def close(self) -> None:
        self._db.close()

    def content(self) -> bytes:
        """The whole registry, as its file would hold it."""
        return self._db.serialize()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @contextmanager
    def transaction(self) -> Iterator[None]:
        """All that is done inside happens, or none of it."""
        with self._lock:
            if self._db.in_transaction:
                yield
                return
            with self._db:
                self._run("BEGIN" if self._read_only else "BEGIN IMMEDIATE")
                yield

    def _run(self, statement: str, *values: object) -> list[Any]:
        try:
            with self._lock:
                return self._db.execute(statement, values).fetchall()
        except sqlite3.Error as error:
            raise InputError(f"{self.path}: {error}") from None

    def history(self) -> list[Decision]:
        """Every decision, the oldest first."""
        decisions = [Decision(*row) for row in self._run("SELECT * FROM decisions ORDER BY number")]
        # The first release stored an overtaken version as rejected. A person's rejection has its own line after it.
        kept = {(each.number - 1, each.reason) for each in decisions if each.act == "kept"}
        return [
            each._replace(act="overtaken", reason=each.reason.removeprefix("overtaken: "))
            if each.act == "rejected" and (each.number, _rejection(each.version)) not in kept
            else each
            for each in decisions
        ]

    def version(self, number: int) -> Version:
        for (record,) in self._run("SELECT record FROM versions WHERE number = ?", str(number)):
            return Version.model_validate_json(record)
        raise InputError(f"there is no version {number}")

    def current_decision(self) -> Decision | None:
        """The decision under which hospitals now monitor. Each new one starts their detectors afresh."""
        rows = self._run(
            "SELECT * FROM decisions WHERE act IN ('deployed', 'restored', 'kept') ORDER BY number DESC LIMIT 1"
        )
        return Decision(*rows[0]) if rows else None

    def decisions_after(self, number: int) -> list[Decision]:
        """The decisions that have been current since the one with this number, the oldest first."""
        statement = (
            "SELECT * FROM decisions WHERE act IN ('deployed', 'restored', 'kept') AND number > ? ORDER BY number"
        )
        return [Decision(*row) for row in self._run(statement, number)]

    def deployed(self) -> Version:
        """The version that is in use."""
        if not (current := self.current_decision()):
            raise InputError("no score has been deployed")
        return self.version(current.version)

    def entries(self) -> list[Entry]:
        """Every version, the oldest first."""
        history, current = self.history(), self.current_decision()
        entries = []
        for made in (each for each in history if each.act == "proposed"):
            acts = {each.act: each for each in history if each.version == made.version}
            version, approval = self.version(made.version), acts.get("deployed")
            if approval:
                in_use = current and current.version == version.number
                entries.append(Entry(version, "deployed" if in_use else "retired", made.time, approval.by))
            else:
                entries.append(Entry(version, next((act for act in _ENDS if act in acts), "waiting"), made.time, None))
        return entries

    def deploy(self, score: Score, by: str, reason: str, front: Front | None = None) -> Version:
        """Deploy a score that a person has chosen. A later search would start from the terms of `front`."""
        with self.transaction():
            version = self.propose(Version(number=1, score=score, reason=reason, front_terms=terms_of(front)), by)
            self.approve(version.number, by, reason)
        return version

    def propose(self, draft: Version, by: str = AUTOMATIC) -> Version:
        """Store a candidate update of the deployed version, under the next number."""
        with self.transaction():
            number, current = self.last_number("versions") + 1, self.current_decision()
            version = draft.model_copy(update={"number": number, "parent": current and current.version})
            self._run("INSERT INTO versions VALUES (?, ?)", number, version.model_dump_json())
            self._decide("proposed", number, by, version.reason)
        return version

    def approve(self, number: int, by: str, reason: str = "") -> None:
        """Deploy a version that is waiting."""
        with self.transaction():
            self._waiting(number)
            self._settle("deployed", number, by, reason, f"version {number} was deployed")

    def reject(self, number: int, by: str, reason: str = "") -> None:
        """Turn down a version that is waiting. Monitoring goes on, so a drift that is real raises a new alarm."""
        with self.transaction():
            self._waiting(number)
            self._decide("rejected", number, by, reason)
            self.keep(_rejection(number), by)

    def roll_back(self, by: str, reason: str = "", to: int | None = None) -> Version:
        """Go back to a version that was once deployed: by default, the parent of the present one."""
        with self.transaction():
            deployed = self.deployed()
            if (to := deployed.parent if to is None else to) is None:
                raise InputError(f"version {deployed.number} is the first, so there is none to go back to")
            version = self.version(to)
            if (state := self._state(to)) != "retired":
                raise InputError(f"version {to} is {state}; only a retired version can be gone back to")
            self._settle("restored", to, by, reason, f"rolled back to version {to}")
        return version

    def keep(self, reason: str, by: str = AUTOMATIC) -> None:
        """End the open alarm with no change."""
        with self.transaction():
            self._settle("kept", self.deployed().number, by, reason, reason)

    def last_number(self, table: Literal["versions", "decisions"]) -> int:
        """The highest number that has been used, here or before a restore."""
        ((stored,),) = self._run(f"SELECT MAX(number) FROM {table}")
        return max(stored or 0, int(self.recall(f"last of {table}") or 0))

    def number_after(self, version: int, decision: int) -> None:
        """Never use these numbers, nor lower ones."""
        if version > self.last_number("versions"):
            self.remember("last of versions", str(version))
        if decision > self.last_number("decisions"):
            self.remember("last of decisions", str(decision))

    def _state(self, number: int) -> str:
        return next(each.state for each in self.entries() if each.version.number == number)

    def _waiting(self, number: int) -> None:
        self.version(number)
        if number not in self._waiting_versions():
            raise InputError(f"version {number} is not waiting for a decision: it is {self._state(number)}")

    def _waiting_versions(self) -> list[int]:
        decided = "SELECT version FROM decisions WHERE act IN ('deployed', 'rejected', 'overtaken')"
        return [number for (number,) in self._run(f"SELECT number FROM versions WHERE number NOT IN ({decided})")]

    def _settle(self, act: Act, number: int, by: str, reason: str, outcome: str) -> None:
        self._decide(act, number, by, reason)
        # A candidate update was tested against one score and no other.
        for waiting in self._waiting_versions():
            self._decide("overtaken", waiting, AUTOMATIC, outcome)
        if alarm := self.open_alarm():
            self.record(alarm.model_copy(update={"state": "closed", "outcome": outcome}))

    def _decide(self, act: Act, number: int, by: str, reason: str) -> None:
        if not by.strip():
            raise InputError("a decision needs the name of who made it")
        row = self.last_number("decisions") + 1, self.now(), act, number, by, reason
        self._run("INSERT INTO decisions VALUES (?, ?, ?, ?, ?, ?)", *row)

    def alarms(self) -> list[Alarm]:
        return [Alarm.model_validate_json(row[0]) for row in self._run("SELECT record FROM alarms ORDER BY number")]

    def open_alarm(self) -> Alarm | None:
        """The alarm that is not yet closed, if there is one."""
        return next((alarm for alarm in self.alarms() if alarm.state != "closed"), None)

    def record(self, alarm: Alarm) -> None:
        """Store an alarm, or its new state."""
        self._run("INSERT OR REPLACE INTO alarms VALUES (?, ?)", alarm.number, alarm.model_dump_json())

    def warnings(self) -> list[tuple[str, int, str, str]]:
        """A site's own alarms and changed inputs: the time, the version, the site and what changed."""
        return self._run("SELECT time, version, site, text FROM warnings ORDER BY rowid")

    def warn(self, version: int, site: str, text: str) -> None:
        """Record what a site has found, once for each version."""
        self._run("INSERT OR IGNORE INTO warnings VALUES (?, ?, ?, ?)", self.now(), version, site, text)

    def recall(self, key: str) -> str | None:
        """What was last given to `remember`."""
        return next((text for (text,) in self._run("SELECT text FROM memory WHERE key = ?", key)), None)

    def remember(self, key: str, text: str) -> None:
        """Store a text under a key."""
        self._run("INSERT OR REPLACE INTO memory VALUES (?, ?)", key, text)


def registry_path(folder: Path, study: str) -> Path:
    """Where a coordinator keeps a proposal's registry, by its digest, or a replay keeps its own."""
    return folder / REGISTRIES / f"{study}.sqlite"


def registry_paths(folder: Path) -> list[Path]:
    """The registries in a coordinator's folder, or a replay's."""
    return sorted((folder / REGISTRIES).glob("*.sqlite"))


def terms_of(front: Front | None) -> tuple[str, ...]:
    """The distinct terms of a front's scores, as text."""
    return tuple(dict.fromkeys(str(each.term) for member in front or () for each in member.score.terms))


def _rejection(number: int) -> str:
    return f"version {number} was rejected"
