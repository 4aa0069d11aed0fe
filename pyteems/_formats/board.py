"""The board's part of a bundle and of a mailbox, and a table of follows; see docs/board.md."""

import struct
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from pyteems._errors import InputError
from pyteems._formats.params import Params, check_body, has_board, whole_number

ATTRIBUTES = 4
LARGEST = 2**32 - 1  # Of an attribute, and of a lifetime.
Ranges = tuple[tuple[int, int], ...]
UNFILTERED: Ranges = ((0, LARGEST),) * ATTRIBUTES

_FOLLOW = struct.Struct("<QQ32s")  # place, cursor, reading key
_RANGES = struct.Struct("<8I")
_POST = struct.Struct("<III4x32s4I")  # cell + 1, length, lifetime, posting key, attributes
_NOTICE = struct.Struct("<IIQ")  # turn, follow + 1, that follow's cursor
_DELIVERY = struct.Struct("<IIQ4I")  # follow + 1, length, stamp, attributes


class Follow(NamedTuple):
    """An entry of a client's table. The default follows nothing."""

    key: bytes = b""
    cursor: int = 0
    ranges: Ranges = UNFILTERED


class Upload(NamedTuple):
    """A post on its way to one of its writer's cells. A lifetime of 0 is the longest."""

    cell: int
    key: bytes
    body: bytes
    attributes: tuple[int, ...] = (0,) * ATTRIBUTES
    lifetime: int = 0


class Delivered(NamedTuple):
    follow: int
    stamp: int
    attributes: tuple[int, ...]
    body: bytes


class Download(NamedTuple):
    """`cursors` has each follow that moved. With `turn`, they go into the client's next table."""

    posts: list[Delivered]
    turn: int
    cursors: dict[int, int]


def check_board(params: Params) -> None:
    if not has_board(params):
        raise InputError(
            "this fleet has no board: its post_out, post_in, post_keep and follows are 0"
        )


def follow_bytes(params: Params) -> int:
    return _FOLLOW.size + (_RANGES.size if params.filter_depth else 0)


def upload_bytes(params: Params) -> int:
    posts = params.post_out * (_POST.size + params.max_body)
    return follow_bytes(params) + posts if has_board(params) else 0


def download_bytes(params: Params) -> int:
    posts = params.post_in * (_DELIVERY.size + params.max_body)
    return _NOTICE.size + posts if has_board(params) else 0


def epoch_of(params: Params, stamp: int) -> int:
    return stamp >> _draw_bits(params)


def cursor_after(params: Params, epoch: int) -> int:
    """The cursor that has passed every post of this epoch, and none of the next."""
    return ((epoch + 1) << _draw_bits(params)) - 1


def _draw_bits(params: Params) -> int:
    return (params.clients * params.post_out - 1).bit_length()


def checked_ranges(params: Params, where: Mapping[int, tuple[int, int]]) -> Ranges:
    """From each attribute's least and greatest value, by its number."""
    if not isinstance(where, Mapping):
        raise InputError(f"a filter maps attributes to ranges, as in {{0: (10, 20)}}: {where!r}")
    ranges = list(UNFILTERED)
    for attribute, bounds in where.items():
        number = whole_number("an attribute's number", attribute, 0, ATTRIBUTES - 1)
        if not isinstance(bounds, Sequence) or len(bounds) != 2:
            raise InputError(f"attribute {number} needs its least and greatest value: {bounds!r}")
        least = whole_number(f"attribute {number}'s least value", bounds[0], 0, LARGEST)
        greatest = whole_number(f"attribute {number}'s greatest value", bounds[1], least, LARGEST)
        ranges[number] = least, greatest
    if tuple(ranges) != UNFILTERED and not params.filter_depth:
        raise InputError("this fleet cannot filter: its filter_depth is 0")
    return tuple(ranges)


def checked_upload(params: Params, post: Upload) -> Upload:
    """Refuses what the enclave would silently take for padding, and fills up the attributes."""
    check_body(params, post.body)
    if len(post.attributes) > ATTRIBUTES:
        raise InputError(f"a post has at most {ATTRIBUTES} attributes, not {len(post.attributes)}")
    attributes = [whole_number("an attribute", value, 0, LARGEST) for value in post.attributes]
    return post._replace(
        cell=whole_number("cell", post.cell, 0, params.post_keep - 1),
        attributes=(*attributes, *[0] * (ATTRIBUTES - len(attributes))),
        lifetime=whole_number("lifetime", post.lifetime, 0, LARGEST),
    )


def pack_table(params: Params, follows: Sequence[Follow], turn: int = 0) -> bytes:
    """What a client sends when it attaches. Entries that are left out follow nothing."""
    whole = [*follows, *[Follow()] * (params.follows - len(follows))]
    return b"".join(_pack_follow(params, at == turn, each) for at, each in enumerate(whole))


def pack_upload(
    params: Params, posts: Sequence[Upload] = (), change: tuple[int, Follow] | None = None
) -> bytes:
    """`change` replaces one entry of the table, before this epoch's posts are matched."""
    place, follow = change or (-1, Follow())
    parts = [_pack_follow(params, place + 1, follow)]
    for cell, key, body, attributes, lifetime in posts:
        head = _POST.pack(cell + 1, len(body), lifetime, key, *attributes)
        parts.append(head + body.ljust(params.max_body, b"\0"))
    packed = b"".join(parts).ljust(upload_bytes(params), b"\0")
    if len(packed) != upload_bytes(params):
        raise ValueError("these posts do not fit in a bundle")
    return packed


def _pack_follow(params: Params, place: int, follow: Follow) -> bytes:
    bounds = (bound for each in follow.ranges for bound in each)
    ranges = _RANGES.pack(*bounds) if params.filter_depth else b""
    return _FOLLOW.pack(place, follow.cursor, follow.key) + ranges


def read_download(params: Params, field: bytes) -> Download:
    """Its `turn` only counts if the client's bundle was included."""
    turn, passed, cursor = _NOTICE.unpack_from(field)
    posts = []
    for at in range(_NOTICE.size, download_bytes(params), _DELIVERY.size + params.max_body):
        follow, length, stamp, *attributes = _DELIVERY.unpack_from(field, at)
        if follow:
            body = field[at + _DELIVERY.size : at + _DELIVERY.size + length]
            posts.append(Delivered(follow - 1, stamp, tuple(attributes), body))
    cursors = {post.follow: post.stamp for post in posts}
    return Download(posts, turn, cursors | ({passed - 1: cursor} if passed else {}))


def places_passed(params: Params, download: Download, turn: int) -> set[int]:
    """Those that had nothing more to give when their turn came, which was first at `turn`."""
    served = {post.follow for post in download.posts}
    if len(download.posts) < params.post_in:
        return set(range(params.follows))
    is_whole_round = len(served) < params.post_in
    steps = params.follows if is_whole_round else (download.turn - turn - 1) % params.follows
    return {(turn + step) % params.follows for step in range(steps)} - served
