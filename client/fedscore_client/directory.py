"""The site directory: a real hospital's keys, policy, proposals, decisions and ledger."""

import secrets
from collections.abc import Iterable
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import Literal, Self

import numpy as np

from fedscore.arrays import Integers
from fedscore.data.cohort import Cohort
from fedscore.data.sites import read_site
from fedscore.data.values.cells import Note, ignore_note
from fedscore.errors import FedscoreError, InputError, RefusalError
from fedscore.federation.directory import Directory, read_record, write_record
from fedscore.federation.enrolment import Application, Charter, CharterChange, Invitation
from fedscore.federation.identity import Keys, fingerprint
from fedscore.federation.messages import Proposal, Stance
from fedscore.federation.privacy.accounts import AFRESH, accounts_of
from fedscore.federation.privacy.ledger import Ledger
from fedscore.federation.privacy.noise import Source, system_source
from fedscore.federation.privacy.policy import Policy
from fedscore.records import Record
from fedscore.storage import file_stamp, write_files
from fedscore.study.mapping import is_query, load_mapping
from fedscore.study.study import Study
from fedscore_client.audit import AuditLog, Head
from fedscore_client.policy_file import load_policy
from fedscore_client.released_patients import ReleasedPatients
from fedscore_client.snapshot import PARTS, Snapshot

OPT_OUTS_FILE, WATCH_FILE, SHARED_FILE = "opt-outs.json", "watch.json", "shared.json"


class Decision(Record):
    """The hospital's decision on a proposal, and the table and mapping that it answers from."""

    format: Literal[1] = 1
    stance: Stance = "undecided"
    table: Path | None = None
    mapping: Path | None = None
    population: str = ""
    snapshot: str | None = None
    """Of an exact study that reads a database: the name of the stored patients. A private study's is in the ledger."""


class OptOuts(Record):
    """The hashed ids of the patients whom the hospital uses for nothing, whatever its tables hold."""

    format: Literal[1] = 1
    patients: tuple[int, ...] = ()


