"""What the coordinator's folder and a hospital's have in common: a key, and one running process."""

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
    """Commands and the running process meet only in here, and only its owner can enter."""

    def __init__(self, path: Path, command: str) -> None:
        if not (path / "key.pem").is_file():
            raise InputError(f"{path}: not made yet by `fedscore {command}`; give the right one with --folder")
        self.path = path.resolve()
        self._proposals: dict[Path, Proposal] = {}

    @staticmethod
    def initialise(path: Path, keys: Keys, files: Mapping[str, str | bytes]) -> None:
        """Make a folder. A key is never written over."""
        with explained(path):
            if path.exists() and any(path.iterdir()):
                raise InputError(f"{path}: already holds files; give a new folder with --folder")
            path.mkdir(parents=True, exist_ok=True)
            path.chmod(0o700)
        write_files({path / name: content for name, content in {**files, "key.pem": keys.pem()}.items()}, private=True)

    @cached_property
    def keys(self) -> Keys:
        with explained(self.path / "key.pem"):
            return Keys.from_pem((self.path / "key.pem").read_bytes())

    def lock(self, name: str, timeout: float = -1) -> FileLock:
        return FileLock(self.path / f"{name}.lock", timeout=timeout, mode=0o600)

    @contextmanager
    def running_lock(self) -> Iterator[None]:
        """Be the one process that runs from this folder."""
        try:
            held = self.lock("running", timeout=1).acquire()
        except Timeout:
            raise InputError(f"{self.path}: another process is already running from this folder") from None
        with held:
            yield

    def is_running(self) -> bool:
        try:
            with self.lock("running", timeout=0):
                return False
        except Timeout:
            return True

    def store_proposals(self, proposals: Iterable[Proposal]) -> None:
        for proposal in proposals:
            write_record(proposal, self.path / "proposals" / f"{proposal.digest}.json")

    def proposals(self) -> dict[str, Proposal]:
        """Every proposal by the digest of what it holds, the oldest first."""
        paths = sorted((self.path / "proposals").glob("*.json"), key=lambda path: path.stat().st_mtime_ns)
        self._proposals = {path: self._proposals.get(path) or read_record(Proposal, path) for path in paths}
        return {proposal.digest: proposal for proposal in self._proposals.values()}

    def proposal(self, called: str | None) -> Proposal:
        """The one proposal that has this study name or whose digest starts so; given neither, the only one."""
        known = list(self.proposals().values())
        found = [one for one in known if not called or called == one.study.name or one.digest.startswith(called)]
        if len(found) == 1:
            return found[0]
        if found:
            raise InputError(f"give the code of one study: {', '.join(one.label for one in found)}")
        listing = ", ".join(one.label for one in known)
        raise InputError(f"no study {called!r} among {listing}" if known else "no study has been proposed yet")


def read_record(kind: type[Stored], path: Path) -> Stored:
    with explained(path):
        return kind.model_validate_json(path.read_text(encoding="utf-8-sig"))


def write_record(record: Record, path: Path) -> None:
    """Write a record where only its owner can read it."""
    write_files({path: record.to_json()}, private=True)
