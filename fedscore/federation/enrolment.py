"""Enrolment: the invitation, the application and a change of the charter: files that are exchanged by hand."""

import re
from datetime import datetime
from typing import Literal, Self

from pydantic import AwareDatetime, Field, field_validator

from fedscore.errors import InputError
from fedscore.federation.identity import Identity, Keys, Member, fingerprint, is_signed
from fedscore.records import Record


def host_and_port(address: str) -> tuple[str, int]:
    """Split an address such as `scores.example.org:9443`."""
    parts = re.fullmatch(r"([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\]):([0-9]{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"{address!r} is not a host and a port, such as scores.example.org:9443")
    return parts[1].strip("[]"), int(parts[2])


class Charter(Record):
    """A consortium's name, and its coordinator's address, public key and certificate authority."""

    format: Literal[1] = 1
    name: str = Field(min_length=1)
    address: str
    identity: Identity
    authority: str | None = None
    """The certificate authority behind the coordinator's certificate. With none, the system's are trusted."""

    @field_validator("address")
    @classmethod
    def _can_be_dialled(cls, address: str) -> str:
        host_and_port(address)
        return address

    @property
    def fingerprint(self) -> str:
        """A hash to compare by phone. Defaults are left out, so that a new optional key does not change it."""
        return fingerprint(self.model_dump_json(exclude_defaults=True))


class CharterChange(Record):
    """A charter with a new address, authority or key, signed by the key that it names."""

    format: Literal[1] = 1
    charter: Charter
    issued: AwareDatetime
    signature: str = Field(pattern="^([0-9a-f]{2})*$")

    @classmethod
    def signed(cls, charter: Charter, issued: datetime, keys: Keys) -> Self:
        return cls(charter=charter, issued=issued, signature=keys.sign(_change_claim(charter, issued)).hex())

    def is_genuine(self) -> bool:
        return is_signed(self.charter.identity, _change_claim(self.charter, self.issued), bytes.fromhex(self.signature))


def _change_claim(charter: Charter, issued: datetime) -> bytes:
    return f"fedscore charter {issued.isoformat()} {charter.model_dump_json(exclude_defaults=True)}".encode()


class Invitation(Record):
    """The coordinator's invitation to one hospital, with a token that admits it once."""

    format: Literal[1] = 1
    charter: Charter
    site: str = Field(min_length=1)
    token: str


class Application(Record):
    """A hospital's answer to an invitation: the token and its public keys."""

    format: Literal[1] = 1
    member: Member
    token: str
