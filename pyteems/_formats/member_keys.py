"""A member's key for one fleet, and the invitations that a successor seals to such keys."""

import hashlib
import hmac
from collections.abc import Iterable, Sequence
from contextlib import suppress

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305

from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import SEALED_BYTES, Manifest, Succession

_NONCE = bytes(12)  # Each key seals one invitation.


def member_key(secret: bytes, fleet: bytes) -> bytes:
    """The public key that a home with this secret registers with the fleet of this digest."""
    return _private_key(secret, fleet).public_key().public_bytes_raw()


def seal_invitations(
    fleet: bytes, predecessors: Sequence[bytes], invited: Iterable[tuple[bytes, Invitation]]
) -> Succession:
    """For the manifest of `fleet`, in which alone they open."""
    sender = X25519PrivateKey.generate()
    sealed = []
    for key, invitation in dict(invited).items():
        with suppress(ValueError):  # A member can register bytes that are no key.
            shared = sender.exchange(X25519PublicKey.from_public_bytes(key))
            sealed.append(_cipher(shared, key, fleet).encrypt(_NONCE, invitation.pack(), None))
    public = sender.public_key().public_bytes_raw()
    return Succession(tuple(predecessors), public, b"".join(sorted(sealed)))


def open_invitation(successor: Manifest, secret: bytes, fleet: bytes) -> Invitation | None:
    """The one for a member of `fleet`, if there is one."""
    if not (succession := successor.succession):
        return None
    try:
        sender = X25519PublicKey.from_public_bytes(succession.sender)
        shared = _private_key(secret, fleet).exchange(sender)
    except ValueError:
        return None
    cipher = _cipher(shared, member_key(secret, fleet), successor.digest)
    for at in range(0, len(succession.invitations), SEALED_BYTES):
        with suppress(InvalidTag):
            sealed = succession.invitations[at : at + SEALED_BYTES]
            return Invitation.unpack(cipher.decrypt(_NONCE, sealed, None))
    return None


def _private_key(secret: bytes, fleet: bytes) -> X25519PrivateKey:
    seed = hmac.digest(secret, b"TEEMS member" + fleet, "sha256")
    return X25519PrivateKey.from_private_bytes(seed)


def _cipher(shared: bytes, key: bytes, fleet: bytes) -> ChaCha20Poly1305:
    return ChaCha20Poly1305(hashlib.sha256(b"TEEMS succession" + shared + key + fleet).digest())
