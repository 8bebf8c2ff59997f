"""How a hospital answers the coordinator, whether it is a real one or a simulated one."""

import hashlib
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import lru_cache
from typing import Literal

from fedscore.errors import RefusalError
from fedscore.queries.site import Site
from fedscore.records import Record
from fedscore.study.cohort import Cohort
from fedscore.wire.frames import Frame
from fedscore.wire.identity import Keys
from fedscore.wire.masks import Masks
from fedscore.wire.messages import Presence, Proposal, Question, Refusal, RollCall, Stance
from fedscore.wire.sums import Words, pack
from fedscore_client.policy import Policy
from fedscore_client.preflight import check_grid, check_scales
from fedscore_client.running import log_failure


class Binding(Record):
    """What a run is tied to at this site, and how far it has come. The fields are digests, and stay here."""

    format: Literal[1] = 1
    proposal: str
    cohort: str
    grid: str | None = None
    round: int = 0
    question: str = ""


@dataclass(frozen=True)
class _Engagement:
    proposal: Proposal
    cohort: Cohort
    site: Site
    masks: Masks


class Hospital(ABC):
    """The protocol and its rules. A subclass says where approvals and records are kept."""

    def __init__(self, name: str, keys: Keys, coordinator: str) -> None:
        self.name, self.keys, self.coordinator = name, keys, coordinator
        self._engagement: _Engagement | None = None

    @abstractmethod
    def policy(self) -> Policy:
        """The policy as it stands now."""

    @abstractmethod
    def stances(self, arrived: tuple[Proposal, ...]) -> dict[str, Stance]:
        """Take in new proposals, and say where the hospital stands on each that it has seen."""

    @abstractmethod
    def approved(self, digest: str, run: str) -> tuple[Proposal, Cohort]:
        """A proposal and the cohort for a run of it, or a refusal."""

    @abstractmethod
    def recall(self, run: str) -> tuple[Binding, bytes] | None:
        """A run's binding, and the last reply that was sent in it."""

    @abstractmethod
    def remember(self, run: str, binding: Binding, reply: bytes) -> None:
        """Keep what `recall` gives."""

    def begin(self, proposal: Proposal, cohort: Cohort) -> None:  # noqa: B027
        """Refuse a new run that would give something away when set beside an earlier one."""

    def reserve_masks(self, question: bytes, words: Words) -> None:  # noqa: B027
        """Refuse an answer if the question's masks have covered another. Needed wherever keys outlive the process."""

    def audit(self, received: bytes, sent: bytes) -> None:  # noqa: B027
        """Record an exchange. The reply leaves only if this succeeds."""

    def reply(self, data: bytes) -> bytes:
        """The signed answer to a message, or a refusal. The text of any other error stays here."""
        digest = hashlib.sha256(b"").digest()
        try:
            frame = _read(data)
            digest = frame.digest
            if frame.holds(RollCall):
                call = frame.open(RollCall, self.coordinator)
                presence = Presence(site=self.name, nonce=call.nonce, stances=self.stances(call.proposals))
                return Frame.of(presence).seal(self.keys)
            sent = self._answer(_open(frame, self.coordinator), digest)
        except RefusalError as refusal:
            sent = Frame.of(Refusal.of(digest, refusal)).seal(self.keys)
        self.audit(data, sent)
        return sent

    def _answer(self, question: Question, digest: bytes) -> bytes:
        engagement, policy = self._engage(question.proposal, question.run), self.policy()
        proposal, cohort, grid = engagement.proposal, engagement.cohort, question.grid
        fresh = Binding(proposal=proposal.digest, cohort=cohort.digest.hex())
        binding, last_reply = self.recall(question.run) or (fresh, b"")
        if (binding.proposal, binding.cohort) != (question.proposal, fresh.cohort):
            raise RefusalError("the study or the table has changed since this run began")
        if last_reply and binding.question == digest.hex():
            return last_reply
        if question.round != binding.round + 1:
            raise RefusalError(f"round {question.round} is a replay or out of turn: round {binding.round + 1} is next")
        pinned = _pin(question.grid_text)
        if binding.grid not in (None, pinned):
            raise RefusalError("the grid is not the one that was agreed for this run")
        policy.judge(question, proposal)
        if question.round == 1:
            self.begin(proposal, cohort)
        try:
            if grid and binding.grid is None:
                check_grid(proposal.study, cohort, grid)
                check_scales(proposal.study, cohort, grid, policy.confirmed_units)
            reply, words = pack(engagement.site.answers(question.queries, grid), digest, grid, len(proposal.roster))
        except RefusalError:
            raise
        except Exception as error:
            log_failure(f"{self.name} could not answer round {question.round}", error)
            raise RefusalError("it could not work out an answer; the reason is in its own log") from None
        policy.limit("most_sums", len(words) - 1)
        self.reserve_masks(digest, words)
        engagement.masks.apply(words, digest)
        sent = Frame.of(reply, words.data.cast("B")).seal(self.keys)
        reached = {"grid": pinned, "round": question.round, "question": digest.hex()}
        self.remember(question.run, binding.model_copy(update=reached), sent)
        return sent

    def _engage(self, digest: str, run: str) -> _Engagement:
        proposal, cohort = self.approved(digest, run)
        last = self._engagement
        if last is None or last.proposal.digest != digest or last.cohort is not cohort:
            site = Site(self.name, cohort, proposal.study, proposal.seed)
            last = self._engagement = _Engagement(proposal, cohort, site, Masks(self.keys, self.name, proposal))
        return last


# Simulated sites in one process get the same bytes, and so share the work of decoding them.
_read = lru_cache(maxsize=1)(Frame.read)


@lru_cache(maxsize=1)
def _open(frame: Frame, coordinator: str) -> Question:
    return frame.open(Question, coordinator)


@lru_cache(maxsize=1)
def _pin(grid_text: str | None) -> str | None:
    return grid_text and hashlib.sha256(grid_text.encode()).hexdigest()
