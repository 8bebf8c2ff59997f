"""The base class of real and simulated hospitals, which turns a received message into a reply."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache

from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Held, OtherVersion, Presence, Proposal, Question, RollCall, Stance, version_of
from fedscore.federation.privacy.ledger import Ledger
from fedscore.federation.privacy.noise import Source
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.privacy.release import OpenedQuestion, Session, release
from fedscore.federation.secure_aggregation import Masks
from fedscore.federation.site import Site
from fedscore.queries import QUERIES
from fedscore.version import __version__
from fedscore_client.runs import StudySession
from fedscore_client.snapshot import Snapshot


class UnknownCoordinatorError(FedscoreError):
    """A roll call comes from a key that the hospital has not accepted. It gets no reply."""

    def __init__(self) -> None:
        super().__init__("the coordinator signs with another key; if it has a new one, see `fedscore client accept`")


class Hospital(ABC):
    """Answers roll calls, and hands every other message to `release`. A subclass says where its records are kept."""

    def __init__(self, name: str, keys: Keys, coordinator: str, ledger: Ledger) -> None:
        self.name, self.keys, self.coordinator, self.ledger = name, keys, coordinator, ledger
        self._site: tuple[tuple[str, str], Site] | None = None
        self._masks: tuple[tuple[str, ...], Masks] | None = None

    @abstractmethod
    def policy(self) -> Policy:
        """The policy as it stands now."""

    @abstractmethod
    def stances(self, arrived: tuple[Proposal, ...]) -> dict[str, Stance]:
        """Store new proposals, and give the hospital's decision on each that it has seen."""

    @abstractmethod
    def approved(self, digest: str) -> Proposal:
        """A proposal that the hospital has approved, or a refusal."""

    @abstractmethod
    def patients(self, proposal: Proposal, run: str) -> Snapshot:
        """The patients for a run of a proposal, or a refusal."""

    @abstractmethod
    def source(self, proposal: Proposal, purpose: str) -> Source:
        """Where its noise comes from."""

    def receive_scores(self, arrived: Mapping[str, str]) -> dict[str, str]:
        """Store finished studies' scores, and give the digest of each that is held. By default none is kept."""
        return {}

    def take_notice(self, call: RollCall) -> None:  # noqa: B027
        """Act on what a roll call says of the coordinator, and of the studies that it has retired."""

    def held(self) -> dict[str, Held]:
        """What it was last told of each deployment."""
        return {}

    def monitoring_session(self, proposal: Proposal, asked: OpenedQuestion) -> Session:
        """The session for a question about a deployed score."""
        raise RefusalError("it monitors no score")

    def masks(self, proposal: Proposal, participants: tuple[str, ...]) -> Masks:
        """Its masks among these participants."""
        key = proposal.digest, *participants
        if self._masks is None or self._masks[0] != key:
            self._masks = key, Masks(self.keys, self.name, proposal, participants)
        return self._masks[1]

    def audit(self, received: bytes, sent: bytes) -> None:  # noqa: B027
        """Record an exchange. The reply leaves only if this succeeds."""

    def reply(self, received: bytes) -> bytes:
        """The signed reply to a message. The reply to a roll call rests on no patient."""
        with suppress(WireError):
            if (frame := _read(received)).holds(RollCall):
                if not frame.is_from(self.coordinator):
                    raise UnknownCoordinatorError
                return Frame.of(self._presence(frame)).seal(self.keys)
        return release(self, received)

    def _presence(self, frame: Frame) -> Presence | OtherVersion:
        if (version := version_of(frame)) != __version__:
            self.take_notice(RollCall(nonce="0" * 32, version=version))
            return OtherVersion()
        self.take_notice(call := frame.claim(RollCall))
        stances, scores = self.stances(call.proposals), self.receive_scores(call.scores)
        epoch, standings = self.ledger.standings()
        return Presence(
            site=self.name,
            nonce=call.nonce,
            stances=stances,
            scores=scores,
            epoch=epoch,
            standings=standings,
            held=self.held(),
        )

    def open(self, received: bytes) -> OpenedQuestion:
        """The question in a message, if the coordinator signed it and its queries are registered."""
        return _open(_read(received), self.coordinator)

    def session(self, asked: OpenedQuestion) -> Session:
        """The session that a question is answered from: a study's run, or a deployed score's monitor."""
        proposal = self.approved(asked.question.proposal)
        if any(query.stage == "monitoring" for query in asked.queries):
            return self.monitoring_session(proposal, asked)
        patients = self.patients(proposal, asked.question.run)
        key = proposal.digest, patients.name
        if self._site is None or self._site[0] != key or self._site[1].cohort is not patients.cohort:
            self._site = key, Site(self.name, patients.cohort, proposal.study, proposal.seed, patients.held_out)
        return StudySession(asked.question, proposal, self._site[1], patients.name, self.ledger)


# Simulated sites in one process get the same bytes, and so share the work of decoding them.
_read = lru_cache(maxsize=1)(Frame.read)


@lru_cache(maxsize=1)
def _open(frame: Frame, coordinator: str) -> OpenedQuestion:
    question = frame.open(Question, coordinator)
    return OpenedQuestion(question, frame.digest, question.queries(QUERIES))
