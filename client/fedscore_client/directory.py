"""The site directory: a real hospital's keys, policy, proposals and decisions."""

from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

from fedscore.data.cohort import Cohort
from fedscore.data.sites import read_site
from fedscore.data.values.cells import Note, ignore_note
from fedscore.errors import InputError, RefusalError
from fedscore.federation.directory import Directory, read_record, write_record
from fedscore.federation.enrolment import Application, Invitation
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal, Stance
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.privacy.used_masks import UsedMasks
from fedscore.records import Record
from fedscore.study.study import Study
from fedscore_client.audit import AuditLog, Head
from fedscore_client.policy_file import load_policy


class Decision(Record):
    """The hospital's decision on a proposal, and the table and mapping that it answers from."""

    format: Literal[1] = 1
    stance: Stance = "undecided"
    table: Path | None = None
    mapping: Path | None = None


class SiteDirectory(Directory):
    """A hospital's folder, which its staff's commands change. The running client obeys from its next message."""

    def __init__(self, path: Path) -> None:
        super().__init__(path, "client join")
        self.invitation = read_record(Invitation, path / "invitation.json")
        self.name, self.charter = self.invitation.site, self.invitation.charter
        self.log = AuditLog(self)
        self.used_masks = UsedMasks(path)

    @classmethod
    def join(cls, path: Path, invitation: Invitation) -> Self:
        """Make the hospital's keys and its default policy, unless this invitation has made them already."""
        if (path / "key.pem").exists() and read_record(Invitation, path / "invitation.json") == invitation:
            return cls(path)
        policy = files("fedscore_client").joinpath("policy.toml").read_bytes()
        contents = {"invitation.json": invitation.to_json(), "audit/head.json": Head().to_json()}
        cls.initialise(path, Keys.new(), {**contents, "policy.toml": policy})
        site_dir = cls(path)
        site_dir.log.add(f"joined {site_dir.charter.name}, whose fingerprint is {site_dir.charter.fingerprint}")
        return site_dir

    def application(self) -> Application:
        """The application to send to the coordinator."""
        return Application(member=self.keys.member(self.name), token=self.invitation.token)

    def cohort(self, study: Study, table: Path, mapping: Path | None, note: Note = ignore_note) -> Cohort:
        """Read and check the hospital's table for a study."""
        return read_site(study, table, mapping, note=note)

    def policy(self) -> Policy:
        """The policy, read afresh."""
        return load_policy(self.path / "policy.toml")

    def decision(self, digest: str) -> Decision:
        """The decision on the proposal that has this digest."""
        path = self.path / "decisions" / f"{digest}.json"
        return read_record(Decision, path) if path.exists() else Decision()

    def _decide(self, proposal: Proposal, decision: Decision, event: str) -> None:
        self.log.add(f"study {proposal.label} {event}", proposal.model_dump_json().encode())
        write_record(decision, self.path / "decisions" / f"{proposal.digest}.json")

    def approve(
        self,
        proposal: Proposal,
        table: Path,
        mapping: Path | None = None,
        *,
        new_keys: tuple[str, ...] = (),
        note: Note = ignore_note,
    ) -> Cohort:
        """Agree to answer from `table`. This pins the identities on the roster."""
        if strangers := sorted(set(new_keys) - _identities(proposal).keys()):
            raise InputError(f"--new-key {strangers[0]!r} has no effect: no such site is on the roster")
        self.check_proposal(proposal, new_keys)
        cohort = self.cohort(proposal.study, table, mapping, note)
        decision = Decision(stance="approved", table=table.absolute(), mapping=mapping and mapping.absolute())
        self._decide(proposal, decision, f"approved, with the table {decision.table}")
        write_record(Pins(identities=self._pins() | _identities(proposal)), self.path / "pins.json")
        return cohort

    def decline(self, proposal: Proposal) -> Stance:
        """Refuse a proposal, or withdraw from it if it was approved."""
        stance: Stance = "withdrawn" if self.decision(proposal.digest).table else "refused"
        self._decide(proposal, self.decision(proposal.digest).model_copy(update={"stance": stance}), stance)
        return stance

    def check_proposal(self, proposal: Proposal, new_keys: tuple[str, ...] = ()) -> None:
        """Refuse a roster that cannot be trusted, or a proposal that the policy rules out."""
        if _identities(proposal).get(self.name) != self.keys.identity:
            raise RefusalError(f"the roster does not hold the key of {self.name}")
        pins = self._pins()
        for member in proposal.roster:
            member.check()
            if pins.get(member.name, member.identity) != member.identity and member.name not in new_keys:
                raise InputError(
                    f"{member.name} has another key than in a study that you approved before. If its staff confirm "
                    f"the fingerprint {member.fingerprint}, approve with --new-key {member.name!r}"
                )
        self.policy().judge_proposal(proposal)

    def _pins(self) -> dict[str, str]:
        path = self.path / "pins.json"
        return read_record(Pins, path).identities if path.exists() else {}


class Pins(Record):
    """The other sites' identities, as last approved."""

    format: Literal[1] = 1
    identities: dict[str, str]


def _identities(proposal: Proposal) -> dict[str, str]:
    return {member.name: member.identity for member in proposal.roster}
