"""The messages between the coordinator and the sites, and the proposal that they refer to."""

import hashlib
from collections.abc import Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Annotated, Any, Literal, Self, TypeAlias

from pydantic import Field, NonNegativeInt, field_validator

from fedscore.errors import FedscoreError
from fedscore.federation.frames import Message, WireError
from fedscore.federation.identity import Digest, Member
from fedscore.federation.query import Query
from fedscore.records import Record, stored_as
from fedscore.study.bins import Binning
from fedscore.study.study import Study

RunId: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
Stance: TypeAlias = Literal["undecided", "approved", "refused", "withdrawn"]
"""A hospital's decision on a proposal."""

_LONGEST_REASON = 2000
"""Characters of a refusal's text, so that a site cannot flood the coordinator's log."""


def printable(text: str) -> str:
    """Another party's text, without the control characters by which it could forge lines in a terminal or a log."""
    return "".join(filter(str.isprintable, text))


class Proposal(Record):
    """What a hospital approves: a study, a roster, a seed and options. Any change makes another proposal."""

    format: Literal[1] = 1
    study: Study
    roster: tuple[Member, ...] = Field(min_length=1)
    seed: NonNegativeInt = 0
    leave_sites_out: bool = False
    site_level: bool = True

    @field_validator("roster")
    @classmethod
    def _each_once(cls, roster: tuple[Member, ...]) -> tuple[Member, ...]:
        if any(len({getattr(member, key) for member in roster}) < len(roster) for key in Member.model_fields):
            raise ValueError("two sites share a name or a key")
        return tuple(sorted(roster, key=lambda member: member.name))

    @cached_property
    def digest(self) -> str:
        """The hash that identifies it. Defaults are left out, so that a new optional key undoes no approval."""
        return hashlib.sha256(self.model_dump_json(exclude_defaults=True).encode()).hexdigest()

    @property
    def label(self) -> str:
        """What people call it: the study's name, and enough of the digest to tell versions apart."""
        return f"{printable(self.study.name)} ({self.digest[:8]})"

    @cached_property
    def members(self) -> dict[str, Member]:
        return {member.name: member for member in self.roster}


class RollCall(Message):
    """Asks a node which site it is, and brings it the proposals that it has not seen."""

    kind = b"RollCall"

    nonce: RunId
    proposals: tuple[Proposal, ...] = ()


class Presence(Message):
    """A site's answer to a roll call: its name, and its decision on each proposal."""

    kind = b"Presence"

    site: str
    nonce: RunId
    stances: dict[Digest, Stance]


class Question(Message):
    """One round's queries. They and the binning stay JSON text here, so that equal text is decoded once."""

    kind = b"Question"

    proposal: Digest
    run: RunId
    round: int = Field(ge=1)
    binning_text: str | None = stored_as("grid_text")
    query_texts: tuple[tuple[str, str], ...]

    @classmethod
    def of(
        cls, proposal: Proposal, run: str, round: int, queries: Sequence[Query[Any]], binning: Binning | None
    ) -> Self:
        return cls(
            proposal=proposal.digest,
            run=run,
            round=round,
            binning_text=binning.model_dump_json() if binning else None,
            query_texts=tuple((query.name, query.model_dump_json()) for query in queries),
        )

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


class Refusal(Message):
    """Why a site will not answer."""

    kind = b"Refusal"

    question: Digest
    reason: str = Field(max_length=_LONGEST_REASON)

    @classmethod
    def of(cls, question: bytes, error: FedscoreError) -> Self:
        return cls(question=question.hex(), reason=str(error)[:_LONGEST_REASON])
