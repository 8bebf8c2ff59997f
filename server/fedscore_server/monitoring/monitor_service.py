"""The coordinator's monitor service: it polls the sites, pools each batch that is due, and queues new searches."""

import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import NamedTuple

from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.directory import read_record
from fedscore.federation.messages import Proposal
from fedscore.federation.service import log, log_failure
from fedscore.monitoring.batches import SearchRun
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.queries import DeploymentStatus, DriftStatus
from fedscore.monitoring.shadow.search import Verdict
from fedscore_server.consortium import MaskedConsortium, SitesRefusedError
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.journal import JournalledConsortium
from fedscore_server.jobs.kinds import VERDICT_FILE, Updating
from fedscore_server.jobs.queue import queued_jobs, submit
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.holdings import SILENT, Holding, willing_shortfall
from fedscore_server.monitoring.registry import Registry, registry_paths
from fedscore_server.monitoring.restores import catch_up, held_at_sites, lost_version
from fedscore_server.monitoring.rosters import Rosters
from fedscore_server.monitoring.schedule import days_late, next_end
from fedscore_server.roll import last_roll
from fedscore_server.transport.link import Link, give_up_after

REGISTRY_CHECK_SECONDS = 0.5
"""How often the registries are read for a decision to send on."""
POLL_SECONDS = 10.0
"""How often the sites are polled, if there is nothing new to tell them."""
REPLY_TIMEOUT_SECONDS = 10.0
"""How long a poll waits for the sites, since queued jobs wait for the poll."""
BATCH_WAIT_SECONDS = 900.0
"""How long a site may be away in the middle of a batch's questions, as for a restart, before all lose that batch."""
_MOST_SKIPPED = 16
"""The most batches for which a site that keeps refusing is left out, before it is tried again."""


class _Refusal(NamedTuple):
    """A site's refusal of a batch. It costs everyone that batch, so the site is left out for longer each time."""

    reason: str
    batch: int
    skipped: int


class _NoReplyError(FedscoreError):
    """Some sites have yet to answer a batch's question, which will be put to them again."""

    def __init__(self, sites: Sequence[str]) -> None:
        super().__init__(f"no reply from {', '.join(sites)}")


def _briefly(sites: Sequence[str], waited: float) -> None:
    if waited > REPLY_TIMEOUT_SECONDS:
        raise _NoReplyError(sites)


