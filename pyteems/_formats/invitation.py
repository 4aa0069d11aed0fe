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
        return spell(_PREFIX, _LAYOUT.pack(self.client, self.code))

    @classmethod
    def parse(cls, text: str) -> "Invitation":
        return cls(*_LAYOUT.unpack(unspell(_PREFIX, text, _LAYOUT.size, "invitation")))
