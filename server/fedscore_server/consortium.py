"""The consortium of Flower nodes: it sends each round's question, and adds up the masked replies."""

import secrets
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

from flwr.app import Message

from fedscore.errors import InputError, RefusalError
from fedscore.federation.fixed_point import MaskedSum, Words, unpack, words_of
from fedscore.federation.flower.message import unwrap
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.messages import Proposal, Question, Refusal, Reply, Standing, printable
from fedscore.federation.privacy.accounting import Allowance, colluders, study_rho
from fedscore.federation.privacy.ledger import StaleNonceError
from fedscore.federation.privacy.release import fixed_scale, series_of
from fedscore.federation.query import Query, Total
from fedscore.federation.rounds import Consortium, Progress
from fedscore.queries import QUERIES
from fedscore.study.bins import Binning
from fedscore_server.transport.link import Link, Waiting

Observer: TypeAlias = Callable[[Consortium, Sequence[Query[Any]], Sequence[Any]], None]
"""Shown each round's queries and their totals."""
_JUST_UNDER = 1 - 1e-9
"""So that rounding in the parts of what is left cannot overdraw it."""


class SitesRefusedError(RefusalError):
    """Some sites will not answer. Those with the same reason share a line."""

    def __init__(self, reasons: Mapping[str, str]) -> None:
        self.reasons = dict(reasons)
        alike = {reason: sorted(site for site in reasons if reasons[site] == reason) for reason in reasons.values()}
        super().__init__("\n".join(sorted(f"{', '.join(sites)}: {reason}" for reason, sites in alike.items())))


def least_left(proposal: Proposal, sites: Iterable[str], standings: Mapping[str, Mapping[str, Standing]]) -> float:
    """The ρ that a study has left at the site that has least. A site that has said nothing has all of it."""
    said = (standings.get(site, {}).get(proposal.digest) for site in sites)
    return min([study_rho(proposal.study), *(each.left for each in said if each and each.left is not None)])


class AskedConsortium(Consortium):
    """A proposal's roster, or some `participants` of it, asked by message. All answer, or there is no total."""

    observer: Observer | None = None

    def __init__(
        self,
        proposal: Proposal,
        progress: Progress | None = None,
        run: str | None = None,
        participants: Iterable[str] | None = None,
    ) -> None:
        super().__init__(proposal.members if participants is None else set(participants), progress)
        self.proposal, self.colluders = proposal, colluders(len(proposal.roster))
        if strangers := sorted(set(self.sites) - proposal.members.keys()):
            raise InputError(f"{strangers[0]} is not on the roster of {proposal.label}")
        if len(self.sites) <= self.colluders:
            raise InputError(f"a question of {proposal.label} needs at least {self.colluders + 1} participant(s)")
        self._run, self._answered = run or secrets.token_hex(16), 0

    @abstractmethod
    def collect(self, question: Question) -> tuple[Reply, Words]:
        """Put a question to every participant with its nonce, and add up the replies."""

    @abstractmethod
    def standings(self) -> Mapping[str, Mapping[str, Standing]]:
        """By site and series: what the sites last said of their nonces and budgets."""

    def remaining(self) -> Allowance:
        """What a private study may still spend on everyone, at the participant that has least left."""
        left = least_left(self.proposal, self.sites, self.standings())
        return replace(self.allowance(self.proposal.study), rho=left * _JUST_UNDER)

    def remaining_at_start(self) -> Allowance:
        """`remaining`, for a job that asks before its first round. It is the same if the job is resumed."""
        return self.remaining()

    def totals(self, queries: Sequence[Query[Any]], binning: Binning | None) -> list[Any]:
        total = self.collect(Question.of(self.proposal, self._run, self._answered + 1, queries, binning, self.sites))
        self._answered += 1
        totals = unpack(*total, queries, binning, len(self.sites), fixed_scale(self.proposal))
        if self.observer:
            self.observer(self, queries, totals)
        return totals


class MaskedConsortium(AskedConsortium):
    """Asks the sites over a Flower grid, checks their signatures, and counts the bytes."""

    def __init__(
        self,
        link: Link,
        proposal: Proposal,
        waiting: Waiting,
        progress: Progress | None = None,
        run: str | None = None,
        participants: Iterable[str] | None = None,
    ) -> None:
        super().__init__(proposal, progress, run, participants)
        self.bytes_sent = self.bytes_received = 0
        self._link, self._waiting = link, waiting

    def standings(self) -> Mapping[str, Mapping[str, Standing]]:
        self._link.await_presence(self.sites, self._waiting)
        return self._link.standings

    def collect(self, question: Question) -> tuple[Reply, Words]:
        series = series_of(question.proposal, [QUERIES[name] for name, _ in question.query_texts if name in QUERIES])
        try:
            return self._collect(question, series, self.nonces(series, again=False))
        except _OutOfTurnError:
            return self._collect(question, series, self.nonces(series, again=True))

    def nonces(self, series: str, *, again: bool) -> dict[str, str]:
        """The participants' nonces for the next question. It is asked `again` if some have given other ones."""
        self._link.await_presence(self.sites, self._waiting)
        return {site: self._link.nonce(site, series) for site in self.sites}

    def _collect(self, question: Question, series: str, nonces: dict[str, str]) -> tuple[Reply, Words]:
        total, reasons, stale = MaskedSum(), dict[str, str](), dict[str, str]()
        frame = Frame.of(question.model_copy(update={"nonces": nonces}))

        def waiting(sites: Sequence[str], waited: float) -> None:
            if reasons:
                raise SitesRefusedError(reasons)
            self._waiting(sites, waited)

        for site, received in self._exchange(frame, self.sites, waiting):
            try:
                reply, words = self._opened(site, received, frame)
                if reply.standing:
                    self._link.note_standing(site, series, reply.standing)
                total.add(site, reply, words)
            except StaleNonceError as refusal:
                self._link.standings.setdefault(site, {})[series], stale[site] = refusal.standing, str(refusal)
            except RefusalError as refusal:
                reasons[site] = str(refusal)
        if reasons:
            raise SitesRefusedError(reasons)
        if stale:
            raise _OutOfTurnError(stale)
        return total.total()

    def each(self, query: Query[Total], sites: Iterable[str]) -> Iterator[tuple[str, Total | RefusalError]]:
        """Ask some sites a query that costs nothing and whose answer is all text. Yield each one's answer or refusal.

        It uses no nonce, so it may come between a question and its retry.
        """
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
            refusal = frame.open(Refusal, identity)
            if refusal.standing and refusal.question == question.digest.hex():
                raise StaleNonceError(refusal.standing)
            raise RefusalError(printable(refusal.reason))
        if (reply := frame.open(Reply, identity)).question != question.digest.hex():
            raise WireError("the reply is a replay: it answers another question")
        return reply, words_of(reply, frame)


class _OutOfTurnError(SitesRefusedError):
    """Some sites refuse only because their nonces are others, which they have now given."""