class MonitorService:
    """Polls the sites of every deployed score. Each request is complete, so an offline site misses nothing."""

    def __init__(self, coordinator_dir: CoordinatorDirectory, link: Link) -> None:
        self._coordinator_dir, self._link = coordinator_dir, link
        self._checked = 0.0
        self._sent: dict[str, tuple[float, MonitorRequest, set[str]]] = {}
        self._refusals: dict[str, dict[str, _Refusal]] = {}
        """By deployment and site."""
        self._first_waited: dict[str, float] = {}
        """By the run of a batch's questions."""

    def poll(self) -> None:
        """Poll the sites of each deployed score that is due. Call it often."""
        if time.monotonic() - self._checked < REGISTRY_CHECK_SECONDS:
            return
        catching_up = False
        for path in registry_paths(self._coordinator_dir.path):
            try:
                catching_up |= self._monitor(path)
            except FedscoreError as error:
                log.error("%s", error)
        self._checked = 0.0 if catching_up else time.monotonic()

    def _monitor(self, path: Path) -> bool:
        """Return whether a batch was pooled, so that another may be due."""
        coordinator_dir = self._coordinator_dir
        if not (proposal := coordinator_dir.proposals().get(path.stem)) or coordinator_dir.is_retired(proposal):
            return False
        with Registry(path) as registry:
            alarms, rosters = Alarms(registry, proposal.study), Rosters.live(coordinator_dir, proposal, self._link)
            held = held_at_sites(coordinator_dir, last_roll(coordinator_dir).updated(self._link), proposal)
            catch_up(alarms, held)
            if not registry.current_decision() or lost_version(registry, held):
                return False
            is_confirmed = not coordinator_dir.unconfirmed()
            is_monitored = bool(proposal.study.date) and is_confirmed and not rosters.shortfall()
            has_closed = is_monitored and self._close_if_due(proposal, alarms)
            request = alarms.request(willing_shortfall(registry, rosters) if proposal.study.date else "")
            online = {site for _, sites in rosters.reachable() for site in sites}
            when, *told = self._sent.get(path.stem, (0.0, None, None))
            if not has_closed and told == [request, online] and time.monotonic() - when < POLL_SECONDS:
                return False
            before, answered = registry.open_alarm(), self._tell(proposal, alarms, rosters, request)
            self._sent[path.stem] = time.monotonic(), request, online
            if request.search:
                self._search(alarms, rosters, request.search, answered)
            is_pooled = bool(proposal.study.date) and is_confirmed and self._pool(proposal, alarms, rosters, answered)
            if (alarm := registry.open_alarm()) and alarm != before:
                log.warning("%s: %s", proposal.label, alarm)
            return is_pooled

    @staticmethod
    def _close_if_due(proposal: Proposal, alarms: Alarms) -> bool:
        pooling = alarms.pooling()
        if pooling.closed and pooling.taken < pooling.closed.number:
            return False
        until = pooling.closed and next_end(proposal.study, pooling.shadow.deployed, pooling.closed.until, date.today())
        if until or not pooling.closed:
            alarms.close(until or pooling.since)
        return bool(until or not pooling.closed)

    def _tell(self, first: Proposal, alarms: Alarms, rosters: Rosters, request: MonitorRequest) -> set[str]:
        """Send the request to every site that can be asked, and record their status. Return those that answered."""
        faults, answered, refusing = dict[str, list[str]](), set[str](), set[str]()
        for proposal, sites in rosters.reachable():
            consortium = MaskedConsortium(self._link, proposal, give_up_after(REPLY_TIMEOUT_SECONDS))
            with_alarms = proposal.site_level and not proposal.study.is_private
            with suppress(FedscoreError):
                for site, answer in consortium.each(
                    (DriftStatus if with_alarms else DeploymentStatus)(request=request), sites
                ):
                    try:
                        if isinstance(answer, RefusalError):
                            raise answer
                        alarms.receive_report(request, site, answer.report())
                        faults[site] = ["cannot read an export"] * bool(answer.unreadable_export)
                        answered.add(site)
                    except RefusalError as refusal:
                        faults[site] = [f"refuses: {refusal}"]
                        refusing.add(site)
            for site in sites - faults.keys():
                faults[site] = ["has a fault; see its log" if site in self._link.failing else SILENT]
        for site, refused in self._refusals.get(first.digest, {}).items():
            if site in answered:
                faults[site].append(f"refuses: {refused.reason}")
        for site, own in faults.items():
            before = Holding.stored(alarms.registry, site)
            version = request.version.number if site in answered else before.version
            holding = Holding(version=version, faults=tuple(own), refuses_polls=site in refusing)
            if holding != before:
                holding.store(alarms.registry, site)
                confirmed = [f"has version {holding.version}"] * (site in answered)
                log.info("%s: %s %s", first.label, site, ", but ".join([*confirmed, *own]))
        return answered

    def _pool(self, first: Proposal, alarms: Alarms, rosters: Rosters, answered: Collection[str]) -> bool:
        """Ask the batch that is closed of those who have been told of it. With too few of them, it waits.

        Questions that a kill or a silence has cut off are sent again to the byte, which costs the sites nothing.
        """
        pooling, refusals = alarms.pooling(), self._refusals.setdefault(first.digest, {})
        if not (batch := pooling.closed) or pooling.taken >= batch.number:
            return False
        if not (asking := alarms.asking()):
            if rosters.shortfall(answered):
                return False
            willing = {site for site in answered if site not in refusals or batch.number > sum(refusals[site][1:])}
            proposal, sites = rosters.current(answered if rosters.shortfall(willing) else willing)
            asking = alarms.begin_asking(proposal.digest, sites)
        journals, proposal = (
            self._coordinator_dir.path / "batches" / first.digest,
            self._coordinator_dir.proposal(asking.proposal),
        )
        try:
            if away := sorted(set(asking.sites).difference(answered)):
                raise _NoReplyError(away)
            consortium = JournalledConsortium(
                self._link, proposal, _briefly, None, asking.run, journals / asking.run, asking.sites
            )
            alarms.pool(consortium, days_late(first.study, asking.pooling.shadow.deployed) / 7)
        except _NoReplyError as error:
            waited = time.monotonic() - self._first_waited.setdefault(asking.run, time.monotonic())
            if waited < BATCH_WAIT_SECONDS:
                return False
            alarms.give_up(str(error))
        except SitesRefusedError as refused:
            for site, reason in refused.reasons.items():
                skipped = min(2 * refusals[site].skipped, _MOST_SKIPPED) if site in refusals else 2
                refusals[site] = _Refusal(reason, batch.number, skipped)
            alarms.give_up(str(refused))
        except Exception as error:
            log_failure(f"{first.label}: batch {batch.number} was given up", error)
            alarms.give_up(str(error))
        else:
            self._refusals[first.digest] = {site: each for site, each in refusals.items() if site not in asking.sites}
        shutil.rmtree(journals, ignore_errors=True)
        self._sent.pop(first.digest, None)
        return True

    def _search(self, alarms: Alarms, rosters: Rosters, search: SearchRun, answered: Collection[str]) -> None:
        """Queue the search among the sites that have been told of it, and later hand its result to the shadow."""
        jobs = reversed(queued_jobs(self._coordinator_dir))
        if not (queued_job := next((each for each in jobs if each.order().run == search.run), None)):
            willing = set(answered) - self._refusals.get(rosters.proposals[0].digest, {}).keys()
            if not rosters.shortfall(willing):
                proposal, sites = rosters.current(willing)
                job = Updating(deployed=alarms.registry.deployed(), among=tuple(sorted(sites)))
                submit(self._coordinator_dir, proposal, job, run=search.run)
        elif (state := queued_job.state()).over:
            found = read_record(Verdict, queued_job.result / VERDICT_FILE) if state.phase == "finished" else Verdict()
            alarms.conclude(search.run, found)
