"""What a topic's posts hold: a sealed body in parts. docs/topics.md has the layout."""

import json
import struct
from typing import Any, NamedTuple

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hpke
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey

from pyteems._errors import InputError
from pyteems._formats.params import Params
from pyteems._formats.topic import TopicKey

MOST_BODY_BYTES = 2**20
_MOST_DEPTH = 64
_VERSION = 1
_PART = struct.Struct("<B8sHH")  # version, the message's id, the part's place, their number
_SUITE = hpke.Suite(hpke.KEM.X25519, hpke.KDF.HKDF_SHA256, hpke.AEAD.CHACHA20_POLY1305)
_INFO = b"TEEMS topic 1"
_IS_JSON, _IS_QUESTION = 1, 2
_KEY_BYTES = 32
_ID_BYTES = 8
# HPKE's key and tag, the flags, and a question's key for the answer.
_OVERHEAD_BYTES = _KEY_BYTES + 16 + 1 + 2 * _KEY_BYTES


class Body(NamedTuple):
    """`value` is bytes, or what a reader will make of the JSON in `data`."""

    value: Any
    data: bytes


class Part(NamedTuple):
    message: bytes
    place: int
    parts: int
    data: bytes


def body_of(value: Any) -> Body:
    if isinstance(value, bytes | bytearray | memoryview):
        return Body(bytes(value), bytes(value))
    try:
        text = json.dumps(value, ensure_ascii=False, allow_nan=False, separators=(",", ":"))
        return Body(_read_json(text), text.encode())
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError(f"this cannot be sent as JSON: {error}") from None


def most_body_bytes(params: Params, parts: int) -> int:
    return max(min(parts * (params.max_body - _PART.size) - _OVERHEAD_BYTES, MOST_BODY_BYTES), 0)


def seal(params: Params, key: TopicKey, body: Body, reply: TopicKey | None = None) -> list[bytes]:
    """The bodies of the posts. With `reply`, a posting key, they are a question."""
    flags = (0 if isinstance(body.value, bytes) else _IS_JSON) | (_IS_QUESTION if reply else 0)
    plain = bytes([flags]) + (reply.label + reply.bodies if reply else b"") + body.data
    try:
        sealed = _SUITE.encrypt(plain, X25519PublicKey.from_public_bytes(key.bodies), _INFO)
    except ValueError:
        raise InputError("nothing can be encrypted to this posting key") from None
    size = params.max_body - _PART.size
    starts = range(0, len(sealed), size)
    return [
        _PART.pack(_VERSION, sealed[:_ID_BYTES], place, len(starts)) + sealed[at : at + size]
        for place, at in enumerate(starts)
    ]


def read_part(params: Params, post: bytes) -> Part | None:
    """None unless it could have come from `seal`."""
    if len(post) <= _PART.size:
        return None
    version, message, place, parts = _PART.unpack_from(post)
    is_sound = version == _VERSION and place < parts
    if not is_sound or most_body_bytes(params, parts - 1) == MOST_BODY_BYTES:
        return None
    # A replay under another id would pass for a new message.
    if place == 0 and not post.startswith(message, _PART.size):
        return None
    return Part(message, place, parts, post[_PART.size :])


def unseal(key: TopicKey, sealed: bytes) -> tuple[Any, TopicKey | None] | None:
    """The body's value and a question's key for the answer, or None for anything unsound."""
    try:
        private = X25519PrivateKey.from_private_bytes(key.bodies)
        plain = _SUITE.decrypt(sealed, private, _INFO)
        if not plain or plain[0] > _IS_JSON | _IS_QUESTION:
            return None
        reply, data = None, plain[1:]
        if plain[0] & _IS_QUESTION:
            reply = TopicKey(data[:_KEY_BYTES], data[_KEY_BYTES : 2 * _KEY_BYTES])
            data = data[2 * _KEY_BYTES :]
            # Otherwise an asker could make the service's answer raise.
            private.exchange(X25519PublicKey.from_public_bytes(reply.bodies))
        return body_of(json.loads(data.decode())).value if plain[0] & _IS_JSON else data, reply
    except (InvalidTag, ValueError, RecursionError):
        return None


def _read_json(text: str) -> Any:
    """Refuses a depth that a reader's own code might choke on."""
    level = [value := json.loads(text)]
    for _ in range(_MOST_DEPTH + 1):
        nested = (each for each in level if isinstance(each, dict | list))
        level = [
            item for each in nested for item in (each.values() if isinstance(each, dict) else each)
        ]
        if not level:
            return value
    raise ValueError(f"it nests more than {_MOST_DEPTH} deep")
