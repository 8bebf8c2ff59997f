"""The running coordinator: it tracks which sites are online, delivers proposals and scores, and runs the jobs."""

import math
import threading
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.directory import write_record
from fedscore.federation.messages import Proposal
from fedscore.federation.notifying import notifying
from fedscore.federation.service import log, log_failure
from fedscore.version import __version__, who_must_upgrade
from fedscore_server.consortium import Observer
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.finished_scores import finished_scores
from fedscore_server.health import health
from fedscore_server.jobs.journal import JournalledConsortium
from fedscore_server.jobs.queue import QueuedJob, State, queued_jobs
from fedscore_server.monitoring.monitor_service import MonitorService
from fedscore_server.review.relay import pass_on
from fedscore_server.roll import ROLL_FILE, last_roll
from fedscore_server.transport.link import Link, give_up_after

PATIENCE_SECONDS = 3.0
"""How long a round may take before its job says for whom it waits."""
_LONGEST_WAIT_SECONDS = 1800.0
"""A job that monitoring has queued stops after waiting this long for a site, since nobody is there to cancel it."""
_ROLL_CALL_SECONDS, _APPROVAL_ROLL_CALL_SECONDS, _STALLED_ROLL_CALL_SECONDS = 2.0, 0.5, 30.0
"""Between roll calls: when idle; while a job awaits approval; and during a slow round, when sites are busy."""


class Coordinator:
    """Runs one job at a time, in order. It waits for a site for as long as it takes, and reports whom it awaits."""

    def __init__(
        self, coordinator_dir: CoordinatorDirectory, grid: Grid, report: Callable[[State], None] = lambda state: None
    ) -> None:
        self.stop = threading.Event()
        self._coordinator_dir, self._report = coordinator_dir, report
        self._link = Link(grid, coordinator_dir.keys, {})
        self._link.certificate_expires = coordinator_dir.certificate_expires()
        self._monitoring = MonitorService(coordinator_dir, self._link)
        self._roll = last_roll(coordinator_dir)
        self._state = State()

    def serve(self) -> None:
        """Run queued jobs, and monitor deployed scores, until `stop` is set."""
        done: set[QueuedJob] = set()
        while not self.stop.wait(0.02):
            self.poll_sites(every=_ROLL_CALL_SECONDS)
            pass_on(self._coordinator_dir, self._link, self._write_roll)
            for queued_job in queued_jobs(self._coordinator_dir):
                if queued_job not in done and not queued_job.state().over:
                    self._try(queued_job)
                if queued_job not in done and queued_job.state().phase == "finished":
                    done.add(queued_job)

    def _try(self, queued_job: QueuedJob) -> None:
        try:
            self.perform(queued_job)
        except Exception as error:
            log_failure(f"job {queued_job.number} cannot go on", error)
            self._set_state(queued_job, State(phase="stopped", round=self._state.round, text=str(error) or repr(error)))

    def perform(self, queued_job: QueuedJob, observer: Observer | None = None, *, simulated: bool = False) -> object:
        """Run a job to its result, from wherever its journal ends."""
        order, self._state = queued_job.order(), State()
        proposal = self._coordinator_dir.proposal(order.proposal)
        self._coordinator_dir.check_not_retired(proposal)
        queued_job.check_version()
        participants = queued_job.job().participants()
        whole_roster = None if participants else proposal
        if whole_roster:
            self._await_approval(queued_job, proposal)

        def progress(round: int, stage: str) -> None:
            self._check(queued_job, whole_roster)
            self._set_state(queued_job, State(phase="running", round=round, text=stage))

        def waiting(sites: Sequence[str], waited: float) -> None:
            if participants:
                give_up_after(_LONGEST_WAIT_SECONDS)(sites, waited)
            if waited > PATIENCE_SECONDS:
                self._check(queued_job, whole_roster, every=_STALLED_ROLL_CALL_SECONDS)
                self._pause(queued_job, sites, "a reply from")

        journal = queued_job.path / "journal"
        consortium = JournalledConsortium(self._link, proposal, waiting, progress, order.run, journal, participants)
        consortium.observer, consortium.simulated = observer, simulated
        if not journal.exists():
            queued_job.job().check_budget(consortium)
        result = queued_job.job().perform(consortium, queued_job.result)
        self._write_roll()
        self._set_state(queued_job, State(phase="finished", round=consortium.rounds, text=str(result)))
        return result

    def _await_approval(self, queued_job: QueuedJob, proposal: Proposal) -> None:
        # A stance that is older than the job may have changed since.
        stale = dict(self._link.presences)
        while True:
            self._check(queued_job, proposal, every=_APPROVAL_ROLL_CALL_SECONDS)
            presences = {site: self._link.presences.get(site) for site in proposal.members}
            stances = {site: presence and presence.stances.get(proposal.digest) for site, presence in presences.items()}
            for site, stance in stances.items():
                if stance in ("refused", "withdrawn") and presences[site] is not stale.get(site):
                    raise RefusalError(f"{site} has {stance}")
            if not (awaited := [site for site, stance in stances.items() if stance != "approved"]):
                return
            self._pause(queued_job, awaited, "the approval of" if all(presences.values()) else "")
            time.sleep(0.05)

    def _check(self, queued_job: QueuedJob, proposal: Proposal | None, every: float = math.inf) -> None:
        self.poll_sites(every)
        if queued_job.cancelled or self.stop.is_set():
            raise FedscoreError("it was cancelled")
        if proposal:
            self._coordinator_dir.check_roster(proposal)

    def _pause(self, queued_job: QueuedJob, sites: Sequence[str], wanted: str) -> None:
        names = ", ".join(f"{site} ({cause})" if (cause := self._hindrance(site)) else site for site in sites)
        text = " ".join(filter(None, ("waiting for", wanted, names)))
        self._set_state(queued_job, State(phase="paused", round=self._state.round, text=text))

    def _hindrance(self, site: str) -> str:
        if site in self._link.online:
            return "it has a fault; see its log" if site in self._link.failing else ""
        return who_must_upgrade(__version__, site, self._link.versions.get(site, __version__)) or "offline"

    def _set_state(self, queued_job: QueuedJob, state: State) -> None:
        if state != self._state:
            log.info("job %d %s", queued_job.number, state)
            queued_job.set_state(state)
            self._state = state
        self._report(state)

    def poll_sites(self, every: float) -> None:
        """Call the roll, if that is due `every` so many seconds, and attend to the deployed scores."""
        self._link.members, self._link.retired = (
            self._coordinator_dir.register().members,
            self._coordinator_dir.retired(),
        )
        proposals = [
            each for each in self._coordinator_dir.proposals().values() if each.deployment not in self._link.retired
        ]
        self._link.call_roll(proposals, every, lambda: finished_scores(self._coordinator_dir))
        self._write_roll()
        if self._link.members.keys() <= self._link.presences.keys():
            self._coordinator_dir.confirm()
        self._monitoring.poll()

    def _write_roll(self) -> None:
        if (roll := self._roll.updated(self._link)) != self._roll:
            write_record(roll, self._coordinator_dir.path / ROLL_FILE)
            self._roll = roll


app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """Coordinate from the folder that the run's configuration names, on fedscore's own grid or a stock SuperLink's."""
    coordinator_dir = CoordinatorDirectory(Path(str(context.run_config["folder"])))
    watched = CoordinatorDirectory(coordinator_dir.path)
    with coordinator_dir.running_lock(), notifying(watched.path, lambda: health(watched)):
        Coordinator(coordinator_dir, grid).serve()
