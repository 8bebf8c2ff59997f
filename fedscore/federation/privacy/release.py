"""The release path. Whatever a hospital works out from its patients leaves through `release`, and no other way."""

import hashlib
from abc import ABC, abstractmethod
from collections.abc import Set
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from fedscore.errors import RefusalError
from fedscore.federation.fixed_point import Words, pack
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal, Question, Refusal, Reply
from fedscore.federation.privacy.needs import Needs, needs_of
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


class Session(ABC):
    """What one question is answered from, in a study or in monitoring, and what is kept of the answer."""

    proposal: Proposal
    site: Site
    masks: Masks
    deployed_terms: Set[Term] = frozenset()
    earlier_reply = b""
    """What was sent for this very question before, if it is being tried again."""

    def enter_in_history(self, policy: Policy) -> None:  # noqa: B027
        """Enter the question in the hospital's history, or refuse it for what has been released before."""

    def check_patients(self, policy: Policy) -> None:  # noqa: B027
        """Refuse for a reason that lies in the site's own patients."""

    def keep_answer(self) -> None:  # noqa: B027
        """Store whatever it takes to give the same answer again, before its masks are tied to it."""

    @abstractmethod
    def commit(self, sent: bytes) -> None:
        """Store whatever must outlive a crash once this reply has left."""


class Responder(Protocol):
    """What `release` needs of a hospital."""

    name: str
    keys: Keys

    def open(self, received: bytes) -> OpenedQuestion: ...

    def session(self, asked: OpenedQuestion) -> Session: ...

    def policy(self) -> Policy: ...

    def reserve_masks(self, question: bytes, words: Words) -> None: ...

    def audit(self, received: bytes, sent: bytes) -> None: ...


def release(hospital: Responder, received: bytes) -> bytes:
    """The signed reply to a question, or a refusal. Either is in the audit log before it is returned."""
    try:
        asked = hospital.open(received)
        session = hospital.session(asked)
        policy = hospital.policy()
        policy.judge(asked.question, asked.needs, session.proposal, session.deployed_terms)
        sent = session.earlier_reply or _masked_reply(hospital, asked, session, policy)
    except RefusalError as refusal:
        sent = Frame.of(Refusal.of(_digest(received), refusal)).seal(hospital.keys)
    hospital.audit(received, sent)
    return sent


def _masked_reply(hospital: Responder, asked: OpenedQuestion, session: Session, policy: Policy) -> bytes:
    """A new reply: enter the question in the history, answer, bound, mask, and store what must outlive a crash."""
    session.enter_in_history(policy)
    reply, words = _bounded_answer(hospital.name, asked, session, policy)
    if len(words):
        policy.limit("most_sums", len(words) - 1)
        session.keep_answer()
        hospital.reserve_masks(asked.digest, words)
        session.masks.apply(words, asked.digest)
    sent = Frame.of(reply, words.view(np.uint8).data).seal(hospital.keys)
    session.commit(sent)
    return sent


def _bounded_answer(name: str, asked: OpenedQuestion, session: Session, policy: Policy) -> tuple[Reply, Words]:
    """The answers in fixed point. Of an error, only a refusal's text may leave, since any other may quote a patient."""
    binning = asked.question.binning
    try:
        session.check_patients(policy)
        return pack(session.site.answers(asked.queries, binning), asked.digest, binning, len(session.proposal.roster))
    except RefusalError:
        raise
    except Exception as error:
        log_failure(f"{name} could not answer round {asked.question.round}", error)
        raise RefusalError("it could not work out an answer; the reason is in its own log") from None


def _digest(received: bytes) -> bytes:
    try:
        return Frame.read(received).digest
    except WireError:
        return hashlib.sha256(b"").digest()
