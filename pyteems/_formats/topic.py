"""The two strings of a topic. Each has keys for the enclave and the bodies, and the fields."""

import hashlib
import re
import secrets
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from pyteems._errors import InputError
from pyteems._formats.fields import NAME, Field, checked_fields
from pyteems._formats.spelling import spell, unspell

_SECRET_BYTES = 16
_KEY_BYTES = 32
_POSTING, _READING = "post", "read"
_FIELDS = re.compile(rf"(?:\+{NAME}:[a-z]+)+")


class TopicKey(NamedTuple):
    label: bytes
    bodies: bytes  # X25519: public in a posting key, and private in a reading key.
    fields: tuple[Field, ...] = ()


def label_keys(writing_secret: bytes, reading_secret: bytes) -> tuple[bytes, bytes]:
    """The posting and the reading key of the label of two independent secrets of 16 bytes."""
    writing = hashlib.sha256(b"TEEMS post" + writing_secret).digest()[:_SECRET_BYTES]
    reading = hashlib.sha256(b"TEEMS read" + reading_secret).digest()[:_SECRET_BYTES]
    return writing_secret + reading, writing + reading_secret


@dataclass(frozen=True)
class Topic:
    """A label on the board. Nothing is registered, and neither key gives the other."""

    posting_key: str = field(repr=False)
    reading_key: str = field(repr=False)

    @classmethod
    def new(cls, fields: Mapping[str, str] | None = None) -> Self:
        """From fresh random secrets. It works on every fleet that has a board.

        `fields` are up to four that subscribers can filter by, each with its type: int, float,
        text, bool or time.
        """
        if not isinstance(fields, Mapping | None):
            raise InputError('fields map names to types, as in {"price": "float"}')
        listed = "".join(f"+{name}:{kind}" for name, kind in checked_fields((fields or {}).items()))
        posting, reading = label_keys(*(secrets.token_bytes(_SECRET_BYTES) for _ in range(2)))
        private = X25519PrivateKey.generate()
        return cls(
            spell(
                _POSTING, posting + private.public_key().public_bytes_raw(), covered=listed.encode()
            )
            + listed,
            spell(_READING, reading + private.private_bytes_raw(), covered=listed.encode())
            + listed,
        )


def public_half(reading: TopicKey) -> bytes:
    """What a posting key has in place of this key for the bodies."""
    return X25519PrivateKey.from_private_bytes(reading.bodies).public_key().public_bytes_raw()


def parse_posting_key(text: str) -> TopicKey:
    return _parse(_POSTING, text, "posting key")


def parse_reading_key(text: str) -> TopicKey:
    return _parse(_READING, text, "reading key")


def _parse(prefix: str, text: str, what: str) -> TopicKey:
    if not isinstance(text, str):
        raise InputError(f"a {what} is a string, not {type(text).__name__}")
    start = re.search(prefix + "1", text, re.IGNORECASE)
    found = _FIELDS.search(text, start.end() if start else 0)
    listed = found[0] if found else ""
    try:
        data = unspell(
            prefix, _FIELDS.sub(" ", text), 2 * _KEY_BYTES, what, covered=listed.encode()
        )
    except InputError as error:
        cut = "; if the topic has fields, they are part of the key" * ("checksum" in str(error))
        raise InputError(f"{error}{cut}") from None
    fields = checked_fields(re.findall(r"\+([^:]+):([a-z]+)", listed))
    return TopicKey(data[:_KEY_BYTES], data[_KEY_BYTES:], fields)
