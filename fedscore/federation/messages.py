"""The messages between the coordinator and the sites, and the proposal that they refer to."""

import hashlib
from collections.abc import Mapping, Sequence
from datetime import date
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import (
    AwareDatetime,
    BaseModel,
    Field,
    NonNegativeInt,
    SerializerFunctionWrapHandler,
    field_validator,
    model_serializer,
)

from fedscore.errors import FedscoreError, RefusalError
from fedscore.federation.frames import Frame, Message, WireError
from fedscore.federation.identity import Digest, Member
from fedscore.federation.query import Query
from fedscore.records import Record, stored_as
from fedscore.scores.score import Score
from fedscore.study.bins import Binning
from fedscore.study.study import Study
from fedscore.version import FIRST_RELEASE, __version__

RunId: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Stance: TypeAlias = Literal["undecided", "approved", "refused", "withdrawn"]
"""A hospital's decision on a proposal."""

_LONGEST_REASON = 2000
"""Characters of a refusal's text, so that a site cannot flood the coordinator's log."""
_LONGEST_NONCE = 100
_Version: TypeAlias = Annotated[str, Field(pattern=r"^[0-9A-Za-z.+]{1,40}$")]
_Number: TypeAlias = Annotated[int, Field(ge=0, lt=2**30)]


def printable(text: str) -> str:
    """Another party's text, without the control characters by which it could forge lines in a terminal or a log."""
    return "".join(filter(str.isprintable, text))


_MISSING_IN_DIGEST = {"typical": "imputed", "imputed": "typical"}
"""Stored digests leave out `missing = "typical"`. So in a digest it changes places with the default."""


def text_digest(text: bytes) -> str:
    """The hash by which a site says which score file it was sent."""
    return hashlib.sha256(text).hexdigest()


class Proposal(Record):
    """What a hospital approves: a study, a roster, a seed and options. Any change makes another proposal."""

    format: Literal[1] = 1
    study: Study
    roster: tuple[Member, ...] = Field(min_length=1)
    seed: NonNegativeInt = 0
    leave_sites_out: bool = False
    site_level: bool = True
    against: Score | None = None
    """An existing score that the development measures on the same patients."""
    repeat: NonNegativeInt = 0
    """Counts the proposals that are otherwise the same. Each is approved, and has a budget, of its own."""
    continues: Digest | None = None
    """The first proposal, if this one only gives its deployment another roster. `repeat` then counts the changes."""

    @field_validator("roster")
    @classmethod
    def _each_once(cls, roster: tuple[Member, ...]) -> tuple[Member, ...]:
        if any(len({getattr(member, key) for member in roster}) < len(roster) for key in Member.model_fields):
            raise ValueError("two sites share a name or a key")
        return tuple(sorted(roster, key=lambda member: member.name))

    @cached_property
    def digest(self) -> str:
        """The hash that identifies it. Defaults are left out, so that a new optional key undoes no approval."""
        search = self.study.search
        search = search.model_copy(update={"missing": _MISSING_IN_DIGEST.get(search.missing, search.missing)})
        hashed = self.model_copy(update={"study": self.study.model_copy(update={"search": search})})
        return text_digest(hashed.model_dump_json(exclude_defaults=True).encode())

    @property
    def deployment(self) -> str:
        """What a deployed score's history and budget are kept under, whatever becomes of the roster."""
        return self.continues or self.digest

    @property
    def code(self) -> str:
        """Enough of the digest to tell a study's proposals apart."""
        return self.digest[:8]

    @property
    def label(self) -> str:
        """What people call it: the study's name and the code."""
        return f"{printable(self.study.name)} ({self.code})"

    @cached_property
    def members(self) -> dict[str, Member]:
        return {member.name: member for member in self.roster}


class Standing(Record):
    """Where a study's questions, or a deployment's, stand at one site. It rests on the questions, and on no patient."""

    epoch: RunId
    """It changes when the site is restored from a backup."""
    turn: NonNegativeInt
    nonce: str = Field(max_length=_LONGEST_NONCE)
    """The next question must carry it."""
    left: float | None = None
    """The ρ that a query on everyone may still spend. An exact study has none."""


class Held(Record):
    """What a site was last told of a deployment. A coordinator that was restored learns from it what it has lost."""

    decision: _Number
    version: _Number
    digest: Digest
    """Of that version."""
    latest: _Number
    """The highest number that any version has had."""
    batch: _Number | None = None
    until: date | None = None


class OtherVersion(Message):
    """A site's answer to a roll call from another version of fedscore."""

    kind = b"OtherVersion"

    version: _Version = __version__


class _Versioned(BaseModel):
    version: _Version = FIRST_RELEASE


