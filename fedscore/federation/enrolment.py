"""The two files that pass by hand when a hospital joins, and how both sides keep records on disk."""

import re
from typing import Literal

from pydantic import Field, field_validator

from fedscore.errors import InputError
from fedscore.federation.identity import Identity, Member, fingerprint
from fedscore.records import Record


def host_and_port(address: str) -> tuple[str, int]:
    parts = re.fullmatch(r"([A-Za-z0-9.-]+|\[[0-9A-Fa-f:]+\]):([0-9]{1,5})", address)
    if not parts or int(parts[2]) > 65535:
        raise InputError(f"{address!r} is not a host and a port, such as scores.example.org:9443")
    return parts[1].strip("[]"), int(parts[2])


class Charter(Record):
    """A consortium, and how to reach and recognise its coordinator."""

    format: Literal[1] = 1
    name: str = Field(min_length=1)
    address: str
    identity: Identity
    authority: str | None = None
    """The certificate that vouches for the coordinator's. With none, the system's authorities do."""

    @field_validator("address")
    @classmethod
    def _can_be_dialled(cls, address: str) -> str:
        host_and_port(address)
        return address

    @property
    def fingerprint(self) -> str:
        """Defaults are left out, so that a new optional key changes no fingerprint."""
        return fingerprint(self.model_dump_json(exclude_defaults=True))


class Invitation(Record):
    """From the coordinator to one hospital."""

    format: Literal[1] = 1
    charter: Charter
    site: str = Field(min_length=1)
    token: str


class Application(Record):
    """The hospital's answer. It holds public keys alone."""

    format: Literal[1] = 1
    member: Member
    token: str
