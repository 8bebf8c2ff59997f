"""The consortium that procedures ask when the sites are Flower nodes: masked replies in, totals out."""

import hashlib
import secrets
from abc import abstractmethod
from collections.abc import Sequence
from typing import Any

from fedscore.errors import FedscoreError, RefusalError
from fedscore.queries.query import Query
from fedscore.queries.rounds import Consortium, Progress
from fedscore.study.grid import Grid
from fedscore.wire.frames import Frame, WireError
from fedscore.wire.messages import Proposal, Question, Refusal, Reply, printable
from fedscore.wire.sums import Tally, Words, unpack, words_of
from fedscore_client.parcel import unwrap
from fedscore_server.transport.link import Link, Waiting


class AskedConsortium(Consortium):
    """The roster of an approved proposal. Every total comes from every site on it, or not at all."""

    def __init__(self, proposal: Proposal, progress: Progress | None = None, run: str | None = None) -> None:
        super().__init__(proposal.members, progress)
        self.proposal = proposal
        self._run, self._answered = run or secrets.token_hex(16), 0
        self._grid: Grid | None = None

    @abstractmethod
    def collect(self, question: Frame) -> tuple[Reply, Words]:
        """Put a question to every site, and add up the replies."""

    def totals(self, queries: Sequence[Query[Any]], grid: Grid | None) -> list[Any]:
        if self._grid is not None and grid is not self._grid and grid != self._grid:
            self._next_run()
        self._grid = grid
        question = Question.of(self.proposal, self._run, self._answered + 1, queries, grid)
        try:
            total = self.collect(Frame.of(question))
        except FedscoreError:
            self._next_run()
            raise
        self._answered += 1
        return unpack(*total, queries, grid, len(self.sites))

    def _next_run(self) -> None:
        """Sites hold a run to one grid and to unbroken rounds, so another grid or a failed round starts another."""
        self._run, self._answered = hashlib.sha256(self._run.encode()).hexdigest()[:32], 0


class MaskedConsortium(AskedConsortium):
    """Asks over a Flower grid, and counts the bytes."""

    def __init__(
        self, link: Link, proposal: Proposal, waiting: Waiting, progress: Progress | None = None, run: str | None = None
    ) -> None:
        super().__init__(proposal, progress, run)
        self.bytes_sent = self.bytes_received = 0
        self._link, self._waiting = link, waiting

    def collect(self, question: Frame) -> tuple[Reply, Words]:
        data, tally = question.seal(self._link.keys), Tally()
        refusals: dict[str, list[str]] = {}

        def stop_if_refused() -> None:
            if refusals:
                lines = sorted(f"{', '.join(sorted(sites))}: {reason}" for reason, sites in refusals.items())
                raise RefusalError("\n".join(lines))

        def waiting(sites: Sequence[str], waited: float) -> None:
            stop_if_refused()
            self._waiting(sites, waited)

        for site, message in self._link.gather(self.sites, data, waiting):
            try:
                received = unwrap(message)
                self.bytes_sent += len(data)
                self.bytes_received += len(received)
                frame, identity = Frame.read(received), self.proposal.members[site].identity
                reply = frame.open(Refusal, identity) if frame.holds(Refusal) else frame.open(Reply, identity)
                if isinstance(reply, Refusal):
                    raise RefusalError(printable(reply.reason))
                if reply.question != question.digest.hex():
                    raise WireError("the reply is a replay: it answers another question")
                tally.add(site, reply, words_of(reply, frame))
            except RefusalError as refusal:
                refusals.setdefault(str(refusal), []).append(site)
        stop_if_refused()
        return tally.total()
