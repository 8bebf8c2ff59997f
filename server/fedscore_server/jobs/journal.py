"""Totals kept on disk, so that a restarted coordinator replays a run up to where it was and goes on."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fedscore.errors import FedscoreError
from fedscore.federation.directory import read_record, write_record
from fedscore.federation.fixed_point import Words, words_of
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Proposal, Question, Reply
from fedscore.federation.privacy.accounting import Allowance
from fedscore.federation.rounds import Progress
from fedscore.records import Record
from fedscore.storage import write_files
from fedscore_server.consortium import MaskedConsortium
from fedscore_server.transport.link import Link, Waiting


class Nonces(Record):
    """The nonces with which a round's question was sent."""

    format: Literal[1] = 1
    sites: dict[str, str]


class Budget(Record):
    """What the study had left when the run started."""

    format: Literal[1] = 1
    rho: float


class JournalledConsortium(MaskedConsortium):
    """Writes each round's nonces to disk before its question leaves, and its total before the next starts.

    So a question that was cut off is sent again to the byte, and a site that has answered it is not charged twice.
    """

    def __init__(
        self,
        link: Link,
        proposal: Proposal,
        waiting: Waiting,
        progress: Progress | None,
        run: str,
        journal: Path,
        participants: Iterable[str] | None = None,
    ) -> None:
        super().__init__(link, proposal, waiting, progress, run, participants)
        self._journal, self._kept = journal, 0

    @property
    def _path(self) -> Path:
        return self._journal / f"{self._kept + 1:06}"

    def remaining_at_start(self) -> Allowance:
        if not (path := self._journal / "budget.json").exists():
            write_record(Budget(rho=self.remaining().rho), path)
        return replace(self.allowance(self.proposal.study), rho=read_record(Budget, path).rho)

    def nonces(self, series: str, *, again: bool) -> dict[str, str]:
        path = self._path.with_suffix(".nonces")
        if again or not path.exists():
            write_record(Nonces(sites=super().nonces(series, again=again)), path)
        return read_record(Nonces, path).sites

    def collect(self, question: Question) -> tuple[Reply, Words]:
        digest = Frame.of(question).digest.hex()
        if self._path.exists():
            frame = Frame.read(self._path.read_bytes())
            if not frame.is_from(self._link.keys.identity):
                raise FedscoreError("the job's journal is not signed by the present key, so it must be run afresh")
            total = frame.claim(Reply)
            if total.question != digest:
                raise FedscoreError("the job no longer asks what its journal records, so it must be run afresh")
            words = words_of(total, frame)
        else:
            total, words = super().collect(question)
            stored = Frame.of(total.model_copy(update={"question": digest}), words.tobytes())
            write_files({self._path: stored.seal(self._link.keys)}, private=True)
        self._kept += 1
        return total, words
