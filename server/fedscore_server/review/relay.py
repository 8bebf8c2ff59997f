"""Asking the hospitals from another of the operator's processes, by way of the running coordinator."""

import time
from contextlib import suppress

from fedscore.errors import FedscoreError, RefusalError
from fedscore.queries.rounds import Progress
from fedscore.storage import write_files
from fedscore.wire.frames import Frame
from fedscore.wire.messages import Proposal, Question, Refusal, Reply
from fedscore.wire.sums import Words, words_of
from fedscore_server.consortium import AskedConsortium, MaskedConsortium
from fedscore_server.jobs.queue import tickets
from fedscore_server.seat import Seat
from fedscore_server.transport.link import Link, give_up_after

PATIENCE_SECONDS = 60
"""Somebody is waiting at a screen, so a silent site is an error here and not a pause."""


class RelayedConsortium(AskedConsortium):
    """Leaves each question in the coordinator's folder, and waits there for the total."""

    def __init__(self, seat: Seat, proposal: Proposal, progress: Progress | None = None) -> None:
        super().__init__(proposal, progress)
        self._seat = seat

    def collect(self, question: Frame) -> tuple[Reply, Words]:
        seat, asked = self._seat, self._seat.path / "relay" / f"{question.digest.hex()}.question"
        answered = asked.with_suffix(".total")
        if busy := [one.number for one in tickets(seat) if not one.state().over]:
            raise FedscoreError(f"the coordinator is busy with job {busy[0]}; try again when that is over")
        write_files({asked: question.seal(seat.keys)}, private=True)
        try:
            while not answered.exists():
                if not seat.is_running():
                    raise FedscoreError("the coordinator is not running; start it with `fedscore server start`")
                time.sleep(0.005)
            frame = Frame.read(answered.read_bytes())
        finally:
            asked.unlink(missing_ok=True)
            answered.unlink(missing_ok=True)
        if frame.holds(Refusal):
            raise RefusalError(frame.claim(Refusal).reason)
        total = frame.claim(Reply)
        return total, words_of(total, frame)


def pass_on(seat: Seat, link: Link) -> None:
    """Put any waiting questions to the hospitals."""
    for asked in (seat.path / "relay").glob("*.question"):
        with suppress(FileNotFoundError):
            question = Frame.read(asked.read_bytes())
            asked.unlink()
            try:
                proposal = seat.proposal(question.open(Question, seat.keys.identity).proposal)
                seat.check_roster(proposal)
                total, words = MaskedConsortium(link, proposal, give_up_after(PATIENCE_SECONDS)).collect(question)
                answer = Frame.of(total, words.tobytes())
            except FedscoreError as error:
                answer = Frame.of(Refusal.of(question.digest, error))
            write_files({asked.with_suffix(".total"): answer.seal(seat.keys)}, private=True)
