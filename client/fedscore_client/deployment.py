"""A deployed score at a hospital: its files, its monitor, and the batches of patients that it answers for."""

from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path

import numpy as np

from fedscore.data.cohort import Cohort
from fedscore.errors import InputError, RefusalError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.messages import Proposal
from fedscore.federation.service import log, log_failure
from fedscore.monitoring.batches import EARLIER, Batch, SearchRun
from fedscore.monitoring.batching import Batching
from fedscore.monitoring.eligibility import Eligibility
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.outcome_windows import check_monitorable, window
from fedscore.monitoring.site_monitor import SiteMonitor
from fedscore.monitoring.state import MonitorState
from fedscore.monitoring.versions import Fault
from fedscore.records import explained
from fedscore.scores.files import SCORE_FILE
from fedscore.storage import write_files
from fedscore_client.deployment_state import FINDINGS_FILE, Findings
from fedscore_client.directory import SHARED_FILE, WATCH_FILE, SiteDirectory
from fedscore_client.followed_exports import FollowedExports
from fedscore_client.released_patients import ReleasedPatients
from fedscore_client.snapshot import PARTS, Snapshot

_CLOCKS_DIFFER = timedelta(days=1)
"""How far the coordinator's date may be ahead of the hospital's."""


class Deployment:
    """One study's deployed score, under any roster. Each step is on disk before the next, so a kill loses nothing.

    What it works out for the hospital's own use never decides whether it answers.
    """

    def __init__(self, site_dir: SiteDirectory, proposal: Proposal) -> None:
        self._site_dir, self._proposal, self._study = site_dir, proposal, proposal.study
        self.exports = FollowedExports(site_dir, proposal)
        self.released = ReleasedPatients(site_dir.ledger, proposal.deployment)
        self.path = self.exports.folder
        self._saved = read_record(MonitorState, path) if (path := self.path / WATCH_FILE).exists() else None
        self.monitor: SiteMonitor | None = self._monitor(self._saved) if self._saved else None
        self._shown: tuple[object, ...] = ()
        """What the monitor and the score file were last worked out from."""
        self._eligibility: tuple[object, Eligibility] | None = None
        self._search: Snapshot | None = None
        self._alarm: Fault | None = None
        self._implausible = False

    @property
    def request(self) -> MonitorRequest:
        """The coordinator's latest request."""
        if not self.monitor:
            raise RefusalError("it has been sent no score to monitor")
        return self.monitor.state.request

    @cached_property
    def batching(self) -> Batching:
        """The batches that have been closed here."""
        return self.released.batching(self.released.since() or self.request.since or date.today())

    def last_heard(self) -> datetime:
        """When the coordinator's last request came."""
        return datetime.fromtimestamp((self.path / WATCH_FILE).stat().st_mtime, UTC)

    def receive(self, request: MonitorRequest) -> SiteMonitor:
        """Take the coordinator's request: store its version, and close its batch."""
        try:
            check_monitorable(self._study, request.version.score)
        except InputError as error:
            raise RefusalError(str(error)) from None
        monitor = self.monitor or self._monitor(request)
        monitor.receive(request)
        self.monitor = monitor
        if self._study.date:
            self._begin(request)
            self.exports.refresh()
            if request.closed and request.closed.until <= date.today() + _CLOCKS_DIFFER:
                self._close(request.closed)
        self.save()
        with explained(self.path):
            (self.path / WATCH_FILE).touch()
        with self._site_dir.lock("record"):
            for stale in (*self.path.glob("*.npz"), *self.path.glob(f"{'?' * 32}.parquet")):
                if not (request.search and stale.name.startswith(request.search.run)):
                    stale.unlink()
        return monitor

    def read_new_exports(self) -> None:
        """Read the exports that are new or have changed, and bring the hospital's own score up to date."""
        if self.monitor and self._study.date:
            self.exports.refresh()
            self.save()

    def batch(self, batch: Batch) -> Cohort:
        """The patients of the latest batch. No refusal rests on them."""
        if batch.until > date.today() + _CLOCKS_DIFFER:
            raise RefusalError(f"batch {batch.number} ends on {batch.until}, which by its clock has yet to come")
        if self.request.closed == batch:
            self._close(batch)
        if self.batching.closed[-1:] != [batch]:
            raise RefusalError(f"batch {batch.number} is not the latest that it has been told of")
        return self.batching.patients(self.eligibility().releasable, batch.number)

    def search_patients(self, search: SearchRun) -> tuple[Snapshot, list[int]]:
        """A search's patients as they were at its first question, each with their part; and their batches' numbers."""
        if search.last > max((batch.number for batch in self.batching.closed), default=0):
            raise RefusalError("the search is on batches that it has not closed")
        numbers = [batch.number for batch in self.batching.closed if search.first <= batch.number <= search.last]
        prefix = f"{search.run}-{search.first}-{search.last}-"
        if not (self._search and self._search.name.startswith(prefix)):
            with self._site_dir.lock("record"):
                found = Snapshot.load(
                    next(self.path.glob(f"{prefix}*.npz"), None) or self._draw(search, prefix), self._study
                )
            if self._study.is_private and not self.released.may_search(found.name, numbers):
                raise RefusalError("another search has used some of these batches")
            self._search = found
        self._search = self._search.without(self._site_dir.opt_outs())
        return self._search, numbers

    def eligibility(self) -> Eligibility:
        """The record's patients, sorted into those who count and those who do not."""
        record, declared = self.exports.current(), self.request.version.score.link.declaring(self._study.outcome)
        key = record, self.batching.since, window(declared, declared.horizon)
        patience = self._site_dir.policy().patience_days
        if not self._eligibility or self._eligibility[0] != (key, patience):
            found = Eligibility(*key, self.released.in_development(record.patients), patience)
            self._eligibility = (key, patience), found
        return self._eligibility[1]

    def update_monitor(self) -> None:
        """Give the monitor the patients as they now stand. With no dates, those are the approved table's."""
        decision = self._site_dir.monitoring_decision(self._proposal)
        if self.monitor and self._study.date:
            self.monitor.take(*self.eligibility().for_own_use(self.batching))
        elif self.monitor and decision.table and decision.table.exists():
            cohort = self._site_dir.cohort(self._study, decision.table, decision.mapping)
            self.monitor.take(cohort, np.full(len(cohort), EARLIER))

    def save(self) -> None:
        """Write the score file and the monitor's state, if what they rest on has changed."""
        if not self.monitor:
            return
        request, closed = self.request, len(self.batching.closed)
        if (shown := (self.exports.record, request, closed)) != self._shown:
            write_files({self.path / SCORE_FILE: self._bedside_score(self.monitor)}, private=True)
            self._shown = shown
        if (state := self.monitor.state) != self._saved:
            shared = {self.path / SHARED_FILE: request.version.score.to_json()}
            write_files({**shared, self.path / WATCH_FILE: state.to_json()}, private=True)
            if not self._saved or self._saved.request.version != request.version:
                log.info("version %d of %s is in %s", request.version.number, self._proposal.label, self.path)
            self._saved = state
        if self._study.date and (findings := self.findings()) != Findings.stored(self.path):
            write_record(findings, self.path / FINDINGS_FILE)

    def findings(self) -> Findings:
        """What the last look at the exports found."""
        exports = self.exports
        written = exports.record.last_written.astype("datetime64[D]").item()
        return Findings(
            since=self.batching.since,
            last_export=written if len(exports.record.patients) else None,
            readable=bool(set(exports.files()) - exports.unreadable.keys()),
            unreadable=bool(exports.unreadable),
            alarm=self._alarm,
            implausible=self._implausible,
        )

    def _bedside_score(self, monitor: SiteMonitor) -> str:
        try:
            self.update_monitor()
            if (alarm := monitor.report().fault) and alarm != self._alarm:
                log.warning("alarm on %s: %s", self._proposal.label, alarm)
            self._alarm, self._implausible = alarm, bool(len(monitor.passed_over))
            return monitor.score.to_json()
        except Exception as error:
            log_failure("the hospital's own score could not be worked out, so it uses the shared one", error)
            return self.request.version.score.to_json()

    def _monitor(self, start: MonitorRequest | MonitorState) -> SiteMonitor:
        nobody = self.exports.record.patients.take(np.zeros(0, np.int64))
        return SiteMonitor(self._site_dir.name, self._study, nobody, start)

    def _begin(self, request: MonitorRequest) -> None:
        """Fix the first day. A hospital that joins later may have lost a ledger, so it brings no earlier patient."""
        since = request.since or date.today()
        approved = (
            each for each in self._site_dir.rosters(self._proposal) if self._site_dir.decision(each.digest).table
        )
        if request.closed and all(each.continues for each in approved):
            since = max(since, min(request.closed.until, date.today()))
        if self.released.begin(since) != self.batching.since:
            del self.batching

    def _close(self, batch: Batch) -> None:
        if not self.batching.closed or batch.number > self.batching.closed[-1].number:
            with self._site_dir.lock("record"):
                found = self.eligibility()
                self.batching = self.released.close(self.batching.since, batch, found.releasable, found.settled)

    def _draw(self, search: SearchRun, prefix: str) -> Path:
        patients = self.batching.patients(self.eligibility().releasable, search.first, search.last)
        drawn = Snapshot.draw(patients, self._site_dir.source(self._proposal, PARTS))
        drawn.save(path := self.path / f"{prefix}{drawn.name}.npz")
        return path
