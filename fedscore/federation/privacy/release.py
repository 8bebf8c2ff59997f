"""The release path. Whatever a hospital works out from its patients leaves through `release`, and no other way."""

import hashlib
from abc import ABC
from collections import defaultdict
from collections.abc import Iterator, Sequence, Set
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.fixed_point import Words, pack
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal, Question, Refusal, Reply, Standing
from fedscore.federation.privacy.accounting import colluders
from fedscore.federation.privacy.accounts import account_name
from fedscore.federation.privacy.bounded import BoundedQuery, KeptQuery, Noise, noised_answers
from fedscore.federation.privacy.contributions import SCALE
from fedscore.federation.privacy.ledger import Charge, Ledger, StaleNonceError, Turn
from fedscore.federation.privacy.needs import Needs, needs_of
from fedscore.federation.privacy.noise import Source
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.query import Query
from fedscore.federation.secure_aggregation import Masks
from fedscore.federation.service import log_failure
from fedscore.federation.site import Site
from fedscore.terms import Term


@dataclass(frozen=True, eq=False)
class OpenedQuestion:
    """A question whose signature has been checked, and whose queries are all registered."""

    question: Question
    digest: bytes
    queries: list[Query[Any]]

    @cached_property
    def needs(self) -> Needs:
        """Worked out once for all the simulated sites in a process."""
        return needs_of(self.queries, self.question.binning)

    @cached_property
    def content(self) -> str:
        """A hash of what is asked, without the keys, the run and the nonces. Simulated noise rests on it."""
        asked = self.question.model_dump_json(include={"round", "binning_text", "query_texts", "participants"})
        return hashlib.sha256(asked.encode()).hexdigest()


class Session(ABC):
    """What one question is answered from, in a study or in monitoring, and what it is charged to."""

    proposal: Proposal
    site: Site
    account: str
    """The name of the account that pays, and under which `Site.kept` is stored."""
    snapshot = ""
    """The account's stored patients, if those are the site's."""
    deployed_terms: Set[Term] = frozenset()

    def counters(self, query: BoundedQuery[Any]) -> Sequence[str]:
        """The account's counters that a query charges. No patient is under two counters, but for "all"."""
        return (query.part,)

    def site_without_patients(self) -> Site:
        """What a query that reads no patient is answered from."""
        site = self.site
        return Site(site.name, site.cohort.take(np.zeros(0, np.int64)), site.study, site.seed)

    def check_patients(self, policy: Policy) -> None:  # noqa: B027
        """Refuse for a reason that lies in the site's own patients. In a private study, only the unit check may."""

    def keep_answer(self) -> None:  # noqa: B027
        """Store whatever of its own must outlive a crash. The ledger's transaction follows, and may yet refuse."""


class Responder(Protocol):
    """What `release` needs of a hospital."""

    name: str
    keys: Keys
    ledger: Ledger

    def open(self, received: bytes) -> OpenedQuestion: ...

    def approved(self, digest: str) -> Proposal: ...

    def session(self, asked: OpenedQuestion) -> Session: ...

    def policy(self) -> Policy: ...

    def source(self, proposal: Proposal, purpose: str) -> Source: ...

    def masks(self, proposal: Proposal, participants: tuple[str, ...]) -> Masks: ...

    def audit(self, received: bytes, sent: bytes) -> None: ...


def series_of(proposal: str, queries: Sequence[Query[Any] | type[Query[Any]]]) -> str:
    """The series whose nonce a question carries. Monitoring has its own, since it goes on between a study's rounds."""
    return account_name(proposal, deployment=any(query.stage == "monitoring" for query in queries))


def fixed_scale(proposal: Proposal) -> float | None:
    """The fixed-point scale of a private study's sums, which rests on no count of patients."""
    return SCALE if proposal.study.is_private else None


def release(hospital: Responder, received: bytes) -> bytes:
    """The signed reply to a question, or a refusal. Either is in the audit log before it is returned.

    Any other error is logged there as a question with no reply, and raised.
    """
    try:
        sent = _reply(hospital, hospital.open(received))
    except RefusalError as refusal:
        standing = refusal.standing if isinstance(refusal, StaleNonceError) else None
        sent = Frame.of(Refusal.of(_digest(received), refusal, standing)).seal(hospital.keys)
    except Exception:
        with suppress(FedscoreError):
            hospital.audit(received, b"")
        raise
    hospital.audit(received, sent)
    return sent


