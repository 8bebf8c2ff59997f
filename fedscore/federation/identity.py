"""Each party's private keys, and the public identity that the others pin."""

import hashlib
import textwrap
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Annotated, Self, TypeAlias

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec, x25519
from pydantic import AfterValidator, Field

from fedscore.errors import RefusalError
from fedscore.records import Record

# Flower authenticates nodes by NIST curves alone, and P-256 is the fastest of them.
CURVE = ec.SECP256R1()
ECDSA = ec.ECDSA(hashes.SHA256())


@lru_cache(maxsize=1024)
def public_key(identity: str) -> ec.EllipticCurvePublicKey:
    """The public key that an identity encodes."""
    return ec.EllipticCurvePublicKey.from_encoded_point(CURVE, bytes.fromhex(identity))


def _on_curve(identity: str) -> str:
    public_key(identity)
    return identity


Identity: TypeAlias = Annotated[str, Field(pattern="^0[23][0-9a-f]{64}$"), AfterValidator(_on_curve)]
Digest: TypeAlias = Annotated[str, Field(pattern="^[0-9a-f]{64}$")]


def is_signed(identity: str, content: bytes, signature: bytes) -> bool:
    """Whether the holder of `identity` signed `content`."""
    try:
        public_key(identity).verify(signature, content, ECDSA)
    except InvalidSignature:
        return False
    return True


def fingerprint(content: str) -> str:
    """128 bits of a hash, in groups that can be read out by phone."""
    return "-".join(textwrap.wrap(hashlib.sha256(content.encode()).hexdigest()[:32], 4))


class Member(Record):
    """A site on a roster: its name and its public key for masks, both signed by its identity."""

    name: str = Field(min_length=1)
    identity: Identity
    mask_key: Digest
    signature: str = Field(pattern="^([0-9a-f]{2}){1,80}$")

    @property
    def fingerprint(self) -> str:
        return fingerprint(self.identity)

    @cached_property
    def _genuine(self) -> bool:
        return is_signed(self.identity, _claim(self.name, self.mask_key), bytes.fromhex(self.signature))

    def check(self) -> None:
        """Refuse a mask key that the site's identity has not signed."""
        if not self._genuine:
            raise RefusalError(f"the mask key of {self.name} is not signed by its identity")


def _claim(name: str, mask_key: str) -> bytes:
    return f"fedscore mask key {mask_key} of {name}".encode()


@dataclass(frozen=True)
class Keys:
    """One party's private signing key, from which its key for masks is derived."""

    signing: ec.EllipticCurvePrivateKey

    @classmethod
    def new(cls) -> Self:
        return cls(ec.generate_private_key(CURVE))

    @classmethod
    def from_pem(cls, pem: bytes) -> Self:
        key = serialization.load_pem_private_key(pem, password=None)
        if not isinstance(key, ec.EllipticCurvePrivateKey):
            raise ValueError("not a key that fedscore made")
        return cls(key)

    def pem(self) -> bytes:
        return self.signing.private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )

    @cached_property
    def identity(self) -> str:
        """The public signing key, in hexadecimal."""
        compressed = serialization.PublicFormat.CompressedPoint
        return self.signing.public_key().public_bytes(serialization.Encoding.X962, compressed).hex()

    @cached_property
    def masking(self) -> x25519.X25519PrivateKey:
        """The private key with which pairwise masks are agreed."""
        secret = self.signing.private_numbers().private_value.to_bytes(32)
        return x25519.X25519PrivateKey.from_private_bytes(hashlib.sha256(b"fedscore mask key" + secret).digest())

    def sign(self, content: bytes) -> bytes:
        return self.signing.sign(content, ECDSA)

    def member(self, name: str) -> Member:
        """The public record of a site that has these keys."""
        mask_key = self.masking.public_key().public_bytes_raw().hex()
        signature = self.sign(_claim(name, mask_key)).hex()
        return Member(name=name, identity=self.identity, mask_key=mask_key, signature=signature)
