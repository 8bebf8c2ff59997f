"""Enrolment: the invitation and the application, two files that are exchanged by hand when a hospital joins."""

import re
from typing import Literal

from pydantic import Field, field_validator

from fedscore.errors import InputError
from fedscore.federation.identity import Identity, Member, fingerprint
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
