"""Totals kept on disk, so that a restarted coordinator replays a run up to where it was and goes on."""

from pathlib import Path

from fedscore.errors import FedscoreError
from fedscore.federation.fixed_point import Words, words_of
from fedscore.federation.frames import Frame
from fedscore.federation.messages import Proposal, Reply
from fedscore.federation.rounds import Progress
from fedscore.storage import write_files
from fedscore_server.consortium import MaskedConsortium
from fedscore_server.transport.link import Link, Waiting


class JournalledConsortium(MaskedConsortium):
    """Writes each round's total to disk before the next starts, so a site need keep only its last reply."""

    def __init__(
        self, link: Link, proposal: Proposal, waiting: Waiting, progress: Progress, run: str, journal: Path
    ) -> None:
        super().__init__(link, proposal, waiting, progress, run)
        self._journal, self._kept = journal, 0

    def collect(self, question: Frame) -> tuple[Reply, Words]:
        path = self._journal / f"{self._kept + 1:06}"
        if path.exists():
            frame = Frame.read(path.read_bytes())
            total = frame.open(Reply, self._link.keys.identity)
            if total.question != question.digest.hex():
                raise FedscoreError("the job no longer asks what its journal records, so it must be run afresh")
            words = words_of(total, frame)
        else:
            total, words = super().collect(question)
            write_files({path: Frame.of(total, words.tobytes()).seal(self._link.keys)}, private=True)
        self._kept += 1
        return total, words