def _reply(hospital: Responder, asked: OpenedQuestion) -> bytes:
    """Check the approval, the nonce and the policy. A retry then gets its stored bytes."""
    question = asked.question
    hospital.approved(question.proposal)
    nonce = (question.nonces or {}).get(hospital.name, "")
    turn = Turn(series_of(question.proposal, asked.queries), nonce, asked.digest)
    earlier = hospital.ledger.earlier_reply(turn) if nonce else b""
    session, policy = hospital.session(asked), hospital.policy()
    if hospital.name not in question.among(session.proposal):
        raise RefusalError("it is not among the question's participants")
    policy.judge(question, asked.needs, session.proposal, session.deployed_terms)
    return earlier or _new_reply(hospital, asked, session, policy, turn)


def _new_reply(hospital: Responder, asked: OpenedQuestion, session: Session, policy: Policy, turn: Turn) -> bytes:
    """Check the budget, answer with noise, mask, and commit to the ledger."""
    ledger, site, charge = hospital.ledger, session.site, _charge(session, asked.queries)
    if charge.counters:
        ledger.earlier_reply(turn)
        ledger.check(charge, policy.most_epsilon)
    # A free question could otherwise run the unit check a second time, after a restore has lost its result.
    if charge.counters or not session.proposal.study.is_private:
        with _errors_kept_at_site(hospital, asked):
            session.check_patients(policy)
    site.kept = (kept := ledger.kept(charge.account)).copy()
    try:
        reply, words = _noised_answer(hospital, asked, session, policy)
    except RefusalError:
        # A later query may have failed because of what an earlier one kept, which the refusal would show for free.
        if charge.counters and any(isinstance(query, KeptQuery) for query in asked.queries):
            ledger.commit(turn, charge, kept, policy.most_epsilon, lambda standing: b"")
        raise

    def sealed(standing: Standing | None) -> bytes:
        return Frame.of(reply.model_copy(update={"standing": standing}), words.view(np.uint8).data).seal(hospital.keys)

    session.keep_answer()
    if not (turn.nonce or charge.counters or len(words)):
        return sealed(None)
    hospital.masks(session.proposal, asked.question.among(session.proposal)).apply(words, asked.digest)
    return ledger.commit(turn, charge, site.kept, policy.most_epsilon, sealed)


def _charge(session: Session, queries: Sequence[Query[Any]]) -> Charge:
    counters = defaultdict[str, Fraction](Fraction)
    for query in queries:
        if isinstance(query, BoundedQuery) and query.rho:
            if not (names := session.counters(query)):
                raise RefusalError("the question is about no patients that can be charged")
            for name in names:
                counters[name] += Fraction(query.rho)
    return Charge(session.account, dict(counters), session.snapshot)


def _noised_answer(hospital: Responder, asked: OpenedQuestion, session: Session, policy: Policy) -> tuple[Reply, Words]:
    """The answers, with this site's share of the noise, in fixed point."""
    proposal, binning = session.proposal, asked.question.binning
    sites = len(asked.question.among(proposal))
    noise = Noise(hospital.source(proposal, asked.content), sites - colluders(len(proposal.roster)))
    with _errors_kept_at_site(hospital, asked):
        answers = []
        for query in asked.queries:
            site = session.site if query.reads_patients else session.site_without_patients()
            answers += noised_answers(site, [query], binning, noise)
        reply, words = pack(answers, asked.digest, binning, sites, fixed_scale(proposal))
    policy.limit("most_sums", len(words) - 1)
    return reply, words


@contextmanager
def _errors_kept_at_site(hospital: Responder, asked: OpenedQuestion) -> Iterator[None]:
    """Of an error, only a refusal's text may leave, since any other may quote a patient."""
    try:
        yield
    except RefusalError:
        raise
    except Exception as error:
        log_failure(f"{hospital.name} could not answer round {asked.question.round}", error)
        raise RefusalError("it could not work out an answer; the reason is in its own log") from None


def _digest(received: bytes) -> bytes:
    try:
        return Frame.read(received).digest
    except WireError:
        return hashlib.sha256(b"").digest()
