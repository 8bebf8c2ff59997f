"""The base class of real and simulated hospitals, which turns a received message into a reply."""

from abc import ABC, abstractmethod
from contextlib import suppress
from functools import lru_cache

from fedscore.data.cohort import Cohort
from fedscore.errors import RefusalError
from fedscore.federation.fixed_point import Words
from fedscore.federation.frames import Frame, WireError
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Presence, Proposal, Question, RollCall, Stance
from fedscore.federation.privacy.policy import Policy
from fedscore.federation.privacy.release import OpenedQuestion, Session, release
from fedscore.federation.secure_aggregation import Masks
from fedscore.federation.site import Site
from fedscore.queries import QUERIES
from fedscore_client.runs import Runs, StudySession


class Hospital(ABC):
    """Answers roll calls, and hands every other message to `release`. A subclass says where its records are kept."""

    def __init__(self, name: str, keys: Keys, coordinator: str) -> None:
        self.name, self.keys, self.coordinator = name, keys, coordinator
        self._last: tuple[str, Site, Masks] | None = None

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
    def cohort(self, proposal: Proposal, run: str) -> Cohort:
        """The patients for a run of a proposal, or a refusal."""

    @abstractmethod
    def runs(self) -> Runs:
        """Its record of the runs that it has answered in."""

    def monitoring_session(self, proposal: Proposal, asked: OpenedQuestion) -> Session:
        """The session for a question about a deployed score."""
        raise RefusalError("it monitors no score")

    def reserve_masks(self, question: bytes, words: Words) -> None:  # noqa: B027
        """Refuse an answer if the question's masks have covered another. Needed wherever keys outlive the process."""

    def audit(self, received: bytes, sent: bytes) -> None:  # noqa: B027
        """Record an exchange. The reply leaves only if this succeeds."""

    def reply(self, received: bytes) -> bytes:
        """The signed reply to a message. The reply to a roll call holds only the hospital's decisions."""
        with suppress(WireError):
            if (frame := _read(received)).holds(RollCall):
                call = frame.open(RollCall, self.coordinator)
                presence = Presence(site=self.name, nonce=call.nonce, stances=self.stances(call.proposals))
                return Frame.of(presence).seal(self.keys)
        return release(self, received)

    def open(self, received: bytes) -> OpenedQuestion:
        """The question in a message, if the coordinator signed it and its queries are registered."""
        return _open(_read(received), self.coordinator)

    def session(self, asked: OpenedQuestion) -> Session:
        """The session that a question is answered from: a study's run, or a deployed score's monitor."""
        proposal = self.approved(asked.question.proposal)
        if any(query.stage == "monitoring" for query in asked.queries):
            return self.monitoring_session(proposal, asked)
        cohort = self.cohort(proposal, asked.question.run)
        if self._last is None or self._last[0] != proposal.digest or self._last[1].cohort is not cohort:
            site = Site(self.name, cohort, proposal.study, proposal.seed)
            self._last = proposal.digest, site, Masks(self.keys, self.name, proposal)
        return StudySession(asked, proposal, self._last[1], self._last[2], self.runs())


# Simulated sites in one process get the same bytes, and so share the work of decoding them.
_read = lru_cache(maxsize=1)(Frame.read)


@lru_cache(maxsize=1)
def _open(frame: Frame, coordinator: str) -> OpenedQuestion:
    question = frame.open(Question, coordinator)
    return OpenedQuestion(question, frame.digest, question.queries(QUERIES))
