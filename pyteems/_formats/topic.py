"""The two strings of a topic. Each has a key for the enclave, and a key for the bodies."""

import hashlib
import secrets
from dataclasses import dataclass, field
from typing import NamedTuple, Self

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from pyteems._errors import InputError
from pyteems._formats.spelling import spell, unspell

_SECRET_BYTES = 16
_KEY_BYTES = 32
_POSTING, _READING = "post", "read"


class TopicKey(NamedTuple):
    label: bytes
    bodies: bytes  # X25519: public in a posting key, and private in a reading key.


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
    def new(cls) -> Self:
        """From fresh random secrets. It works on every fleet that has a board."""
        posting, reading = label_keys(*(secrets.token_bytes(_SECRET_BYTES) for _ in range(2)))
        private = X25519PrivateKey.generate()
        return cls(
            spell(_POSTING, posting + private.public_key().public_bytes_raw()),
            spell(_READING, reading + private.private_bytes_raw()),
        )


def parse_posting_key(text: str) -> TopicKey:
    return _parse(_POSTING, text, "posting key")


def parse_reading_key(text: str) -> TopicKey:
    return _parse(_READING, text, "reading key")


def _parse(prefix: str, text: str, what: str) -> TopicKey:
    if not isinstance(text, str):
        raise InputError(f"a {what} is a string, not {type(text).__name__}")
    data = unspell(prefix, text, 2 * _KEY_BYTES, what)
    return TopicKey(data[:_KEY_BYTES], data[_KEY_BYTES:])
