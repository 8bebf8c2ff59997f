"""The wire format: a frame is a signed JSON record, followed by any sums."""

import hashlib
import struct
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Self, TypeVar

from pydantic import ValidationError

from fedscore.errors import RefusalError
from fedscore.federation.identity import Keys, is_signed
from fedscore.records import Record

MOST_BYTES = 64 * 2**20
"""The largest frame. It has room for the 8 million sums that the default policy allows."""
_FORMAT = b"fedscore 1"
_LENGTHS = struct.Struct(f"<{len(_FORMAT)}sBBI")


class Message(Record):
    """A record that travels in a frame."""

    kind: ClassVar[bytes]
    """Its name on the wire. Audit logs and journals hold frames, so a released name never changes."""


Kind = TypeVar("Kind", bound=Message)


class WireError(RefusalError):
    """A message is malformed, unsigned or unexpected. The text never quotes the message."""


@dataclass(frozen=True, eq=False)
class Frame:
    """A message's kind, JSON header, sums and signature. Nothing is trusted until `open` checks the signature."""

    kind: bytes
    header: bytes
    sums: bytes | memoryview = b""
    signature: bytes = b""

    @classmethod
    def of(cls, record: Message, sums: bytes | memoryview = b"") -> Self:
        """An unsigned frame for a record and its sums."""
        return cls(record.kind, record.model_dump_json().encode(), sums)

    @classmethod
    def read(cls, data: bytes) -> Self:
        """Split received bytes into a frame."""
        if len(data) > MOST_BYTES:
            raise WireError("the message is too large")
        if len(data) < _LENGTHS.size or not data.startswith(_FORMAT):
            raise WireError("the message is not in the format of this version of fedscore")
        _, *lengths = _LENGTHS.unpack_from(data)
        start, parts = _LENGTHS.size, []
        for length in lengths:
            parts.append(data[start : start + length])
            start += length
        if start > len(data):
            raise WireError("the message is cut short")
        signature, kind, header = parts
        return cls(kind, header, memoryview(data)[start:], signature)

    @cached_property
    def digest(self) -> bytes:
        """A hash of everything but the signature."""
        digest = hashlib.sha256(_LENGTHS.pack(_FORMAT, 0, len(self.kind), len(self.header)))
        for part in (self.kind, self.header, self.sums):
            digest.update(part)
        return digest.digest()

    def seal(self, keys: Keys) -> bytes:
        """Sign the frame, and give the bytes to send."""
        signature = keys.sign(_FORMAT + self.digest)
        lengths = _LENGTHS.pack(_FORMAT, len(signature), len(self.kind), len(self.header))
        return b"".join((lengths, signature, self.kind, self.header, self.sums))

    def holds(self, kind: type[Message]) -> bool:
        """Whether the record is of this kind."""
        return self.kind == kind.kind

    def claim(self, kind: type[Kind]) -> Kind:
        """The record, with no check of the signature."""
        if not self.holds(kind):
            raise WireError("the message is of an unexpected kind")
        try:
            return kind.model_validate_json(self.header)
        except ValidationError:
            raise WireError("the message is malformed") from None

    def is_from(self, sender: str) -> bool:
        """Whether the identity `sender` signed it."""
        return is_signed(sender, _FORMAT + self.digest, self.signature)

    def open(self, kind: type[Kind], sender: str) -> Kind:
        """The record, if the identity `sender` signed it."""
        if not self.is_from(sender):
            raise WireError("the message is not signed by its supposed sender")
        return self.claim(kind)
