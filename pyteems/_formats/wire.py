"""The layouts of docs/protocol.md that Python reads and writes."""

import enum
import hashlib
import struct

VERSION = 1
ANY_ID = 0xFFFFFFFF
GCM_TAG_BYTES = 16
TOKEN_BYTES = 32
MOST_NOISE_BYTES = 65535
SLOWEST_PACE = 4096
LAST_KIND = 255  # Of the frames of every round from this number on.

FRAME = struct.Struct("<BBHI")  # version, kind, server, length
BATCH = struct.Struct("<QII")  # epoch, offset, count
REQUEST = struct.Struct("<IIII16s16s")  # operation, first, count, pace, invitation, proof
REPLY = struct.Struct("<III4xQ")  # result, first, count, open epoch
# Version 2 adds: incarnation, epoch, instance, resuming, chain, step, member key, chain key.
REQUEST_EXTENSION = struct.Struct("<16sQIIQQ32s16s")
REPLY_EXTENSION = struct.Struct("<16sQQQ")  # seed, saved epoch, oldest epoch, step
INCARNATION = struct.Struct("<16sQ")  # id, first epoch
CREDENTIAL = struct.Struct("<16sQ")  # secret, tag
CONTROL = struct.Struct("<QIBB2xQQ")  # saved epoch; holder + 1, slot, phase, tag, last epoch
NOTICE = struct.Struct("<QQ16s32s")  # included, valid tokens, bundle's tag, granted token
MESSAGE = struct.Struct("<IIQ")  # id + 1, body length, tag
PARCEL = struct.Struct("<IIQQQQQ")  # client, folded, incarnation, serial, first, last, saved


class Kind(enum.IntEnum):
    """What a frame holds. The rounds between servers have numbers from 16 up."""

    handshake = 1
    control = 2
    bundles = 3
    mailboxes = 4
    parcel = 5
    peer_handshake = 6
    full = 7


def invitation(door_key: bytes, first: int, count: int, evictions: int = 0) -> bytes:
    """What lets one link enrol `count` clients of one home server, from the id `first`."""
    named = b"TEEMS invitation" + door_key + struct.pack("<II", first, count)
    named += struct.pack("<I", evictions) if evictions else b""
    return hashlib.sha256(named).digest()[:16]
