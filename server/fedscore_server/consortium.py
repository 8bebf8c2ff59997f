"""The consortium that procedures ask when the sites are Flower nodes: masked replies in, totals out."""

import secrets
from collections.abc import Sequence
from typing import Any

from fedscore.errors import RefusalError
from fedscore.queries.query import Query
from fedscore.queries.rounds import Consortium, Progress
from fedscore.study.grid import Grid
from fedscore.wire.frames import Frame, WireError
from fedscore.wire.messages import Proposal, Question, Refusal, Reply
from fedscore.wire.sums import Tally, Words, unpack, words_of
from fedscore_client.parcel import unwrap
from fedscore_server.link import Link, Waiting


class MaskedConsortium(Consortium):
    """One run of an approved proposal. Every total comes from every site on its roster, or not at all."""

    def __init__(
        self, link: Link, proposal: Proposal, waiting: Waiting, progress: Progress | None = None, run: str | None = None
    ) -> None:
        super().__init__(proposal.members, progress)
        self.proposal = proposal
        self.bytes_sent = self.bytes_received = 0
        self._link, self._waiting = link, waiting
        self._run, self._answered = run or secrets.token_hex(16), 0

    def totals(self, queries: Sequence[Query[Any]], grid: Grid | None) -> list[Any]:
        question = Question.of(self.proposal, self._run, self._answered + 1, queries, grid)
        try:
            total = self.collect(Frame.of(question), question.round)
        except RefusalError:
            # Some sites have answered this round and some have not, so any further question starts a new run.
            self._run, self._answered = secrets.token_hex(16), 0
            raise
        self._answered += 1
        return unpack(*total, queries, grid, len(self.sites))

    def collect(self, question: Frame, round: int) -> tuple[Reply, Words]:
        """Put a question to every site, and add up the replies."""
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
                    raise RefusalError(reply.reason)
                if reply.question != question.digest.hex():
                    raise WireError(f"the reply is a replay: it does not answer round {round}")
                tally.add(site, reply, words_of(reply, frame))
            except RefusalError as refusal:
                refusals.setdefault(str(refusal), []).append(site)
        stop_if_refused()
        return tally.total()