class SiteDirectory(Directory):
    """A hospital's folder, which its staff's commands change. The running client obeys from its next message."""

    record, made_by, new_key_by = "invitation.json", "client join", "client join --new-key"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.invitation = read_record(Invitation, path / "invitation.json")
        self.name, self.charter = self.invitation.site, self.invitation.charter
        self.log = AuditLog(self)
        self.ledger = Ledger(self.path / "ledger.sqlite")
        self._snapshot: Snapshot | None = None
        self._opt_outs: tuple[str, Integers] = "", np.zeros(0, np.int64)

    @classmethod
    def join(cls, path: Path, invitation: Invitation) -> Self:
        """Make the hospital's keys and its default policy, unless this invitation has made them already."""
        if (path / "key.pem").exists() and read_record(Invitation, path / "invitation.json") == invitation:
            return cls(path)
        if (path / cls.record).exists() and cls(path).is_for(invitation):
            raise InputError(f"{path}: has joined already; to replace its key and keep its records, give --new-key")
        policy = files("fedscore_client").joinpath("policy.toml").read_bytes()
        contents = {"invitation.json": invitation.to_json(), "audit/head.json": Head().to_json()}
        cls.initialise(path, Keys.new(), {**contents, "policy.toml": policy})
        site_dir = cls(path)
        site_dir.log.add(f"joined {site_dir.charter.name}, whose fingerprint is {site_dir.charter.fingerprint}")
        return site_dir

    @classmethod
    def with_new_key(cls, path: Path, invitation: Invitation) -> Self:
        """Replace the hospital's key. Its ledger, its audit log and its record of patients go on."""
        if (site_dir := cls(path)).invitation == invitation:
            return site_dir
        if not site_dir.is_for(invitation):
            raise InputError(f"the invitation is not for {site_dir.name} in {site_dir.charter.name}")
        with site_dir.running_lock():
            keys = Keys.new()
            site_dir.log.add(f"changed its key to one whose fingerprint is {fingerprint(keys.identity)}")
            write_files({path / "key.pem": keys.pem(), path / "invitation.json": invitation.to_json()}, private=True)
        return cls(path)

    def is_for(self, invitation: Invitation) -> bool:
        """Whether an invitation is to this hospital, from its own consortium."""
        return (invitation.site, invitation.charter.identity) == (self.name, self.charter.identity)

    def accept(self, change: CharterChange, expected: str | None = None) -> Charter:
        """Take the coordinator's new charter. For a new key, `expected` is the fingerprint that it has read out."""
        charter, last = change.charter, self.path / "change.json"
        if not change.is_genuine():
            raise InputError("the change is not signed by the key that it names, so it was altered on its way")
        if expected is not None and expected.lower() != charter.fingerprint:
            raise InputError(f"the fingerprint in the change is not {expected}")
        if charter.identity != self.charter.identity and expected is None:
            raise InputError(
                "the change is signed by a new key, which anyone could have made. Phone the coordinator, and give the "
                "consortium's new fingerprint that they read out with --fingerprint"
            )
        if last.exists() and change.issued < read_record(CharterChange, last).issued:
            raise InputError("the change is older than one that this hospital has accepted")
        self.log.add(f"accepted the coordinator at {charter.address}, with the fingerprint {charter.fingerprint}")
        invitation = self.invitation.model_copy(update={"charter": charter})
        write_files({self.path / self.record: invitation.to_json(), last: change.to_json()}, private=True)
        return charter

    def deployment_path(self, proposal: Proposal) -> Path:
        """Where a study's deployed score and its record of patients are kept."""
        return self.path / "deployed" / proposal.deployment

    def is_deployed(self, proposal: Proposal) -> bool:
        return (self.deployment_path(proposal) / WATCH_FILE).exists()

    def scores_path(self, proposal: Proposal) -> Path:
        """Where a finished study's score is kept."""
        return self.path / "scores" / proposal.digest

    def has_score(self, proposal: Proposal) -> bool:
        return self.scores_path(proposal).exists()

    def is_undecided(self, proposal: Proposal) -> bool:
        return self.decision(proposal.digest).stance == "undecided"

    def retire(self, proposal: Proposal) -> None:
        """End a study as a withdrawal does, and for good."""
        self.log.add(f"study {proposal.label} retired by the coordinator")
        for each in self.rosters(proposal):
            if self.decision(each.digest).stance == "approved":
                self.decline(each)
        super().retire(proposal)

    def opt_outs(self) -> Integers:
        """The hashed ids of the patients who have been forgotten."""
        if (stamp := file_stamp(path := self.path / OPT_OUTS_FILE)) != self._opt_outs[0]:
            self._opt_outs = stamp, np.array(read_record(OptOuts, path).patients if stamp else (), np.int64)
        return self._opt_outs[1]

    def application(self) -> Application:
        """The application to send to the coordinator."""
        return Application(member=self.keys.member(self.name), token=self.invitation.token)

    def cohort(self, study: Study, table: Path, mapping: Path | None, note: Note = ignore_note) -> Cohort:
        """Read and check the hospital's table for a study, and leave out the patients who have opted out."""
        cohort = read_site(study, table, mapping, note=note)
        return cohort if (kept := cohort.is_other_than(self.opt_outs())).all() else cohort.take(kept)

    def source(self, proposal: Proposal, purpose: str) -> Source:
        """A real hospital's randomness is the operating system's, whatever the proposal and the purpose."""
        return system_source

    def snapshot(self, proposal: Proposal) -> Snapshot:
        """The stored patients of an approved study that is private, or that reads a database."""
        if not (name := self._snapshot_name(proposal)):
            raise RefusalError(f"it has lost its record of this study, so it counts the budget as spent. {AFRESH}")
        if not self._snapshot or self._snapshot.name != name:
            self._snapshot = Snapshot.load(self._snapshot_path(proposal, name), proposal.study)
        self._snapshot = self._snapshot.without(self.opt_outs())
        return self._snapshot

    def _snapshot_name(self, proposal: Proposal) -> str | None:
        if not proposal.study.is_private:
            return self.decision(proposal.digest).snapshot
        account = self.ledger.accounts().get(proposal.digest)
        return account.snapshot if account else None

    def _snapshot_path(self, proposal: Proposal, name: str) -> Path:
        return self.path / "snapshots" / proposal.digest / f"{name}.npz"

    def policy(self) -> Policy:
        """The policy, read afresh."""
        return load_policy(self.path / "policy.toml")

    def decision(self, digest: str) -> Decision:
        """The decision on the proposal that has this digest."""
        path = self.path / "decisions" / f"{digest}.json"
        return read_record(Decision, path) if path.exists() else Decision()

    def monitoring_decision(self, proposal: Proposal) -> Decision:
        """The approval that a deployment's table and mapping are taken from: the one that was given last."""
        paths = [self.path / "decisions" / f"{each.digest}.json" for each in self.rosters(proposal)]
        paths = sorted(filter(Path.exists, paths), key=lambda path: path.stat().st_mtime_ns)
        decisions = [self.decision(path.stem) for path in paths]
        return max(
            reversed(decisions), key=lambda each: (each.stance == "approved", bool(each.table)), default=Decision()
        )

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
        population: str = "",
        note: Note = ignore_note,
    ) -> Cohort:
        """Agree to answer from `table`. This pins the roster's identities, and sets a private study's budget aside.

        A `population` shares no patient with the hospital's others, and has a total of its own.
        """
        if strangers := sorted(set(new_keys) - _identities(proposal).keys()):
            raise InputError(f"--new-key {strangers[0]!r} has no effect: no such site is on the roster")
        if population and not proposal.study.is_private:
            raise InputError("--population has no effect on an exact study, which has no budget")
        self.check_proposal(proposal, new_keys)
        cohort = self.cohort(proposal.study, table, mapping, note)
        population = population or (self.monitoring_decision(proposal).population if proposal.continues else "")
        decision = Decision(
            stance="approved", table=table.absolute(), mapping=mapping and mapping.absolute(), population=population
        )
        with self.lock("decisions"):
            if proposal.continues:
                self.ledger.open(accounts_of(proposal, population), self.policy().most_epsilon)
            else:
                cohort = self._for_development(proposal, cohort, note)
                if proposal.study.is_private:
                    self._open_accounts(proposal, cohort, population)
                elif _reads_database(table, mapping):
                    decision = decision.model_copy(update={"snapshot": (name := secrets.token_hex(16))})
                    Snapshot(cohort).save(self._snapshot_path(proposal, name))
            among = f", for the separate population {population!r}" if population else ""
            self._decide(proposal, decision, f"approved, with the table {decision.table}{among}")
            self._delete_unused_snapshots(proposal)
            write_record(Pins(identities=self._pins() | _identities(proposal)), self.path / "pins.json")
        return cohort

    def _for_development(self, proposal: Proposal, cohort: Cohort, note: Note) -> Cohort:
        """Keep a study's patients apart from those whom its deployment releases, so that none is in both."""
        released = ReleasedPatients(self.ledger, proposal.deployment)
        if proposal.study.date and not released.since():
            released.reserve_for_development(cohort)
        elif proposal.study.date and proposal.study.is_private:
            if not (kept := released.in_development(cohort)).all():
                note(f"{(~kept).sum():,} rows are new since a score was deployed, so they serve only its monitoring")
            return cohort.take(kept)
        return cohort

    def _open_accounts(self, proposal: Proposal, cohort: Cohort, population: str) -> None:
        """Store the snapshot, and then the accounts that name it. The same patients keep their parts."""
        snapshot = None
        with suppress(FedscoreError):
            snapshot = self.snapshot(proposal)
        if not (snapshot and snapshot.holds(cohort)):
            snapshot = Snapshot.draw(cohort, self.source(proposal, PARTS))
        try:
            snapshot.save(self._snapshot_path(proposal, snapshot.name))
            self.ledger.open(accounts_of(proposal, population, snapshot.name), self.policy().most_epsilon)
        finally:
            self._delete_unused_snapshots(proposal)

    def _delete_unused_snapshots(self, proposal: Proposal) -> None:
        account = self.ledger.accounts().get(proposal.digest)
        used = None if account and account.state == "closed" else self._snapshot_name(proposal)
        for path in self._snapshot_path(proposal, "").parent.glob("*.npz"):
            if path.stem != used:
                path.unlink()

    def decline(self, proposal: Proposal) -> Stance:
        """Refuse a proposal, or withdraw from it if it was approved. What it has not spent is free again."""
        with self.lock("decisions"):
            stance: Stance = "withdrawn" if self.decision(proposal.digest).table else "refused"
            decision = self.decision(proposal.digest).model_copy(update={"stance": stance, "snapshot": None})
            self._decide(proposal, decision, stance)
            approved = [each for each in self.rosters(proposal) if self.decision(each.digest).stance == "approved"]
            needed = {account.name for each in approved for account in accounts_of(each)}
            self.ledger.close({account.name for account in accounts_of(proposal)} - needed)
            self._delete_unused_snapshots(proposal)
        return stance

    def check_partners(self, proposal: Proposal, sites: Iterable[str]) -> None:
        """Refuse to mask with a key that has since been replaced, its own or another site's."""
        present = self._pins() | {self.name: self.keys.identity}
        for site in sites:
            if present.get(site, identity := proposal.members[site].identity) != identity:
                raise RefusalError(f"the key of {site} has been replaced since this roster was approved")

    def check_proposal(self, proposal: Proposal, new_keys: tuple[str, ...] = ()) -> None:
        """Refuse a roster that cannot be trusted, or a proposal that the policy rules out."""
        self.check_not_retired(proposal)
        if _identities(proposal).get(self.name) != self.keys.identity:
            raise RefusalError(f"the roster does not hold the key of {self.name}")
        for other in self.rosters(proposal):
            if self.decision(other.digest).table and _terms(other) != _terms(proposal):
                raise RefusalError(f"it shares the deployment of {other.label}, but differs in more than its roster")
        pins = self._pins() | {self.name: self.keys.identity}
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


def _reads_database(table: Path, mapping: Path | None) -> bool:
    measured = load_mapping(mapping).measurements
    return is_query(table) or is_query(measured and measured.file)


def _terms(proposal: Proposal) -> object:
    return proposal.model_dump(exclude={"roster", "repeat", "continues"})


def _identities(proposal: Proposal) -> dict[str, str]:
    return {member.name: member.identity for member in proposal.roster}
