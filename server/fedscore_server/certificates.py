"""A consortium's own certificate authority, and the TLS certificate that it issues to the coordinator."""

import ipaddress
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from ssl import (
    PROTOCOL_TLS_SERVER,
    MemoryBIO,
    SSLCertVerificationError,
    SSLContext,
    SSLError,
    SSLWantReadError,
    create_default_context,
)
from typing import Self

from cryptography import x509
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.serialization import Encoding
from cryptography.x509.oid import ExtendedKeyUsageOID

from fedscore.errors import InputError
from fedscore.federation.identity import Keys
from fedscore.records import explained

LIFETIME = timedelta(days=3653)
"""Ten years, since the authority's key is discarded and so cannot renew the certificate."""
CERTIFICATE_FILE, KEY_FILE = "tls-certificate.pem", "tls-key.pem"


@dataclass(frozen=True)
class Credentials:
    """The coordinator's TLS certificate, its key, and the authority that signed it, all in PEM."""

    certificate: bytes
    key: bytes
    authority: str | None

    @property
    def files(self) -> dict[str, bytes]:
        """As the coordinator's folder holds them."""
        return {CERTIFICATE_FILE: self.certificate, KEY_FILE: self.key}

    @classmethod
    def issue(cls, host: str) -> Self:
        """Create an authority and a certificate for `host`. The authority's key is not kept, so it signs no other."""
        issuer, holder = Keys.new(), Keys.new()
        signs_only_certificates = x509.KeyUsage(False, False, False, False, False, True, False, False, False)
        authority = (
            _draft("fedscore authority", issuer, issuer)
            .add_extension(x509.BasicConstraints(ca=True, path_length=0), critical=True)
            .add_extension(signs_only_certificates, critical=True)
        )
        certificate = (
            _draft("fedscore coordinator", holder, issuer)
            .add_extension(x509.SubjectAlternativeName([_alternative_name(host)]), critical=False)
            .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]), critical=False)
        )
        pems = [
            draft.sign(issuer.signing, hashes.SHA256()).public_bytes(Encoding.PEM) for draft in (certificate, authority)
        ]
        return cls(pems[0], holder.pem(), pems[1].decode())

    @classmethod
    def from_files(
        cls, certificate: Path, key: Path, authority: Path | None, host: str, present: str | None = None
    ) -> Self:
        """Read a certificate that was issued elsewhere, and refuse one that a hospital would refuse for `host`.

        With no `authority`, it is under the `present` one if that vouches for it, and else under a public one.
        """
        contents = []
        for path in filter(None, (certificate, key, authority)):
            with explained(path):
                contents.append(path.read_text(encoding="ascii"))
        trusted = contents[2] if authority else None
        try:
            (server := SSLContext(PROTOCOL_TLS_SERVER)).load_cert_chain(certificate, key, password="")
            create_default_context(cadata=trusted)
        except SSLError:
            raise InputError(
                f"{certificate}: expected PEM certificates, and the matching key with no password"
            ) from None
        if (ends := expiry(contents[0].encode(), trusted)) < datetime.now(UTC):
            raise InputError(
                f"{certificate}: it or its authority expired on {ends:%Y-%m-%d}, so no hospital would connect"
            )
        if present and not authority and not _objection(server, host, present):
            trusted = present
        if objection := _objection(server, host, trusted):
            advice = "" if authority else ". If no public authority signed it, give --authority"
            raise InputError(f"{certificate}: no hospital would accept it for {host} ({objection}){advice}")
        return cls(contents[0].encode(), contents[1].encode(), trusted)


def _objection(server: SSLContext, host: str, authority: str | None) -> str:
    """Why a client that trusts `authority` refuses the server, by a handshake in memory; empty if it does not."""
    up, down = MemoryBIO(), MemoryBIO()
    client = create_default_context(cadata=authority).wrap_bio(down, up, server_hostname=host)
    try:
        for end in (client, server.wrap_bio(up, down, server_side=True)) * 3:
            with suppress(SSLWantReadError):
                end.do_handshake()
    except SSLError as error:
        return error.verify_message.rstrip(".") if isinstance(error, SSLCertVerificationError) else str(error)
    return ""


def expiry(chain: bytes, authority: str | None) -> datetime:
    """When the first of a PEM chain's certificates ends, or the last of its trusted authorities if that is sooner."""
    ends = [each.not_valid_after_utc for each in x509.load_pem_x509_certificates(chain)]
    if authority:
        ends.append(max(each.not_valid_after_utc for each in x509.load_pem_x509_certificates(authority.encode())))
    return min(ends)


def _draft(name: str, holder: Keys, issuer: Keys) -> x509.CertificateBuilder:
    now, key = datetime.now(UTC), holder.signing.public_key()
    return (
        x509.CertificateBuilder(
            issuer_name=x509.Name.from_rfc4514_string("CN=fedscore authority"),
            subject_name=x509.Name.from_rfc4514_string(f"CN={name}"),
            public_key=key,
            serial_number=x509.random_serial_number(),
            not_valid_before=now.replace(tzinfo=None) - timedelta(days=1),
            not_valid_after=now.replace(tzinfo=None) + LIFETIME,
        )
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer.signing.public_key()), critical=False)
    )


def _alternative_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        return x509.DNSName(host)
