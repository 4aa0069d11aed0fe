"""Plain bundles, mailboxes and tokens, as docs/protocol.md lays them out."""

import struct
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from pyteems._errors import InputError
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


def bundle_body(
    params: Params,
    grant: Grant | None = None,
    by_token: Sequence[Outgoing] = (),
    by_id: Sequence[Outgoing] = (),
) -> bytes:
    """A plain bundle without its first field, which is only known when it leaves."""
    if grant is None:
        control = bytes(CONTROL.size)
    else:
        control = CONTROL.pack(0, grant.holder + 1, grant.slot, grant.phase, grant.tag, grant.last)
    tokens = b"".join(message.token for message in by_token)
    return (
        control[SAVED.size :]
        + tokens.ljust(TOKEN_BYTES * params.token_out, b"\0")
        + _rows(params, by_token, params.token_out)
        + _rows(params, by_id, params.id_out)
    )


def _rows(params: Params, messages: Sequence[Outgoing], count: int) -> bytes:
    if len(messages) > count or any(len(message.body) > params.max_body for message in messages):
        raise ValueError("these messages do not fit in a bundle")
    rows = (
        MESSAGE.pack(receiver + 1, len(body), tag) + body.ljust(params.max_body, b"\0")
        for receiver, tag, body, _ in messages
    )
    return b"".join(rows).ljust(count * params.msg_size, b"\0")


def mail_bytes(params: Params, folded: bool) -> int:
    """The plain size of a mailbox, or of a folded parcel."""
    if folded:
        backlogs = params.token_cycle * params.token_in + min(params.id_in, 1)
        return backlogs * params.backlog * params.msg_size
    return NOTICE.size + (params.token_in + params.id_in) * params.msg_size


def read_mail(params: Params, plain: bytes, folded: bool) -> Mail:
    start = 0 if folded else NOTICE.size
    token_rows = params.token_in * (params.token_cycle * params.backlog if folded else 1)
    mail = Mail([], [])
    for row, at in enumerate(range(start, len(plain), params.msg_size)):
        sender, length, _ = MESSAGE.unpack_from(plain, at)
        if sender:
            body = plain[at + MESSAGE.size : at + params.msg_size][:length]
            (mail.by_token if row < token_rows else mail.by_id).append(Incoming(sender - 1, body))
    return mail
