"""Monitoring at a running hospital: it receives deployed scores, and reads new exports between messages."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from fedscore.errors import FedscoreError, InputError, RefusalError
from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.accounts import account_name
from fedscore.federation.privacy.release import OpenedQuestion, Session
from fedscore.federation.service import log
from fedscore.monitoring.queries import AboutDeployment, MonitoredSite
from fedscore.scores.files import SCORE_FILE
from fedscore_client.deployment import Deployment
from fedscore_client.directory import SiteDirectory

EXPORT_CHECK_SECONDS = 1.0
"""The least time between two looks for new exports, which would otherwise follow every message."""


class Deployments:
    """A hospital's deployments, one for each approved study that a score has been sent for."""

    def __init__(self, site_dir: SiteDirectory) -> None:
        self._site_dir = site_dir
        self._deployments: dict[str, Deployment] = {}
        self._checked = 0.0

    def deployment(self, proposal: Proposal) -> Deployment:
        """A study's deployment, loaded on first use."""
        if proposal.digest not in self._deployments:
            self._deployments[proposal.digest] = Deployment(self._site_dir, proposal)
        return self._deployments[proposal.digest]

    def read_new_exports(self) -> None:
        """Have each deployment of an approved study read its new exports."""
        if time.monotonic() - self._checked < EXPORT_CHECK_SECONDS:
            return
        self._checked = time.monotonic()
        for digest, proposal in self._site_dir.proposals().items():
            is_deployed = (self._site_dir.path / "deployed" / digest).exists()
            if is_deployed and self._site_dir.decision(digest).stance == "approved":
                self.deployment(proposal).read_new_exports()


class MonitoringSession(Session):
    """One question about a deployed score. Creating it receives the version and decision that it carries.

    So a hospital gets each new version even where its policy refuses the query.
    """

    def __init__(
        self,
        asked: OpenedQuestion,
        deployment_of: Callable[[Proposal], Deployment],
        proposal: Proposal,
        site_dir: SiteDirectory,
    ) -> None:
        query, *others = asked.queries
        if others or not isinstance(query, AboutDeployment):
            raise RefusalError("a question about a deployed score holds one query")
        with _faults_logged_locally():
            site_dir.policy().judge_proposal(proposal)
            self._deployment = deployment = deployment_of(proposal)
            monitor = deployment.receive(query.request)
            deployment.read_new_exports()
            deployment.save()
        self.proposal, self.account = proposal, account_name(proposal.digest, deployment=True)
        self.site = MonitoredSite(monitor, reports_alarms=proposal.site_level, unreadable=bool(deployment.unreadable))
        self.deployed_terms = {each.term for each in monitor.score.terms}

    def keep_answer(self) -> None:
        with _faults_logged_locally():
            self._deployment.save()


@contextmanager
def _faults_logged_locally() -> Iterator[None]:
    """Log a fault in the hospital's files, whose text may quote a patient, and refuse without it."""
    try:
        yield
    except InputError as error:
        log.error("%s", error)
        raise RefusalError("it cannot monitor the score; the reason is in its own log") from None


def deployed(site_dir: SiteDirectory, proposal: Proposal) -> Iterator[str]:
    """The lines that `fedscore client score` prints: the deployed score, and how it is doing."""
    deployment = Deployment(site_dir, proposal)
    if not (monitor := deployment.monitor):
        raise FedscoreError(f"no score has been deployed for {proposal.label} yet")
    state, report = monitor.state, monitor.report()
    yield f"{monitor.score}\n\nVersion {state.request.version.number}: {state.request.version.reason}"
    yield f"The score file is {deployment.path / SCORE_FILE}"
    if not proposal.study.date:
        yield "It is not monitored, since the study names no `date` column."
        return
    monitored = monitor.stream[state.start :]
    waiting = deployment.exported.waiting
    yield f"Monitored: {len(monitored):,} patients, with {waiting:,} more waiting for their outcomes"
    if len(monitored):
        yield f"Mean outcome {monitored.observed.mean():.3g}, against {monitored.expected.mean():.3g} expected here"
    yield f"Alarm: {report.fault or ('raised elsewhere' if state.request.alarm else 'none')}"
    yield from (f"Changed input: {drift}" for drift in report.inputs)
