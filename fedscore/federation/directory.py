"""The base of the coordinator's directory and a site's: a private key, proposals, and a lock for one process."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import TypeVar

from filelock import FileLock, Timeout

from fedscore.errors import InputError
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal
from fedscore.records import Record, explained
from fedscore.storage import write_files

Stored = TypeVar("Stored", bound=Record)


class Directory:
    """A folder that only its owner can enter. Commands and the running process communicate through it."""

    def __init__(self, path: Path, command: str) -> None:
        if not (path / "key.pem").is_file():
            raise InputError(f"{path}: not made yet by `fedscore {command}`; give the right one with --folder")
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
        with explained(self.path / "key.pem"):
            return Keys.from_pem((self.path / "key.pem").read_bytes())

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

    def proposal(self, called: str | None, *, latest: bool = False) -> Proposal:
        """The one proposal that has this study name or whose digest starts so; given neither, the only one.

        A study whose deployment has had several rosters is known by the first, or if so asked by the `latest`.
        """
        known = list(self.proposals().values())
        found = [one for one in known if not called or called == one.study.name or one.digest.startswith(called)]
        if len({one.deployment for one in found}) == 1:
            found = [(max if latest else min)(found, key=_roster_number)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"give the code of one study: {', '.join(one.label for one in found)}")
        listing = ", ".join(one.label for one in known)
        raise InputError(f"no study {called!r} among {listing}" if known else "no study has been proposed yet")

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
