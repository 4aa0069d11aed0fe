"""The keys that the messenger derives for a board."""

import hashlib
from typing import NamedTuple

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pyteems._formats.topic import label_keys

KEY_BYTES = 32
SIGNATURE_BYTES = 64
FINGERPRINT_BYTES = 16


class LabelKeys(NamedTuple):
    posting: bytes
    reading: bytes
    secret: bytes  # For the bodies.


def derive(secret: bytes, purpose: bytes, size: int = KEY_BYTES) -> bytes:
    return HKDF(SHA256(), size, salt=None, info=b"TEEMS board " + purpose).derive(secret)


def derive_label(secret: bytes, purpose: bytes) -> LabelKeys:
    derived = derive(secret, purpose, 2 * KEY_BYTES)
    return LabelKeys(*label_keys(derived[:16], derived[16:KEY_BYTES]), derived[KEY_BYTES:])


def public_key(private_key: bytes) -> bytes:
    return X25519PrivateKey.from_private_bytes(private_key).public_key().public_bytes_raw()


def agree(private_key: bytes, peer_key: bytes) -> bytes:
    """Raises ValueError for an unusable key."""
    peer = X25519PublicKey.from_public_bytes(peer_key)
    return X25519PrivateKey.from_private_bytes(private_key).exchange(peer)


def is_signed(verify_key: bytes, signature: bytes, data: bytes) -> bool:
    try:
        Ed25519PublicKey.from_public_bytes(verify_key).verify(signature, data)
    except (InvalidSignature, ValueError):
        return False
    return True


def fingerprint(key: bytes) -> bytes:
    return hashlib.sha256(b"TEEMS fingerprint" + key).digest()[:FINGERPRINT_BYTES]


class Signer:
    def __init__(self, seed: bytes) -> None:
        self._key = Ed25519PrivateKey.from_private_bytes(seed)
        self.verify_key = self._key.public_key().public_bytes_raw()

    def sign(self, data: bytes) -> bytes:
        return self._key.sign(data)


class OwnKeys:
    """All come from the user's private key, so a copy of the home has the same."""

    def __init__(self, private_key: bytes, fleet: bytes) -> None:
        self.fleet = fleet
        self.public = public_key(private_key)
        self.signer = Signer(derive(private_key, b"signing"))
        # Contacts have a label of their own for hellos, so the one in the address can change.
        self.hellos = derive_label(private_key, b"hellos")
        self._private_key = private_key

    def requests(self, renewals: int) -> LabelKeys:
        return derive_label(self._private_key, b"requests" + renewals.to_bytes(4, "little"))

    def static_labels(self, peer_key: bytes) -> tuple[LabelKeys, LabelKeys]:
        """For hellos to a peer, and from it. Raises ValueError for an unusable key."""
        shared, start = agree(self._private_key, peer_key), b"static" + self.fleet
        return (
            derive_label(shared, start + self.public + peer_key),
            derive_label(shared, start + peer_key + self.public),
        )
