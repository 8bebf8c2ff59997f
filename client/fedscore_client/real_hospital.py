"""A hospital that answers from its folder, and so loses nothing when its process is killed."""

import time
from collections.abc import Mapping
from pathlib import Path
from typing import cast

from fedscore.data.cohort import Cohort
from fedscore.errors import InputError, RefusalError
from fedscore.federation.messages import Held, Proposal, RollCall, Stance
from fedscore.federation.privacy.noise import Source
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.privacy.release import OpenedQuestion, Session
from fedscore.federation.service import log
from fedscore.records import explained
from fedscore.storage import file_stamp
from fedscore.study.mapping import load_mapping
from fedscore.version import __version__, who_must_upgrade
from fedscore_client.audit import LoggedPolls, summary
from fedscore_client.contact import ContactFile
from fedscore_client.deployment_state import held
from fedscore_client.directory import OPT_OUTS_FILE, SiteDirectory
from fedscore_client.hospital import Hospital
from fedscore_client.monitoring import Deployments
from fedscore_client.own_scores import receive_scores
from fedscore_client.runs import began_with_others
from fedscore_client.snapshot import Snapshot

EXPORT_SECONDS = 120.0
"""A table that differs from a run's, and was written within so long, may be an export that is half written."""


class RealHospital(Hospital):
    """Reads the decisions and the policy afresh for every question, and an exact study's table when it changes."""

    def __init__(self, site_dir: SiteDirectory) -> None:
        super().__init__(site_dir.name, site_dir.keys, site_dir.charter.identity, site_dir.ledger)
        self.site_dir = site_dir
        self.deployments = Deployments(site_dir)
        self.contact = ContactFile(site_dir.path)
        self._logged_polls = LoggedPolls()
        self._unanswered: bytes | None = None
        self._read: tuple[object, Cohort] | None = None

    def policy(self) -> Policy:
        return self.site_dir.policy()

    def stances(self, arrived: tuple[Proposal, ...]) -> dict[str, Stance]:
        for proposal in arrived:
            if proposal.digest not in self.site_dir.proposals():
                self.site_dir.log.add(f"study {proposal.label} proposed", proposal.model_dump_json().encode())
                self.site_dir.store_proposals([proposal])
                log.info("new study %s: read it with `fedscore client show %s`", proposal.label, proposal.digest[:8])
        return {digest: self.site_dir.decision(digest).stance for digest in self.site_dir.proposals()}

    def take_notice(self, call: RollCall) -> None:
        upgrade = who_must_upgrade(call.version, self.name, __version__)
        if upgrade and call.version != self.contact.contact.version:
            log.warning("%s", upgrade)
        self.contact.note_heard(version=call.version, certificate_expires=call.certificate_expires)
        for digest in set(call.retired).difference(self.site_dir.retired()):
            if proposal := next(
                (each for each in self.site_dir.proposals().values() if each.deployment == digest), None
            ):
                self.site_dir.retire(proposal)
                log.warning("study %s is retired, so any score of it is no longer monitored", proposal.label)

    def held(self) -> dict[str, Held]:
        folders = {each.deployment: self.site_dir.deployment_path(each) for each in self.site_dir.proposals().values()}
        return {digest: holding for digest, folder in folders.items() if (holding := held(folder))}

    def receive_scores(self, arrived: Mapping[str, str]) -> dict[str, str]:
        return receive_scores(self.site_dir, arrived)

    def approved(self, digest: str) -> Proposal:
        proposal, stance = self.site_dir.proposals().get(digest), self.site_dir.decision(digest).stance
        if proposal and self.site_dir.is_retired(proposal):
            raise RefusalError("the study is retired")
        if stance == "withdrawn":
            raise RefusalError("it has withdrawn from this study")
        if proposal is None or stance != "approved":
            raise RefusalError("it has not approved this study")
        self.site_dir.check_partners(proposal, [self.name])
        return proposal

    def session(self, asked: OpenedQuestion) -> Session:
        proposal = self.approved(asked.question.proposal)
        is_study = all(query.stage != "monitoring" for query in asked.queries)
        return (is_study and self.deployments.search_session(proposal, asked)) or super().session(asked)

    def patients(self, proposal: Proposal, run: str) -> Snapshot:
        if proposal.continues:
            raise RefusalError("it has approved this roster only for the deployed score")
        if not (proposal.study.is_private or self.site_dir.decision(proposal.digest).snapshot):
            return Snapshot(self._cohort(proposal, run))
        try:
            return self.site_dir.snapshot(proposal)
        except InputError as error:
            log.error("%s", error)
            raise RefusalError("the patients that it approved can no longer be read; see its own log") from None

    def _cohort(self, proposal: Proposal, run: str) -> Cohort:
        digest, decision = proposal.digest, self.site_dir.decision(proposal.digest)
        try:
            measured = load_mapping(decision.mapping).measurements
            tables = [path for path in (decision.table, measured and measured.file) if path]
            files = *tables, decision.mapping, self.site_dir.path / OPT_OUTS_FILE
            version = digest, [file_stamp(path) for path in files if path]
            if self._read is None or self._read[0] != version:
                self._read = version, self.site_dir.cohort(proposal.study, cast(Path, decision.table), decision.mapping)
            if any(map(_is_fresh, tables)) and began_with_others(self.ledger, run, proposal, self._read[1]):
                raise InputError("it differs from the one that this run began with, and may be half written")
        except InputError as error:
            # Not a refusal: the coordinator asks again, so an export that is being written only pauses the job.
            raise InputError(f"{proposal.label} waits until its table can be read again: {error}") from None
        return self._read[1]

    def source(self, proposal: Proposal, purpose: str) -> Source:
        return self.site_dir.source(proposal, purpose)

    def monitoring_session(self, proposal: Proposal, asked: OpenedQuestion) -> Session:
        return self.deployments.session(proposal, asked)

    def audit(self, received: bytes, sent: bytes) -> None:
        self.contact.note_heard()
        # The coordinator repeats a question that got no reply every few seconds.
        if self._logged_polls.holds(received, sent) or (not sent and received == self._unanswered):
            return
        event = summary(received, sent)
        self.site_dir.log.add(event, received, sent)
        self._logged_polls.add(received, sent)
        self._unanswered = None if sent else received
        log.info("%s", event)


def _is_fresh(table: Path) -> bool:
    with explained(table):
        return abs(time.time() - table.stat().st_mtime) < EXPORT_SECONDS
