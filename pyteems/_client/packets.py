"""What two clients put in the body of a message, sealed under keys that only the pair has."""

import os
import struct
from dataclasses import dataclass

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pyteems._client.address import ADDRESS_BYTES, Address
from pyteems._errors import InputError

_VERSION = 1
_NONCE_BYTES = 12
_TAG_BYTES = 16
_PACKET = struct.Struct("<I32sQQQQ")  # generation, token, seen, received, acked, start
_HELLO = struct.Struct("<I32s64s")  # generation, token, Olm keys
_PACKET_PREFIX_BYTES = 2  # cell, version
_HELLO_PREFIX_BYTES = 1 + ADDRESS_BYTES  # version, sender
PACKET_OVERHEAD = _PACKET_PREFIX_BYTES + _NONCE_BYTES + _PACKET.size + _TAG_BYTES


def pair_keys(private_key: bytes, own: Address, peer: Address) -> tuple[bytes, bytes]:
    """The keys for writing to the peer and for reading from it."""
    try:
        public = X25519PublicKey.from_public_bytes(peer.key)
        shared = X25519PrivateKey.from_private_bytes(private_key).exchange(public)
    except ValueError:
        raise InputError("the key in this address is not a usable one") from None

    def key(sender: Address, receiver: Address) -> bytes:
        info = b"TEEMS pair" + bytes(sender) + bytes(receiver)
        return HKDF(SHA256(), 32, salt=None, info=info).derive(shared)

    return key(own, peer), key(peer, own)


@dataclass(frozen=True)
class Packet:
    """A token message. Each one acknowledges and renews, whether or not it has data."""

    generation: int
    token: bytes  # The newest that lets the receiver write to the sender.
    seen: int  # The epoch up to which the sender has processed its mail.
    received: int  # Bytes of the receiver's stream that the sender has.
    acked: int  # Bytes of the sender's stream that it knows the receiver to have.
    start: int  # Where `data` lies in the sender's stream.
    data: bytes

    def seal(self, key: bytes, cell: int) -> bytes:
        header = _PACKET.pack(
            self.generation, self.token, self.seen, self.received, self.acked, self.start
        )
        return _seal(key, bytes([cell, _VERSION]), header + self.data)

    @classmethod
    def open(cls, key: bytes, body: bytes) -> "Packet | None":
        plain = _open(key, body, _PACKET_PREFIX_BYTES)
        if len(plain) < _PACKET.size or body[1] != _VERSION:
            return None
        generation, token, seen, received, acked, start = _PACKET.unpack_from(plain)
        return cls(generation, token, seen, received, acked, start, plain[_PACKET.size :])


@dataclass(frozen=True)
class Hello:
    """An ID message: a contact request, or the way back when tokens have stopped working."""

    generation: int
    token: bytes
    olm_keys: bytes

    def seal(self, key: bytes, sender: Address) -> bytes:
        plain = _HELLO.pack(self.generation, self.token, self.olm_keys)
        return _seal(key, bytes([_VERSION]) + bytes(sender), plain)

    @staticmethod
    def claimed_sender(body: bytes) -> Address | None:
        """True only if `open` then succeeds under that address's key."""
        if len(body) < _HELLO_PREFIX_BYTES or body[0] != _VERSION:
            return None
        return Address.from_bytes(body[1:_HELLO_PREFIX_BYTES])

    @classmethod
    def open(cls, key: bytes, body: bytes) -> "Hello | None":
        plain = _open(key, body, _HELLO_PREFIX_BYTES)
        return cls(*_HELLO.unpack(plain)) if len(plain) == _HELLO.size else None


def _seal(key: bytes, prefix: bytes, plain: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return prefix + nonce + ChaCha20Poly1305(key).encrypt(nonce, plain, prefix)


def _open(key: bytes, body: bytes, prefix_bytes: int) -> bytes:
    """Empty unless the body is authentic."""
    prefix, rest = body[:prefix_bytes], body[prefix_bytes:]
    try:
        return ChaCha20Poly1305(key).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], prefix)
    except (InvalidTag, ValueError):
        return b""
