"""The base of the coordinator's directory and a site's: a private key, proposals, and a lock for one process."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from fedscore.errors import InputError
from fedscore.federation.health import in_minutes
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal, printable
from fedscore.records import Record, explained
from fedscore.storage import write_files

Stored = TypeVar("Stored", bound=Record)


class Directory(ABC):
    """A folder that only its owner can enter. Commands and the running process communicate through it."""

    record: str
    """The file by which this side's folder is known."""
    made_by: str
    new_key_by: str
    """The commands that make the folder, and that replace its key."""

    def __init__(self, path: Path) -> None:
        if not (path / self.record).is_file():
            raise InputError(f"{path}: not made yet by `fedscore {self.made_by}`; give the right one with --folder")
        self.path = path.resolve()
        self._proposals: dict[Path, Proposal] = {}

    @staticmethod
    def initialise(path: Path, keys: Keys, files: Mapping[str, str | bytes]) -> None:
        """Create the folder, with a key and these files. An existing key is never overwritten."""
        with explained(path):
            if path.exists() and any(path.iterdir()):
                raise InputError(f"{path}: already holds files; give a new folder with --folder")
            path.mkdir(parents=True, exist_ok=True)
            path.chmod(0o700)
        write_files({path / name: content for name, content in {**files, "key.pem": keys.pem()}.items()}, private=True)

    @cached_property
    def keys(self) -> Keys:
        """The private keys in `key.pem`."""
        if lost := self.lost_key():
            raise InputError(lost)
        with explained(path := self.path / "key.pem"):
            return Keys.from_pem(path.read_bytes())

    def lost_key(self) -> str:
        """What to do if `key.pem` is gone; else empty."""
        if (path := self.path / "key.pem").exists():
            return ""
        return f"{path}: is lost. Copy it from a backup, or replace it with `fedscore {self.new_key_by}`"

    def lock(self, name: str, timeout: float = -1) -> FileLock:
        """A named lock that holds between processes."""
        return FileLock(self.path / f"{name}.lock", timeout=timeout, mode=0o600)

    @contextmanager
    def running_lock(self) -> Iterator[None]:
        """Hold the lock that lets only one process run from this folder."""
        try:
            held = self.lock("running", timeout=1).acquire()
        except Timeout:
            raise InputError(f"{self.path}: another process is already running from this folder") from None
        with held:
            yield

    def is_running(self) -> bool:
        """Whether a process holds the running lock."""
        try:
            with self.lock("running", timeout=0):
                return False
        except Timeout:
            return True

    def store_proposals(self, proposals: Iterable[Proposal]) -> None:
        """Save proposals, each under its digest."""
        for proposal in proposals:
            write_record(proposal, self.path / "proposals" / f"{proposal.digest}.json")

    def proposals(self) -> dict[str, Proposal]:
        """Every stored proposal by its digest, the oldest first."""
        paths = sorted((self.path / "proposals").glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
        self._proposals = {path: self._proposals.get(path) or read_record(Proposal, path) for path in paths}
        return {proposal.digest: proposal for proposal in self._proposals.values()}

    def proposed_at(self, proposal: Proposal) -> datetime:
        """When a stored proposal was made, or arrived."""
        return datetime.fromtimestamp(int((self.path / "proposals" / f"{proposal.digest}.json").stat().st_mtime), UTC)

    def proposal(
        self,
        called: str | None,
        *,
        latest: bool = False,
        preferring: Iterable[Callable[[Proposal], bool]] = (),
        option: str = "",
    ) -> Proposal:
        """The one proposal that has this study name or whose digest starts so; given neither, the only one.

        Among several, those that are not retired come first, and then those that pass each test in `preferring`.
        A study whose deployment has had several rosters is known by the first, or if so asked by the `latest`.
        `option` is how the command takes a study, if not as an argument.
        """
        known = list(self.proposals().values())
        found = [
            one for one in known if not called or called in (one.study.name, one.label) or one.digest.startswith(called)
        ]
        for test in (lambda one: not self.is_retired(one), *preferring):
            found = list(filter(test, found)) or found
        if len({one.deployment for one in found}) == 1:
            return (max if latest else min)(found, key=_roster_number)
        if found:
            raise InputError(
                "\n  ".join(["give the code of one study:", *(self._choice(one, option) for one in found)])
            )
        listing = ", ".join(one.label for one in known)
        raise InputError(f"no study {called!r} among {listing}" if known else "no study has been proposed yet")

    def _choice(self, proposal: Proposal, option: str) -> str:
        about = f"{printable(proposal.study.name)}, proposed on {in_minutes(self.proposed_at(proposal))}"
        roster = f", a new roster for {proposal.deployment[:8]}" if proposal.continues else ""
        return f"{option} {proposal.code}   {about}{roster}".lstrip()

    def deployed_proposal(self, called: str | None, *or_else: Callable[[Proposal], bool]) -> Proposal:
        """`proposal`, for a command that is about a deployed score."""
        return self.proposal(called, preferring=[self.is_deployed, *or_else], option="--study")

    @abstractmethod
    def is_deployed(self, proposal: Proposal) -> bool:
        """Whether a score has been deployed for a study."""

    def retired(self) -> tuple[str, ...]:
        """The studies that have ended for good, each by the digest of its first proposal."""
        return tuple(sorted(path.name for path in self.path.glob(f"retired/{'[0-9a-f]' * 64}")))

    def is_retired(self, proposal: Proposal) -> bool:
        return (self.path / "retired" / proposal.deployment).exists()

    def retire(self, proposal: Proposal) -> None:
        """Record that a study has ended for good, under every roster."""
        write_files({self.path / "retired" / proposal.deployment: ""}, private=True)

    def check_not_retired(self, proposal: Proposal) -> None:
        if self.is_retired(proposal):
            raise InputError(f"{proposal.label} is retired; to take it up again, it must be proposed afresh")

    def rosters(self, proposal: Proposal) -> list[Proposal]:
        """The stored proposals that share this one's deployment, the oldest roster first."""
        alike = (one for one in self.proposals().values() if one.deployment == proposal.deployment)
        return sorted(alike, key=_roster_number)


def _roster_number(proposal: Proposal) -> int:
    return proposal.repeat if proposal.continues else 0


def read_record(kind: type[Stored], path: Path) -> Stored:
    """Read and check a record's JSON file."""
    with explained(path):
        return kind.model_validate_json(path.read_text(encoding="utf-8-sig"))


def write_record(record: Record, path: Path) -> None:
    """Write a record where only its owner can read it."""
    write_files({path: record.to_json()}, private=True)
