"""What a group's members post, and what its owner and members tell each other."""

import os
import struct
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from pyteems._client.board_keys import (
    FINGERPRINT_BYTES,
    KEY_BYTES,
    SIGNATURE_BYTES,
    Signer,
    agree,
    derive,
    is_signed,
    public_key,
)
from pyteems._client.packets import SEAL_BYTES, open_body, seal_body
from pyteems._client.records import GroupKind
from pyteems._formats.spelling import spell, unspell

GROUP_KINDS: tuple[GroupKind, ...] = ("plain", "anonymous", "announce")
GROUP_ID_BYTES = 16
NOBODY, SOMEBODY = bytes(FINGERPRINT_BYTES), b"\xff" * FINGERPRINT_BYTES
_VERSION = b"\1"
_POST = struct.Struct(f"<{KEY_BYTES}sQQ")
POST_OVERHEAD = len(_VERSION) + SEAL_BYTES + SIGNATURE_BYTES + _POST.size
TIP_OVERHEAD = POST_OVERHEAD + 2 * KEY_BYTES
_BOX_PREFIX = "tips"
KEYS, REMOVAL, DEPARTURE = 1, 2, 3
_CONTROL = struct.Struct(f"<B{GROUP_ID_BYTES}sIIB32s32s32s{FINGERPRINT_BYTES}s")


class GroupPost(NamedTuple):
    writer: bytes  # A member's verify key, or one that was made for a single anonymous letter.
    serial: int
    floor: int  # What a reader lacks below this serial will never come.
    frame: bytes


def signed(post: GroupPost, signer: Signer, group: bytes, generation: int) -> bytes:
    plain = _POST.pack(*post[:3]) + post.frame
    return signer.sign(_context(group, generation) + plain) + plain


def verified(data: bytes, group: bytes, generation: int) -> GroupPost | None:
    signature, plain = data[:SIGNATURE_BYTES], data[SIGNATURE_BYTES:]
    if len(plain) < _POST.size:
        return None
    post = GroupPost._make([*_POST.unpack_from(plain), plain[_POST.size :]])
    is_authentic = is_signed(post.writer, signature, _context(group, generation) + plain)
    return post if is_authentic and max(post.serial, post.floor) < 2**63 - 1 else None


def _context(group: bytes, generation: int) -> bytes:
    return b"TEEMS group post" + group + generation.to_bytes(4, "little")


def seal_post(secret: bytes, data: bytes) -> bytes:
    return seal_body(secret, _VERSION, data)


def open_post(secret: bytes, body: bytes) -> bytes:
    """Empty unless the body is authentic."""
    return open_body(secret, body, len(_VERSION)) if body.startswith(_VERSION) else b""


def seal_tip(box_key: bytes, thread: bytes, data: bytes) -> bytes:
    """`thread` is the secret that ties a writer's tips together, and that answers go under."""
    ephemeral = os.urandom(KEY_BYTES)
    key = derive(agree(ephemeral, box_key), b"tip" + box_key)
    return seal_body(key, _VERSION + public_key(ephemeral), thread + data)


def open_tip(private_key: bytes, body: bytes) -> tuple[bytes, bytes]:
    """The thread's secret and the data, which is empty unless the body is authentic."""
    prefix = body[: len(_VERSION) + KEY_BYTES]
    try:
        shared = agree(private_key, prefix.removeprefix(_VERSION))
    except ValueError:
        return b"", b""
    plain = open_body(derive(shared, b"tip" + public_key(private_key)), body, len(prefix))
    return plain[:KEY_BYTES], plain[KEY_BYTES:]


def spell_box(posting: bytes, box_key: bytes) -> str:
    return spell(_BOX_PREFIX, posting + box_key)


def parse_box(text: str) -> tuple[bytes, bytes]:
    data = unspell(_BOX_PREFIX, text, 2 * KEY_BYTES, "tip box")
    return data[:KEY_BYTES], data[KEY_BYTES:]


@dataclass(frozen=True)
class Control:
    """From the owner, a generation's keys or a removal. From a member, its departure."""

    what: int
    group: bytes
    generation: int
    joined: int = 0  # The generation in which the member was added.
    kind: GroupKind = GROUP_KINDS[0]
    posting: bytes = b""  # Zeros for a member who may only read.
    reading: bytes = b""
    secret: bytes = b""
    departed: bytes = NOBODY  # Whom this generation leaves out.
    name: str = ""

    def __bytes__(self) -> bytes:
        start = self.what, self.group, self.generation, self.joined, GROUP_KINDS.index(self.kind)
        keys = self.posting, self.reading, self.secret
        return _CONTROL.pack(*start, *keys, self.departed) + self.name.encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "Control | None":
        if len(data) < _CONTROL.size:
            return None
        what, group, generation, joined, kind, posting, reading, secret, departed = (
            _CONTROL.unpack_from(data)
        )
        if kind >= len(GROUP_KINDS):
            return None
        posting, name = posting * any(posting), data[_CONTROL.size :].decode(errors="replace")
        keys = posting, reading, secret
        return cls(what, group, generation, joined, GROUP_KINDS[kind], *keys, departed, name)


def pack_roster(names: Mapping[bytes, str]) -> bytes:
    """From the fingerprint of each member's verify key."""
    return b"".join(key + bytes([len(n.encode())]) + n.encode() for key, n in names.items())


def read_roster(data: bytes) -> dict[bytes, str]:
    names, at = {}, FINGERPRINT_BYTES
    while at < len(data):
        end = at + 1 + data[at]
        names[data[at - FINGERPRINT_BYTES : at]] = data[at + 1 : end].decode(errors="replace")
        at = end + FINGERPRINT_BYTES
    return names
