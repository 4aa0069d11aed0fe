"""What two contacts put in the bodies of their posts."""

import struct
import zlib
from dataclasses import astuple, dataclass

from pyteems._client.address import BOARD_ADDRESS_BYTES, BoardAddress
from pyteems._client.board_keys import SIGNATURE_BYTES, Signer, derive, is_signed
from pyteems._client.packets import MAX_NOTE_BYTES, SEAL_BYTES, open_body, seal_body

_VERSION = b"\1"
_HELLO = struct.Struct(f"<IH?32s64s32s32s{SIGNATURE_BYTES}s{MAX_NOTE_BYTES}s")
_HELLO_PREFIX_BYTES = len(_VERSION) + BOARD_ADDRESS_BYTES
_CHUNK = struct.Struct("<HIIIII")
CHUNK_OVERHEAD = len(_VERSION) + SEAL_BYTES + _CHUNK.size


@dataclass(frozen=True)
class PairHello:
    """A request for contact, its acceptance, or the start of a later generation."""

    generation: int
    switches: int  # How often its sender has switched receipts. They are off while it is odd.
    is_answer: bool  # Its sender has the receiver's hello of this generation.
    offer: bytes  # An ephemeral X25519 key.
    olm_keys: bytes
    hellos: bytes  # The posting key for further hellos to the sender.
    verify_key: bytes  # For the sender's posts in groups.
    note: str

    def seal(self, key: bytes, sender: BoardAddress, signer: Signer) -> bytes:
        """The signature keeps a contact from claiming the key of another member of a group."""
        plain = _HELLO.pack(*astuple(self)[:-1], signer.sign(_claim(key)), self.note.encode())
        return seal_body(key, _VERSION + bytes(sender), plain)

    @staticmethod
    def claimed_sender(body: bytes) -> BoardAddress | None:
        """True only if `open` then succeeds under that address's key."""
        if len(body) < _HELLO_PREFIX_BYTES or not body.startswith(_VERSION):
            return None
        return BoardAddress.from_bytes(body[len(_VERSION) : _HELLO_PREFIX_BYTES])

    @classmethod
    def open(cls, key: bytes, body: bytes) -> "PairHello | None":
        plain = open_body(key, body, _HELLO_PREFIX_BYTES)
        if len(plain) != _HELLO.size:
            return None
        *fields, signature, note = _HELLO.unpack(plain)
        fields.append(note.rstrip(b"\0").decode(errors="replace"))
        hello = cls(*fields)
        return hello if is_signed(hello.verify_key, signature, _claim(key)) else None


def _claim(key: bytes) -> bytes:
    return b"TEEMS hello" + derive(key, b"claim")


@dataclass(frozen=True)
class Chunk:
    """One record of the ratchet, or with none a bare receipt. Each chunk acknowledges."""

    switches: int
    received: int  # How many of the reader's chunks the writer has.
    received_crc: int
    serial: int
    start_crc: int  # Of the writer's records before this one.
    floor: int  # What the reader lacks below this serial will never come.
    record: bytes

    @property
    def end_crc(self) -> int:
        return zlib.crc32(self.record, self.start_crc)

    def __bytes__(self) -> bytes:
        return _CHUNK.pack(*astuple(self)[:-1]) + self.record

    @classmethod
    def from_bytes(cls, plain: bytes) -> "Chunk":
        switches, received, received_crc, serial, start_crc, floor = _CHUNK.unpack_from(plain)
        return cls(switches, received, received_crc, serial, start_crc, floor, plain[_CHUNK.size :])

    def seal(self, key: bytes) -> bytes:
        return seal_body(key, _VERSION, bytes(self))

    @classmethod
    def open(cls, key: bytes, body: bytes) -> "Chunk | None":
        plain = open_body(key, body, len(_VERSION)) if body.startswith(_VERSION) else b""
        return cls.from_bytes(plain) if len(plain) >= _CHUNK.size else None
