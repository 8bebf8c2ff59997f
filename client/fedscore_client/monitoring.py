"""Monitoring at a running hospital: the sessions for questions about a deployed score, and reading new exports."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from fedscore.errors import InputError, RefusalError
from fedscore.federation.messages import Proposal
from fedscore.federation.privacy.accounts import account_name
from fedscore.federation.privacy.bounded import BoundedQuery, Part
from fedscore.federation.privacy.release import OpenedQuestion, Session
from fedscore.federation.service import log
from fedscore.federation.site import Site
from fedscore.monitoring.batches import BatchQuery
from fedscore.monitoring.queries import AboutDeployment, MonitoredSite
from fedscore_client.deployment import Deployment
from fedscore_client.deployment_state import check_budget
from fedscore_client.directory import SiteDirectory

EXPORT_CHECK_SECONDS = 1.0
"""The least time between two looks for new exports, which would otherwise follow every message."""


class Deployments:
    """A hospital's deployments, one for each approved study that a score has been sent for."""

    def __init__(self, site_dir: SiteDirectory) -> None:
        self._site_dir = site_dir
        self._deployments: dict[str, Deployment] = {}
        self._checked = 0.0
        self._searching: tuple[object, Site] | None = None

    def read_new_exports(self) -> None:
        """Have each deployment of an approved study read its new exports."""
        if time.monotonic() - self._checked < EXPORT_CHECK_SECONDS:
            return
        self._checked = time.monotonic()
        for digest, proposal in self._site_dir.proposals().items():
            if self._is_deployed(proposal) and self._site_dir.decision(digest).stance == "approved":
                self._deployment(proposal).read_new_exports()

    def session(self, proposal: Proposal, asked: OpenedQuestion) -> Session:
        """The session for a question that brings the coordinator's request, or that is about one batch."""
        first, *others = asked.queries
        batches = {query.batch if isinstance(query, BatchQuery) else None for query in asked.queries}
        with _faults_logged_locally():
            self._site_dir.policy().judge_proposal(proposal)
            deployment = self._deployment(proposal)
            if isinstance(first, AboutDeployment) and not others:
                monitor = deployment.receive(first.request)
                # Said here, it keeps the hospital out of a batch. Said there, it would cost the others theirs.
                check_budget(self._site_dir, proposal)
                site = MonitoredSite(monitor, unreadable=bool(deployment.exports.unreadable))
                return StatusSession(proposal, deployment, site, ())
            if not isinstance(first, BatchQuery) or len(batches) > 1 or not proposal.study.date:
                raise RefusalError("a question about a deployed score holds one request, or queries on one batch")
            self._site_dir.check_partners(proposal, asked.question.among(proposal))
            patients = Site(self._site_dir.name, deployment.batch(first.batch), proposal.study, seed=0)
        return DeploymentSession(proposal, deployment, patients, [first.batch.number])

    def search_session(self, proposal: Proposal, asked: OpenedQuestion) -> Session | None:
        """The session for a round of a new search on a deployment's batches; None if the run is no such search."""
        with _faults_logged_locally():
            deployment = self._deployment(proposal) if self._is_deployed(proposal) else None
            search = deployment.request.search if deployment and deployment.monitor else None
            if not (deployment and search and search.run == asked.question.run):
                return None
            self._site_dir.check_partners(proposal, asked.question.among(proposal))
            patients, numbers = deployment.search_patients(search)
        if not self._searching or self._searching[0] is not patients:
            site = Site(self._site_dir.name, patients.cohort, proposal.study, proposal.seed, patients.held_out)
            self._searching = patients, site
        return DeploymentSession(proposal, deployment, self._searching[1], numbers)

    def _is_deployed(self, proposal: Proposal) -> bool:
        return self._site_dir.deployment_path(proposal).exists()

    def _deployment(self, proposal: Proposal) -> Deployment:
        if proposal.deployment not in self._deployments or not self._is_deployed(proposal):
            self._deployments[proposal.deployment] = Deployment(self._site_dir, proposal)
        return self._deployments[proposal.deployment]


class DeploymentSession(Session):
    """A question on some batches' patients. The deployment's account has a counter for each part of each batch."""

    def __init__(self, proposal: Proposal, deployment: Deployment, site: Site, batches: Sequence[int]) -> None:
        self.proposal, self.site, self._batches = proposal, site, batches
        self.account = account_name(proposal.deployment, deployment=True)
        self.deployed_terms = deployment.monitor.terms if deployment.monitor else frozenset()

    def counters(self, query: BoundedQuery[Any]) -> Sequence[str]:
        parts: tuple[Part, ...] = ("training", "held-out") if query.part == "all" else (query.part,)
        return [f"batch {number} {part}" for number in self._batches for part in parts]


class StatusSession(DeploymentSession):
    """A question that brings a version. That is stored by now, also where the policy then refuses the query."""

    def site_without_patients(self) -> Site:
        return self.site


@contextmanager
def _faults_logged_locally() -> Iterator[None]:
    """Log a fault in the hospital's files, whose text may quote a patient, and refuse without it."""
    try:
        yield
    except InputError as error:
        log.error("%s", error)
        raise RefusalError("it cannot monitor the score; the reason is in its own log") from None
