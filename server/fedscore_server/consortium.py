"""The consortium of Flower nodes: it sends each round's question, and adds up the masked replies."""

import hashlib
import secrets
from abc import abstractmethod
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from flwr.app import Message

from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.fixed_point import MaskedSum, Words, unpack, words_of
from fedscore.federation.flower.message import unwrap
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.messages import Proposal, Question, Refusal, Reply, printable
from fedscore.federation.query import Query, Total
from fedscore.federation.rounds import Consortium, Progress
from fedscore.study.bins import Binning
from fedscore_server.transport.link import Link, Waiting


class SitesRefusedError(RefusalError):
    """Some sites will not answer. Those with the same reason share a line."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        self.reasons = dict(reasons)
        alike = {reason: sorted(site for site in reasons if reasons[site] == reason) for reason in reasons.values()}
        super().__init__("\n".join(sorted(f"{', '.join(sites)}: {reason}" for reason, sites in alike.items())))


class AskedConsortium(Consortium):
    """The sites of an approved proposal, asked by message. A total comes from all of them, or not at all."""

    def __init__(self, proposal: Proposal, progress: Progress | None = None, run: str | None = None) -> None:
        super().__init__(proposal.members, progress)
        self.proposal = proposal
        self._run, self._answered = run or secrets.token_hex(16), 0
        self._binning: Binning | None = None

    @abstractmethod
    def collect(self, question: Frame) -> tuple[Reply, Words]:
        """Put a question to every site, and add up the replies."""

    def totals(self, queries: Sequence[Query[Any]], binning: Binning | None) -> list[Any]:
        if self._binning is not None and binning is not self._binning and binning != self._binning:
            self._next_run()
        self._binning = binning
        question = Question.of(self.proposal, self._run, self._answered + 1, queries, binning)
        try:
            total = self.collect(Frame.of(question))
        except FedscoreError:
            self._next_run()
            raise
        self._answered += 1
        return unpack(*total, queries, binning, len(self.sites))

    def _next_run(self) -> None:
        """Start another run. Sites bind a run to one binning and to consecutive rounds, so a change needs one."""
        self._run, self._answered = hashlib.sha256(self._run.encode()).hexdigest()[:32], 0


class MaskedConsortium(AskedConsortium):
    """Asks the sites over a Flower grid, checks their signatures, and counts the bytes."""

    def __init__(
        self, link: Link, proposal: Proposal, waiting: Waiting, progress: Progress | None = None, run: str | None = None
    ) -> None:
        super().__init__(proposal, progress, run)
        self.bytes_sent = self.bytes_received = 0
        self._link, self._waiting = link, waiting

    def collect(self, question: Frame) -> tuple[Reply, Words]:
        total, reasons = MaskedSum(), dict[str, str]()

        def waiting(sites: Sequence[str], waited: float) -> None:
            if reasons:
                raise SitesRefusedError(reasons)
            self._waiting(sites, waited)

        for site, received in self._exchange(question, self.sites, waiting):
            try:
                total.add(site, *self._opened(site, received, question))
            except RefusalError as refusal:
                reasons[site] = str(refusal)
        if reasons:
            raise SitesRefusedError(reasons)
        return total.total()

    def each(self, query: Query[Total], sites: Iterable[str]) -> Iterator[tuple[str, Total | RefusalError]]:
        """Ask some sites a query whose answer is all text, and yield each one's answer or refusal as it comes."""
        question = Frame.of(Question.of(self.proposal, secrets.token_hex(16), 1, [query], None))
        for site, received in self._exchange(question, sites, self._waiting):
            try:
                yield site, unpack(*self._opened(site, received, question), [query], None, len(self.sites))[0]
            except RefusalError as refusal:
                yield site, refusal

    def _exchange(self, question: Frame, sites: Iterable[str], waiting: Waiting) -> Iterator[tuple[str, Message]]:
        data = question.seal(self._link.keys)
        for site, message in self._link.gather(sites, data, waiting):
            self.bytes_sent += len(data)
            yield site, message

    def _opened(self, site: str, message: Message, question: Frame) -> tuple[Reply, Words]:
        """A site's reply, if the site signed it and it answers this question; else its refusal is raised."""
        received = unwrap(message)
        self.bytes_received += len(received)
        frame, identity = Frame.read(received), self.proposal.members[site].identity
        if frame.holds(Refusal):
            raise RefusalError(printable(frame.open(Refusal, identity).reason))
        if (reply := frame.open(Reply, identity)).question != question.digest.hex():
            raise WireError("the reply is a replay: it answers another question")
        return reply, words_of(reply, frame)