def version_of(frame: Frame) -> str:
    """The version that sent a roll call or its answer. Every version keeps this key, whatever others it has."""
    try:
        return _Versioned.model_validate_json(frame.header).version
    except ValueError:
        raise WireError("the message is malformed") from None


class RollCall(Message):
    """Asks a node which site it is, and brings it the proposals and the finished scores that it has not seen."""

    kind = b"RollCall"

    nonce: RunId
    proposals: tuple[Proposal, ...] = ()
    scores: dict[Digest, str] = {}  # noqa: RUF012
    """By proposal, the text of a score file."""
    retired: tuple[Digest, ...] = ()
    """The studies that have ended for good, each by its first proposal."""
    version: _Version = __version__
    certificate_expires: AwareDatetime | None = None


class Presence(Message):
    """A site's answer to a roll call: its name, its decision on each proposal, and its current nonces."""

    kind = b"Presence"

    site: str
    nonce: RunId
    stances: dict[Digest, Stance]
    scores: dict[Digest, Digest] = {}  # noqa: RUF012
    """By proposal, the `text_digest` of the score that the coordinator last sent."""
    epoch: RunId
    """Also the nonce of any series of questions that has no standing yet."""
    standings: dict[str, Standing]
    held: dict[Digest, Held] = {}  # noqa: RUF012
    """By deployment."""
    version: _Version = __version__


class Question(Message):
    """One round's queries. They and the binning stay JSON text here, so that equal text is decoded once."""

    kind = b"Question"

    proposal: Digest
    run: RunId
    round: int = Field(ge=1)
    binning_text: str | None = stored_as("grid_text")
    query_texts: tuple[tuple[str, str], ...]
    participants: tuple[str, ...] | None = None
    """The sites that answer, if not the whole roster."""
    nonces: dict[str, str] | None = None
    """Each participant's current nonce. Only a question whose answer is text, and costs nothing, needs none."""

    @model_serializer(mode="wrap")
    def _without_absent(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        """Journals know a question by its hash, which a key that is absent must not change."""
        return {key: value for key, value in serialize(self).items() if value is not None or key == "grid_text"}

    @classmethod
    def of(
        cls,
        proposal: Proposal,
        run: str,
        round: int,
        queries: Sequence[Query[Any]],
        binning: Binning | None,
        participants: Sequence[str] | None = None,
    ) -> Self:
        everyone = participants is None or sorted(participants) == list(proposal.members)
        return cls(
            proposal=proposal.digest,
            run=run,
            round=round,
            binning_text=binning.model_dump_json() if binning else None,
            query_texts=tuple((query.name, query.model_dump_json()) for query in queries),
            participants=None if everyone else tuple(sorted(participants or ())),
        )

    def among(self, proposal: Proposal) -> tuple[str, ...]:
        """The participants, or a refusal unless they are on the approved roster, each once and in its order."""
        if self.participants is None:
            return tuple(proposal.members)
        if self.participants != tuple(site for site in proposal.members if site in self.participants):
            raise RefusalError("the question's participants are not sites of the approved roster, each named once")
        return self.participants

    @cached_property
    def binning(self) -> Binning | None:
        return _decode(Binning, self.binning_text) if self.binning_text else None

    def queries(self, known: Mapping[str, type[Query[Any]]]) -> list[Query[Any]]:
        """The queries, decoded. Each must be among those `known`."""
        if any(name not in known for name, _ in self.query_texts):
            raise WireError("the question holds a query that this version of fedscore does not know")
        return [_decode(known[name], text) for name, text in self.query_texts]


@lru_cache(maxsize=64)
def _decode(kind: type[Record], text: str) -> Any:
    try:
        return kind.model_validate_json(text)
    except (ValueError, FedscoreError):
        raise WireError("the question is malformed") from None


class Reply(Message):
    """A site's answer: its texts, and the layout of the masked sums that follow it in the frame."""

    kind = b"Reply"

    question: Digest
    names: tuple[str, ...] = ()
    """Each field as "0.loss": the place of its query, and its name. Replies from the first release have none."""
    shapes: tuple[tuple[NonNegativeInt, ...] | None, ...]
    """Each field's shape. None stands for the next of `texts`."""
    texts: tuple[tuple[str, ...], ...]
    standing: Standing | None = None
    """With the site's next nonce, if the question used one up."""


class Refusal(Message):
    """Why a site will not answer."""

    kind = b"Refusal"

    question: Digest
    reason: str = Field(max_length=_LONGEST_REASON)
    standing: Standing | None = None
    """With the site's current nonce, if it refuses because the question carries another."""

    @classmethod
    def of(cls, question: bytes, error: FedscoreError, standing: Standing | None = None) -> Self:
        return cls(question=question.hex(), reason=str(error)[:_LONGEST_REASON], standing=standing)
