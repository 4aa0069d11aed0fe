"""The string by which people find each other."""

import contextlib
import hashlib
import struct
from dataclasses import dataclass

from pyteems._errors import InputError
from pyteems._formats.spelling import spell, unspell, version_in

FLEET_BYTES = 4
TAG_BYTES = 6
_PREFIX = "teems"
_LAYOUT = struct.Struct(f"<I{TAG_BYTES}s32s{FLEET_BYTES}s")
ADDRESS_BYTES = _LAYOUT.size
BOARD_ADDRESS_BYTES = 64


@dataclass(frozen=True)
class Address:
    """On the token channel."""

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


@dataclass(frozen=True)
class BoardAddress:
    """It names no fleet and no id, so it outlives both."""

    key: bytes  # X25519.
    requests: bytes  # A posting key.

    def __bytes__(self) -> bytes:
        return self.key + self.requests

    def __str__(self) -> str:
        return spell(_PREFIX, bytes(self), version=2)

    @property
    def client(self) -> int:
        """Stands in for the id among the requests, of which a home keeps one for each user."""
        return int.from_bytes(hashlib.sha256(self.key).digest()[:8], "little") >> 1

    @classmethod
    def from_bytes(cls, data: bytes) -> "BoardAddress":
        return cls(data[:32], data[32:])


AnyAddress = Address | BoardAddress


def address_from_bytes(data: bytes) -> AnyAddress:
    return (BoardAddress if len(data) == BOARD_ADDRESS_BYTES else Address).from_bytes(data)


def parse_address(text: str) -> AnyAddress:
    with contextlib.suppress(InputError):
        return Address.parse(text)
    try:
        return BoardAddress.from_bytes(unspell(_PREFIX, text, BOARD_ADDRESS_BYTES, "address", 2))
    except InputError:
        if version_in(_PREFIX, text) > 1:
            raise
    return Address.parse(text)  # Which says what is wrong.
