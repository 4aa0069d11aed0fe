"""What two clients put in the body of a message, sealed under keys that only the pair has."""

import os
import struct
import zlib
from dataclasses import dataclass, field

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import ChaCha20Poly1305
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from pyteems._client.address import ADDRESS_BYTES, Address
from pyteems._errors import InputError

MAX_NOTE_BYTES = 160  # It fits the smallest message.
_HELLO_VERSION, _NOTE_VERSION = 1, 2
_NONCE_BYTES = 12
_TAG_BYTES = 16
_PACKET = struct.Struct("<I32sQQQQ")  # generation, token, seen, received, acked, start
# The same size, so that both versions cut a stream alike. It adds two CRCs and a flag.
_CHECKED_PACKET = struct.Struct("<I32s6s5s5s5sII?2x")
_ANNOUNCING_CELLS = 128
_HELLO = struct.Struct("<I32s64s")  # generation, token, Olm keys
_PACKET_PREFIX_BYTES = 2  # cell, version
_HELLO_PREFIX_BYTES = 1 + ADDRESS_BYTES  # version, sender
SEAL_BYTES = _NONCE_BYTES + _TAG_BYTES
PACKET_OVERHEAD = _PACKET_PREFIX_BYTES + _PACKET.size + SEAL_BYTES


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
    start_crc: int | None = None  # Of the sender's stream up to `start`. None in version 1.
    received_crc: int | None = None  # Of the receiver's up to `received`, if the sender knows it.
    upgraded: bool = field(default=False, compare=False)  # Its sender reads version 2.

    def crc_at(self, offset: int) -> int | None:
        """Of the sender's stream, if the packet reaches that offset."""
        if self.start_crc is None or not 0 <= offset - self.start <= len(self.data):
            return None
        return zlib.crc32(self.data[: offset - self.start], self.start_crc)

    def seal(self, key: bytes, cell: int) -> bytes:
        offsets = self.received, self.acked, self.start
        if self.start_crc is None:
            version, header = 1, _PACKET.pack(self.generation, self.token, self.seen, *offsets)
        else:
            version, header = (
                2,
                _CHECKED_PACKET.pack(
                    *(self.generation, self.token, self.seen.to_bytes(6, "little")),
                    *(offset.to_bytes(5, "little") for offset in offsets),
                    *(self.start_crc, self.received_crc or 0, self.received_crc is not None),
                ),
            )
        return seal_body(key, bytes([cell, version]), header + self.data)

    @classmethod
    def open(cls, key: bytes, body: bytes) -> "Packet | None":
        plain = open_body(key, body, _PACKET_PREFIX_BYTES)
        if len(plain) < _PACKET.size or body[1] not in (1, 2):
            return None
        if body[1] == 1:
            generation, token, *numbers = _PACKET.unpack_from(plain)
            start_crc = received_crc = None
        else:
            generation, token, *packed, start_crc, crc, is_known = _CHECKED_PACKET.unpack_from(
                plain
            )
            numbers = [int.from_bytes(number, "little") for number in packed]
            received_crc = crc if is_known else None
        seen, received, acked, start = numbers
        data, upgraded = plain[_PACKET.size :], body[1] == 2 or body[0] >= _ANNOUNCING_CELLS
        return cls(
            generation, token, seen, received, acked, start, data, start_crc, received_crc, upgraded
        )


def announcing_cell(cell: int, backlog: int) -> int:
    """The same cell to the fleet, under a number that no client of version 1 uses or reads."""
    return cell + -(-_ANNOUNCING_CELLS // backlog) * backlog


@dataclass(frozen=True)
class Hello:
    """An ID message: a contact request, or the way back when tokens have stopped working."""

    generation: int
    token: bytes
    olm_keys: bytes

    def seal(self, key: bytes, sender: Address) -> bytes:
        plain = _HELLO.pack(self.generation, self.token, self.olm_keys)
        return seal_body(key, bytes([_HELLO_VERSION]) + bytes(sender), plain)

    @staticmethod
    def claimed_sender(body: bytes) -> Address | None:
        """True only if `open` then succeeds under that address's key."""
        if len(body) < _HELLO_PREFIX_BYTES or body[0] not in (_HELLO_VERSION, _NOTE_VERSION):
            return None
        return Address.from_bytes(body[1:_HELLO_PREFIX_BYTES])

    @classmethod
    def open(cls, key: bytes, body: bytes) -> "Hello | None":
        plain = open_body(key, body, _HELLO_PREFIX_BYTES)
        is_hello = len(plain) == _HELLO.size and body[0] == _HELLO_VERSION
        return cls(*_HELLO.unpack(plain)) if is_hello else None


def seal_note(key: bytes, sender: Address, note: str) -> bytes:
    """An ID message of its own, since version 1 would drop a longer hello."""
    plain = note.encode().ljust(MAX_NOTE_BYTES, b"\0")
    return seal_body(key, bytes([_NOTE_VERSION]) + bytes(sender), plain)


def open_note(key: bytes, body: bytes) -> str | None:
    plain = open_body(key, body, _HELLO_PREFIX_BYTES)
    if len(plain) != MAX_NOTE_BYTES or body[0] != _NOTE_VERSION:
        return None
    return plain.rstrip(b"\0").decode(errors="replace")


def seal_body(key: bytes, prefix: bytes, plain: bytes) -> bytes:
    nonce = os.urandom(_NONCE_BYTES)
    return prefix + nonce + ChaCha20Poly1305(key).encrypt(nonce, plain, prefix)


def open_body(key: bytes, body: bytes, prefix_bytes: int) -> bytes:
    """Empty unless the body is authentic."""
    prefix, rest = body[:prefix_bytes], body[prefix_bytes:]
    try:
        return ChaCha20Poly1305(key).decrypt(rest[:_NONCE_BYTES], rest[_NONCE_BYTES:], prefix)
    except (InvalidTag, ValueError):
        return b""
