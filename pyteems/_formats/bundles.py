"""Plain bundles, mailboxes and tokens, as docs/protocol.md lays them out."""

import itertools
import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyteems._errors import InputError
from pyteems._formats import board, tally
from pyteems._formats.params import Params
from pyteems._formats.wire import CONTROL, MESSAGE, NOTICE, TOKEN_BYTES

SAVED = struct.Struct("<Q")
NO_TOKEN = bytes(TOKEN_BYTES)
_EPOCH_BITS = 48
_LEAST = {"msg_size": 256, "token_out": 1, "token_in": 1, "id_out": 1, "id_in": 1, "backlog": 2}


def check_fleet(params: Params) -> None:
    """Raises unless the messenger can run on a fleet with these parameters."""
    lacking = [
        f"{name} of at least {least} (it has {getattr(params, name)})"
        for name, least in _LEAST.items()
        if getattr(params, name) < least
    ]
    if lacking:
        raise InputError(f"the messenger needs a fleet with {', '.join(lacking)}")


class Terms(NamedTuple):
    """The readable half of a token. All are zero for NO_TOKEN."""

    granted: int
    slot: int
    last: int
    phase: int


def terms(token: bytes) -> Terms:
    first, second = struct.unpack_from("<QQ", token)
    slot, granted = divmod(first, 1 << _EPOCH_BITS)
    phase, last = divmod(second, 1 << _EPOCH_BITS)
    return Terms(granted, slot, last, phase)


class Grant(NamedTuple):
    """A request for a token."""

    holder: int
    tag: int
    slot: int
    phase: int
    last: int


class Outgoing(NamedTuple):
    receiver: int
    tag: int
    body: bytes
    token: bytes = NO_TOKEN


class Incoming(NamedTuple):
    sender: int
    body: bytes


@dataclass(frozen=True)
class Mail:
    """The messages of one mailbox or folded parcel."""

    by_token: list[Incoming]
    by_id: list[Incoming]


class Notice(NamedTuple):
    """The head of a mailbox."""

    included: int
    step: int  # Of the parcel chain.
    valid_tokens: int
    bundle_tag: bytes
    granted: bytes


# Slots count the token messages first, and then the ID messages.
def token_at(slot: int) -> int:
    return CONTROL.size + slot * TOKEN_BYTES


def sent_at(params: Params, slot: int) -> int:
    return token_at(params.token_out) + slot * params.msg_size


def received_at(params: Params, slot: int) -> int:
    return NOTICE.size + slot * params.msg_size


def posts_at(params: Params) -> int:
    """Where the board's part of a bundle starts."""
    return sent_at(params, params.token_out + params.id_out)


def report_at(params: Params) -> int:
    return posts_at(params) + board.upload_bytes(params)


def bundle_bytes(params: Params) -> int:
    """The plain size."""
    return report_at(params) + tally.report_bytes(params)


def download_in(params: Params, mailbox: bytes) -> bytes:
    """The board's part."""
    return mailbox[received_at(params, params.token_in + params.id_in) :]


def pack_grant(grant: Grant) -> bytes:
    """The start of a bundle."""
    return CONTROL.pack(0, grant.holder + 1, grant.slot, grant.phase, grant.tag, grant.last)


def pack_message(receiver: int, tag: int, body: bytes) -> bytes:
    """Without the zeros that fill its slot."""
    return MESSAGE.pack(receiver + 1, len(body), tag) + body


def bundle_body(
    params: Params,
    grant: Grant | None = None,
    by_token: Sequence[Outgoing] = (),
    by_id: Sequence[Outgoing] = (),
    posts: bytes = b"",
    report: bytes = b"",
) -> bytes:
    """A plain bundle without its first field, which is only known when it leaves.

    `posts` is from `board.pack_upload`, and `report` from `tally.pack_report`.
    """
    too_many = len(by_token) > params.token_out or len(by_id) > params.id_out
    if too_many or any(len(message.body) > params.max_body for message in (*by_token, *by_id)):
        raise ValueError("these messages do not fit in a bundle")
    parts = [(0, pack_grant(grant))] if grant else []
    parts += [(token_at(slot), message.token) for slot, message in enumerate(by_token)]
    for slot, message in (*enumerate(by_token), *enumerate(by_id, params.token_out)):
        parts.append((sent_at(params, slot), pack_message(*message[:3])))
    bundle = bytearray(bundle_bytes(params))
    for at, data in (*parts, (posts_at(params), posts), (report_at(params), report)):
        bundle[at : at + len(data)] = data
    return bytes(bundle[SAVED.size :])


def mail_bytes(params: Params, folded: bool) -> int:
    """The plain size of a mailbox, or of a folded parcel."""
    if folded:
        backlogs = params.token_cycle * params.token_in + min(params.id_in, 1)
        return backlogs * params.backlog * params.msg_size
    return received_at(params, params.token_in + params.id_in) + board.download_bytes(params)


def read_notice(mailbox: bytes) -> Notice:
    included_and_step, *rest = NOTICE.unpack_from(mailbox)
    step, included = divmod(included_and_step, 2**32)
    return Notice(included, step, *rest)


def read_message(params: Params, plain: bytes, at: int) -> Incoming | None:
    """None for padding."""
    sender, length, _ = MESSAGE.unpack_from(plain, at)
    if not sender:
        return None
    return Incoming(sender - 1, plain[at + MESSAGE.size : at + params.msg_size][:length])


def read_mail(params: Params, plain: bytes, folded: bool) -> Mail:
    start = 0 if folded else received_at(params, 0)
    token_rows = params.token_in * (params.token_cycle * params.backlog if folded else 1)
    mail = Mail([], [])
    end = len(plain) if folded else received_at(params, params.token_in + params.id_in)
    for row, at in enumerate(range(start, end, params.msg_size)):
        if message := read_message(params, plain, at):
            (mail.by_token if row < token_rows else mail.by_id).append(message)
    return mail


def read_mailboxes(params: Params, plain: bytes) -> Iterator[tuple[int, int, Incoming]]:
    """Each message in mailboxes that lie end to end, with its mailbox's number and its slot."""
    size, words = mail_bytes(params, folded=False), memoryview(plain).cast("I")
    for slot in range(params.token_in + params.id_in):
        start = received_at(params, slot)
        senders = words[start // words.itemsize :: size // words.itemsize]
        for number in itertools.compress(itertools.count(), senders):  # Skips padding at C's speed.
            if message := read_message(params, plain, number * size + start):
                yield number, slot, message
