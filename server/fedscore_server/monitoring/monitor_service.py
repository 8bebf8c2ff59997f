"""The coordinator's monitor service: it polls the sites for their status and evidence, and queues updates."""

import math
import time
from contextlib import suppress
from pathlib import Path

from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.directory import read_record
from fedscore.federation.messages import Proposal
from fedscore.federation.rounds import ask
from fedscore.federation.service import log
from fedscore.monitoring.messages import MonitorRequest
from fedscore.monitoring.queries import DriftEvidence, DriftStatus
from fedscore.monitoring.updating.procedure import Verdict
from fedscore_server.consortium import MaskedConsortium, SitesRefusedError
from fedscore_server.directory import CoordinatorDirectory
from fedscore_server.jobs.kinds import VERDICT_FILE, Updating
from fedscore_server.jobs.queue import queued_jobs, submit
from fedscore_server.monitoring.alarms import Alarms
from fedscore_server.monitoring.registry import Registry, registry_paths
from fedscore_server.transport.link import Link, give_up_after

REGISTRY_CHECK_SECONDS = 0.5
"""How often the registries are read for a decision to send on."""
POLL_SECONDS = 10.0
"""How often the sites are asked for alarms, if there is nothing new to tell them."""
REPLY_TIMEOUT_SECONDS = 10.0
"""How long a poll waits for the sites, since queued jobs wait for the poll."""
REFUSED_RETRY_SECONDS = 600.0
"""The wait after a site refuses its evidence. Every request puts masked sums in the other sites' audit logs."""
_LAST_POOLED = "tallied"
"""The registry's key for the time at which evidence was last pooled."""


class MonitorService:
    """Polls the sites of every deployed score. Each request is complete, so an offline site misses nothing."""

    def __init__(self, coordinator_dir: CoordinatorDirectory, link: Link) -> None:
        self._coordinator_dir, self._link = coordinator_dir, link
        self._checked = 0.0
        self._sent: dict[str, tuple[float, MonitorRequest, set[str]]] = {}
        self._evidence_refusals: dict[str, tuple[float, dict[str, str]]] = {}
        """By proposal: when sites last refused their evidence, and each one's reason."""

    def poll(self) -> None:
        """Poll the sites of each deployed score that is due. Call it often."""
        if time.monotonic() - self._checked < REGISTRY_CHECK_SECONDS:
            return
        for path in registry_paths(self._coordinator_dir.path):
            try:
                self._monitor(path)
            except FedscoreError as error:
                log.error("%s", error)
        self._checked = time.monotonic()

    def _monitor(self, path: Path) -> None:
        if not (proposal := self._coordinator_dir.proposals().get(path.stem)):
            return
        with Registry(path) as registry:
            if not registry.current_decision():
                return
            alarms, rules = Alarms(registry, proposal.study.monitoring), proposal.study.monitoring
            online = {site for site, member in proposal.members.items() if self._link.members.get(site) == member}
            online &= self._link.online.keys()
            request = alarms.request()
            when, *told = self._sent.get(path.stem, (0.0, request, set()))
            if told == [request, online] and time.monotonic() - when < min(POLL_SECONDS, 3600 * rules.pooling_hours):
                return
            # Evidence is pooled rarely, so that each total holds the batches of several sites.
            due = (
                request.level is None
                or time.time() - float(registry.recall(_LAST_POOLED) or 0) >= 3600 * rules.pooling_hours
            )
            can_pool = len(online) == len(proposal.roster) and bool(proposal.study.date) and not request.run
            before = registry.open_alarm()
            answered = self._exchange(proposal, alarms, alarms.request(with_evidence=due and can_pool), online)
            self._sent[path.stem] = time.monotonic(), request, online
            if request.run:
                self._update(proposal, alarms, request.run, answered == len(proposal.roster))
            if (alarm := registry.open_alarm()) and (not before or before.state != alarm.state):
                log.warning("%s: %s", proposal.label, alarm)

    def _exchange(self, proposal: Proposal, alarms: Alarms, request: MonitorRequest, sites: set[str]) -> int:
        """Ask for the sites' status, and for their evidence if the request does. Return how many answered."""
        consortium = MaskedConsortium(self._link, proposal, give_up_after(REPLY_TIMEOUT_SECONDS))
        status = DriftStatus(request=request.model_copy(update={"batch": None}), alarms=proposal.site_level)
        registry = alarms.registry
        states, answered = dict[str, str](), 0
        with suppress(FedscoreError):
            for site, answer in consortium.each(status, sites):
                try:
                    if isinstance(answer, RefusalError):
                        raise answer
                    alarms.receive_report(request, site, answer.report())
                    unreadable = ", but cannot read an export" if answer.unreadable_export else ""
                    states[site], answered = f"has version {request.version.number}{unreadable}", answered + 1
                except RefusalError as refusal:
                    states[site] = f"refuses: {refusal}"
        refused_at, reasons = self._evidence_refusals.get(proposal.digest, (-math.inf, {}))
        may_retry = time.monotonic() - refused_at >= REFUSED_RETRY_SECONDS
        if request.batch and answered == len(proposal.roster) and may_retry:
            try:
                alarms.add_evidence(request, consortium.run(ask(DriftEvidence(request=request)), "Pooling evidence"))
                registry.remember(_LAST_POOLED, str(time.time()))
                reasons = {}
                self._evidence_refusals.pop(proposal.digest, None)
            except SitesRefusedError as refused:
                reasons = refused.reasons
                self._evidence_refusals[proposal.digest] = time.monotonic(), reasons
        states |= {site: f"{states[site]}, but refuses: {reasons[site]}" for site in reasons.keys() & states.keys()}
        for site, state in states.items():
            if registry.recall(f"site {site}") != state:
                registry.remember(f"site {site}", state)
                log.info("%s: %s %s", proposal.label, site, state)
        return answered

    def _update(self, proposal: Proposal, alarms: Alarms, run: str, set_aside: bool) -> None:
        """Queue the test of updates once every site has set its patients aside, and later record its result."""
        queued_job = next(
            (each for each in reversed(queued_jobs(self._coordinator_dir)) if each.order().run == run), None
        )
        if not queued_job:
            if set_aside and (alarm := alarms.registry.open_alarm()):
                submit(
                    self._coordinator_dir,
                    proposal,
                    Updating(deployed=alarms.registry.deployed(), alarming=alarm.sites),
                    run=run,
                )
        elif (state := queued_job.state()).phase == "finished":
            alarms.conclude(run, read_record(Verdict, queued_job.result / VERDICT_FILE))
        elif state.over:
            alarms.abandon(run, f"job {queued_job.number} {state}")
