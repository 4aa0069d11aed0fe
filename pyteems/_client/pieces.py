"""The pieces in which envelopes travel. Two tracks interleave, so that a text overtakes a file."""

import enum
import struct
from dataclasses import dataclass

PIECE_BYTES = 4096  # The most, and what version 1 cuts.
LEAST_PIECE_BYTES = 64  # Of all but an envelope's last.
_TEXTS, _FIRST, _CONTROL = 1, 2, 4
_LIFETIME = struct.Struct("<I")
FRAMING_BYTES = 1 + _LIFETIME.size


class Track(enum.IntEnum):
    files = 0  # And all that is unframed.
    texts = 1


@dataclass(frozen=True)
class Piece:
    """A first piece drops what its track had begun. With no data, that is all that it does."""

    data: bytes
    track: Track = Track.files
    is_first: bool = False
    is_control: bool = False  # Of an envelope for the client, not for its user.
    lifetime: int = 0  # Seconds after which the letter is to disappear.
    is_framed: bool = True  # Version 1 sends the data alone.

    def __bytes__(self) -> bytes:
        if not self.is_framed:
            return self.data
        flags = _TEXTS * self.track | _FIRST * self.is_first | _CONTROL * self.is_control
        lifetime = _LIFETIME.pack(self.lifetime) if self.is_first else b""
        return bytes([flags]) + lifetime + self.data

    @classmethod
    def from_frame(cls, frame: bytes) -> "Piece":
        """Raises ValueError for a frame that is cut short."""
        if not frame or (frame[0] & _FIRST and len(frame) < FRAMING_BYTES):
            raise ValueError("not a piece")
        track = Track(frame[0] & _TEXTS)
        if not frame[0] & _FIRST:
            return cls(frame[1:], track)
        (lifetime,) = _LIFETIME.unpack_from(frame, 1)
        return cls(frame[FRAMING_BYTES:], track, True, bool(frame[0] & _CONTROL), lifetime)
