"""Secure aggregation: pairwise masks that cancel in the roster's total (Bonawitz et al. 2017, without drop-outs)."""

import hmac
from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PublicKey
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from fedscore.federation.fixed_point import WORD, Words
from fedscore.federation.identity import Keys
from fedscore.federation.messages import Proposal

MOST_PARTNERS = 16
"""The sites that each site masks with. It bounds the work on a large roster; all must collude to unmask one."""
_BLOCK = 8192
"""Words masked at a time, few enough to stay in the processor's cache."""


def partners(place: int, sites: int) -> list[int]:
    """The participants that mask with the one at `place`: its neighbours on a ring, which is all of a few."""
    reach = MOST_PARTNERS // 2
    return sorted({(place + step) % sites for step in range(-reach, reach + 1)} - {place})


class Masks:
    """One site's masks for one proposal. They cancel in the total of the participants, by default the whole roster."""

    def __init__(self, keys: Keys, name: str, proposal: Proposal, participants: Sequence[str] | None = None) -> None:
        sites = list(participants or proposal.members)
        place = sites.index(name)
        self._pairs = []
        for other in partners(place, len(sites)):
            partner = proposal.members[sites[other]]
            partner.check()
            secret = keys.masking.exchange(X25519PublicKey.from_public_bytes(bytes.fromhex(partner.mask_key)))
            key = HKDF(hashes.SHA256(), 32, bytes.fromhex(proposal.digest), b"fedscore masks").derive(secret)
            self._pairs.append((key, np.add if place < other else np.subtract))

    def apply(self, words: Words, question: bytes) -> None:
        """Mask `words` in place.

        Each stream has a key of its own, made from the question's whole digest. So the streams of two questions never
        overlap, and they cancel only if every site was asked the very same. The same question gives the same streams:
        the caller must see that it never gets two different answers.
        """
        streams = [
            (Cipher(algorithms.AES(hmac.digest(key, question, "sha256")), modes.CTR(bytes(16))).encryptor(), sign)
            for key, sign in self._pairs
        ]
        zeros = memoryview(bytes(_BLOCK * WORD.itemsize))
        buffer = bytearray(len(zeros) + 16)
        mask = np.frombuffer(buffer, WORD)
        for start in range(0, len(words), _BLOCK):
            block = words[start : start + _BLOCK]
            for stream, sign in streams:
                stream.update_into(zeros[: block.nbytes], buffer)
                sign(block, mask[: len(block)], out=block)
