"""The coordinator directory: the consortium's charter, its members and its proposals."""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import lru_cache
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field

from fedscore.errors import InputError
from fedscore.federation.backups import restoring
from fedscore.federation.directory import Directory, read_record, write_record
from fedscore.federation.enrolment import Application, Charter, Invitation, host_and_port
from fedscore.federation.identity import Keys, Member
from fedscore.federation.messages import Proposal
from fedscore.records import Record, explained, suggestion
from fedscore.scores.score import Score
from fedscore.storage import file_stamp, write_files
from fedscore.study.privacy import DEFAULT_EPSILON
from fedscore.study.study import Study, with_privacy
from fedscore_server.certificates import CERTIFICATE_FILE, Credentials, expiry

REGISTRIES = "registry"
_CONFIRMED = "confirmed"


class Register(Record):
    """The open invitations, the admitted members, and the revoked identities."""

    format: Literal[1] = 1
    tokens: dict[str, str] = Field(default_factory=dict)
    members: dict[str, Member] = Field(default_factory=dict)
    revoked: dict[str, str] = Field(default_factory=dict)


_parse = lru_cache(maxsize=1)(Register.model_validate_json)


class CoordinatorDirectory(Directory):
    """The coordinator's folder, which its operator's commands change. The running process obeys at once."""

    record, made_by, new_key_by = "charter.json", "server create", "server replace-key"

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.charter = read_record(Charter, path / "charter.json")

    @classmethod
    def create(cls, path: Path, name: str, address: str, credentials: Credentials | None = None) -> Self:
        """Create a consortium whose hospitals will connect to `address`."""
        keys, tls = Keys.new(), credentials or Credentials.issue(host_and_port(address)[0])
        with explained("the consortium"):
            charter = Charter(name=name, address=address, identity=keys.identity, authority=tls.authority)
        records = {"charter.json": charter.to_json(), "register.json": Register().to_json()}
        cls.initialise(path, keys, {**records, **tls.files})
        (made := cls(path)).confirm()
        return made

    @classmethod
    def restore(cls, backup: Path, path: Path) -> Self:
        """Unpack a backup into a new folder, which is `unconfirmed` until every member has been heard."""
        with restoring(backup, path, cls.record) as draft:
            write_files({draft / _CONFIRMED: "restored"}, private=True)
        return cls(path)

    def unconfirmed(self) -> str:
        """What to do if the folder was restored or copied, and may be behind a hospital; else empty.

        A copy is known by its key's file, which is no longer the one that was there when all were last heard.
        """
        if not (path := self.path / _CONFIRMED).exists() or path.read_text() == file_stamp(self.path / "key.pem"):
            return ""
        return (
            "this folder was restored or copied, so it makes no new version until the running coordinator has heard "
            "what every member holds. Revoke a member that will not come back"
        )

    def confirm(self) -> None:
        """Record that every member has been heard from this very folder."""
        if self.unconfirmed() or not (self.path / _CONFIRMED).exists():
            write_files({self.path / _CONFIRMED: file_stamp(self.path / "key.pem")}, private=True)

    def certificate_expires(self) -> datetime:
        """When the hospitals will stop accepting the TLS certificate."""
        with explained(path := self.path / CERTIFICATE_FILE):
            return expiry(path.read_bytes(), self.charter.authority)

    def is_deployed(self, proposal: Proposal) -> bool:
        return any((self.path / REGISTRIES).glob(f"{proposal.deployment}.*"))

    def register(self) -> Register:
        """The register of members, read afresh."""
        with explained(path := self.path / "register.json"):
            return _parse(path.read_bytes())

    @contextmanager
    def _amended(self) -> Iterator[Register]:
        with self.lock("register"):
            register = self.register().model_copy(deep=True)
            yield register
            write_record(register, self.path / "register.json")

    def invite(self, site: str) -> Invitation:
        """An invitation for a hospital. Asked again, it gives the same one."""
        with self._amended() as register, explained("the invitation"):
            if site in register.members:
                raise InputError(f"{site} is already a member; to give it a new key, revoke it first")
            token = register.tokens.setdefault(site, secrets.token_hex(16))
            return Invitation(charter=self.charter, site=site, token=token)

    def admit(self, application: Application, expected: str | None = None) -> Member:
        """Admit an invited hospital. `expected` is the fingerprint that its staff have read out."""
        member = application.member
        member.check()
        if expected is not None and expected.lower() != member.fingerprint:
            raise InputError(f"the fingerprint in the application is {member.fingerprint}, not {expected}")
        with self._amended() as register:
            if member.identity in register.revoked:
                raise InputError(f"this key of {member.name} was revoked; it must join again with a new invitation")
            if register.tokens.pop(member.name, None) != application.token:
                raise InputError(f"the application of {member.name} answers no open invitation")
            if any(member.identity == other.identity for other in register.members.values()):
                raise InputError(f"the key of {member.name} is already another member's")
            register.members[member.name] = member
        return member

    def revoke(self, site: str) -> None:
        """Shut a member out, or cancel its invitation."""
        with self._amended() as register:
            if register.tokens.pop(site, None) is None:
                register.revoked[self._member(site).identity] = site
                del register.members[site]

    def _member(self, site: str) -> Member:
        members = self.register().members
        if site not in members:
            raise InputError(f"{site!r} is not a member{suggestion(site, list(members))}")
        return members[site]

    def check_roster(self, proposal: Proposal) -> None:
        """Refuse a proposal whose roster holds a revoked key, or that is retired."""
        self.check_not_retired(proposal)
        members = self.register().members
        if gone := [site for site, member in proposal.members.items() if members.get(site) != member]:
            raise InputError(f"{', '.join(gone)}: revoked, so the study must be proposed again")

    def propose(
        self,
        study: Study,
        sites: Sequence[str] = (),
        *,
        seed: int = 0,
        leave_sites_out: bool = False,
        site_level: bool = True,
        against: Score | None = None,
        again: bool = False,
    ) -> Proposal:
        """Propose a study to `sites`, or to every member. One that does not say otherwise gets the default guarantee.

        The same study and options give their latest proposal; `again` makes a new one, with a budget of its own.
        """
        if not study.privacy:
            study = with_privacy(study, DEFAULT_EPSILON)
        if study.date:
            study = study.model_copy(update={"monitoring": study.monitoring.as_proposed(bool(study.patient))})
        if leave_sites_out and study.is_private:
            raise InputError("--leave-sites-out is only for a study with `exact = true` under [privacy]")
        roster = tuple(map(self._member, sites or self.register().members))
        if len(roster) < (fewest := 3 if leave_sites_out else 1):
            raise InputError(f"this study needs at least {fewest} admitted hospital(s), and has {len(roster)}")
        if leave_sites_out and study.search.select == "best":
            raise InputError('--leave-sites-out has no effect on a study with select = "best", which has no folds')
        with explained("the proposal"):
            proposal = Proposal(
                study=study,
                roster=roster,
                seed=seed,
                leave_sites_out=leave_sites_out,
                site_level=site_level,
                against=against,
            )
        alike = [one for one in self.proposals().values() if one.digest == _repeated(proposal, one.repeat).digest]
        proposal = _repeated(proposal, max((one.repeat + (again or self.is_retired(one)) for one in alike), default=0))
        if proposal.digest not in self.proposals():
            self.store_proposals([proposal])
        return proposal

    def change_roster(self, proposal: Proposal, add: Sequence[str] = (), remove: Sequence[str] = ()) -> Proposal:
        """Propose another roster for a deployment: the latest, less revoked sites, with everyone's present key."""
        self.check_not_retired(proposal)
        with self.lock("register"):
            rosters, members = self.rosters(proposal), self.register().members
            first, latest = rosters[0], rosters[-1]
            for site in remove:
                if site not in latest.members:
                    raise InputError(f"{site!r} is not on the roster{suggestion(site, list(latest.members))}")
                if site in add:
                    raise InputError(f"{site!r} is both to be added and to be removed")
            sites = {*add, *(latest.members.keys() & members.keys())}.difference(remove)
            if not sites:
                raise InputError("the roster would be empty")
            roster = tuple(map(self._member, sorted(sites)))
            if roster == latest.roster:
                raise InputError(f"the roster of {first.label} already has these hospitals, with their present keys")
            changed = _changed(first, roster=roster, continues=first.digest, repeat=len(rosters))
            self.store_proposals([changed])
        return changed


def _repeated(proposal: Proposal, repeat: int) -> Proposal:
    return _changed(proposal, repeat=repeat)


def _changed(proposal: Proposal, **changes: Any) -> Proposal:
    # A plain copy would keep the digest that is cached.
    return Proposal(**{name: getattr(proposal, name) for name in Proposal.model_fields} | changes)
