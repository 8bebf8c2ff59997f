"""The queue of jobs: a numbered folder each, which holds the order, its state, its journal and its result."""

import secrets
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import JsonValue

from fedscore.errors import FedscoreError, InputError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.messages import Proposal
from fedscore.federation.rounds import Progress
from fedscore.records import Record, explained
from fedscore.storage import write_files
from fedscore.version import FIRST_RELEASE, __version__
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.kinds import JOBS, Job


class Order(Record):
    """What a job is to do: its proposal, its run, and its kind with that kind's arguments."""

    format: Literal[1] = 1
    proposal: str
    run: str
    kind: str
    job: JsonValue
    version: str = FIRST_RELEASE
    """Of the fedscore that queued it."""


class State(Record):
    """How far a job has come."""

    format: Literal[1] = 1
    phase: Literal["queued", "running", "paused", "finished", "stopped"] = "queued"
    round: int = 0
    text: str = "waiting for its turn"
    """What it is doing, whom it waits for, its result, or why it stopped."""

    @property
    def over(self) -> bool:
        return self.phase in ("finished", "stopped")

    def __str__(self) -> str:
        where = f" in round {self.round}" if self.round else ""
        return self.phase if self.phase == "finished" else f"{self.phase}{where}: {self.text}"


@dataclass(frozen=True)
class QueuedJob:
    """One job's folder. Only the running coordinator writes the state of a job that is not over."""

    path: Path

    @property
    def number(self) -> int:
        return int(self.path.name)

    @property
    def result(self) -> Path:
        return self.path / "result"

    @property
    def cancelled(self) -> bool:
        return (self.path / "cancelled").exists()

    @property
    def changed(self) -> float:
        """When its state was last written, in seconds since the epoch."""
        return (self.path / "state.json").stat().st_mtime

    def check_version(self) -> None:
        """Refuse to go on from rounds that another version asked, since this one asks other questions."""
        if (version := self.order().version) != __version__ and any(self.path.glob("journal/*")):
            raise FedscoreError(
                f"it was begun under fedscore {version}, and {__version__} asks other questions, so run it again"
            )

    def order(self) -> Order:
        return read_record(Order, self.path / "order.json")

    def job(self) -> Job:
        order = self.order()
        with explained(self.path / "order.json"):
            return JOBS[order.kind].model_validate(order.job)

    def state(self) -> State:
        return read_record(State, path) if (path := self.path / "state.json").exists() else State()

    def set_state(self, state: State) -> None:
        write_record(state, self.path / "state.json")

    def cancel(self) -> None:
        if (state := self.state()).over:
            raise InputError(f"job {self.number} has {state.phase} already")
        write_files({self.path / "cancelled": ""}, private=True)

    def resume(self) -> None:
        """Queue a stopped job again. It goes on from its last whole round."""
        (self.path / "cancelled").unlink(missing_ok=True)
        if self.state().phase == "stopped":
            self.set_state(State())

    def copy_result(self, out: Path) -> None:
        files = (path for path in self.result.rglob("*") if path.is_file())
        write_files({out / path.relative_to(self.result): path.read_bytes() for path in files})


def queued_jobs(coordinator_dir: CoordinatorDirectory) -> list[QueuedJob]:
    """Every job, the oldest first."""
    return [QueuedJob(order.parent) for order in sorted(coordinator_dir.path.glob("jobs/*/order.json"))]


def queued_job(coordinator_dir: CoordinatorDirectory, number: int | None) -> QueuedJob:
    """The job of that number, or the latest."""
    found = [one for one in queued_jobs(coordinator_dir) if number in (None, one.number)]
    if not found:
        raise InputError(f"there is no job {number or 'yet'}")
    return found[-1]


def submit(coordinator_dir: CoordinatorDirectory, proposal: Proposal, job: Job, run: str | None = None) -> QueuedJob:
    """Add a job to the end of the queue."""
    coordinator_dir.check_not_retired(proposal)
    kind = {kind: name for name, kind in JOBS.items()}[type(job)]
    run, arguments = run or secrets.token_hex(16), job.model_dump(mode="json")
    order = Order(proposal=proposal.digest, run=run, kind=kind, job=arguments, version=__version__)
    with coordinator_dir.lock("jobs"):
        last = max((one.number for one in queued_jobs(coordinator_dir)), default=0)
        write_record(order, (path := coordinator_dir.path / "jobs" / f"{last + 1:06}") / "order.json")
    return QueuedJob(path)


def follow(coordinator_dir: CoordinatorDirectory, followed: QueuedJob, progress: Progress) -> str:
    """Report each change in a job's state, and return the text of its result."""
    last = None
    while not (state := followed.state()).over:
        if not coordinator_dir.is_running():
            text = "waiting for the coordinator; start it with `fedscore server start`"
            state = State(phase="paused", round=state.round, text=text)
        if state != last:
            last = state
            progress(state.round, state.text if state.phase == "running" else f"Job {followed.number} is {state.text}")
        time.sleep(0.05)
    if state.phase == "stopped":
        raise FedscoreError(f"job {followed.number} {state}")
    return state.text
