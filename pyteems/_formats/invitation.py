"""What an operator hands to one new user."""

import struct
from dataclasses import dataclass

from pyteems._formats.spelling import spell, unspell

_PREFIX = "invite"
_LAYOUT = struct.Struct("<I16s")


@dataclass(frozen=True)
class Invitation:
    """One client id, and the code from `_wire.invitation` that enrols it."""

    client: int
    code: bytes

    def __str__(self) -> str:
        return spell(_PREFIX, self.pack())

    def pack(self) -> bytes:
        return _LAYOUT.pack(self.client, self.code)

    @classmethod
    def unpack(cls, data: bytes) -> "Invitation":
        return cls(*_LAYOUT.unpack(data))

    @classmethod
    def parse(cls, text: str) -> "Invitation":
        return cls.unpack(unspell(_PREFIX, text, _LAYOUT.size, "invitation"))
