"""The string by which people find each other."""

import struct
from dataclasses import dataclass

from pyteems._formats.spelling import spell, unspell

FLEET_BYTES = 4
TAG_BYTES = 6
_PREFIX = "teems"
_LAYOUT = struct.Struct(f"<I{TAG_BYTES}s32s{FLEET_BYTES}s")
ADDRESS_BYTES = _LAYOUT.size


@dataclass(frozen=True)
class Address:
    client: int
    tag: int
    key: bytes  # X25519.
    fleet: bytes  # The start of the manifest's hash.

    def __bytes__(self) -> bytes:
        tag = self.tag.to_bytes(TAG_BYTES, "little")
        return _LAYOUT.pack(self.client, tag, self.key, self.fleet)

    def __str__(self) -> str:
        return spell(_PREFIX, bytes(self))

    @classmethod
    def from_bytes(cls, data: bytes) -> "Address":
        client, tag, key, fleet = _LAYOUT.unpack(data)
        return cls(client, int.from_bytes(tag, "little"), key, fleet)

    @classmethod
    def parse(cls, text: str) -> "Address":
        return cls.from_bytes(unspell(_PREFIX, text, ADDRESS_BYTES, "address"))
