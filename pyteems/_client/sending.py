"""Queues a letter, unless it could not be sent. The caller holds the transaction."""

from pyteems._client.board_limits import piece_bytes, shared_cells
from pyteems._client.conversation import Conversation
from pyteems._client.envelope import MAX_UNFRAMED_FILE_BYTES, Envelope
from pyteems._client.group import GroupParty
from pyteems._client.group_posts import GROUP_KINDS
from pyteems._client.home import Home
from pyteems._client.pair import Pair
from pyteems._client.party import Party
from pyteems._errors import InputError
from pyteems._machine import format_bytes


def queue(home: Home, party: Party, envelope: Envelope) -> int:
    if party.blocked:
        raise InputError(f"{party.name!r} is blocked; unblock them first")
    label = None
    if isinstance(party, Conversation):
        _check_version(party, envelope)
    elif isinstance(party, Pair) and not party.gets_receipts:
        _check_cells(home, party, envelope)
    elif isinstance(party, GroupParty):
        _check_right(party)
        _check_cells(home, party, envelope)
        if party.standing == "owner":  # So that whoever is added next does not get it.
            label = home.groups.labels_of(party.number)[-1].number
    return home.store.add_letter(
        party.number, envelope, outgoing=True, lifetime=party.lifetime, label=label
    )


def _check_version(conversation: Conversation, envelope: Envelope) -> None:
    is_old = conversation.stream.received and not conversation.peer_upgraded
    if is_old and len(envelope.content) > MAX_UNFRAMED_FILE_BYTES:
        raise InputError(
            f"the file is too large for {conversation.name!r}, whose client took only "
            "1 MiB when it last wrote; ask them to upgrade and write to you"
        )


def _check_right(group: GroupParty) -> None:
    if group.standing == "invited":
        raise InputError(f"first accept the group {group.name!r}")
    if group.standing == "removed":
        what = "you are no longer in" if group.kind in GROUP_KINDS else "you have closed"
        raise InputError(f"{what} {group.name!r}")
    if group.kind == "box":
        raise InputError(f"{group.name!r} is a tip box; answer in one of its threads")
    if not group.can_write:
        raise InputError(f"only its owner can write to {group.name!r}")


def _check_cells(home: Home, party: Pair | GroupParty, envelope: Envelope) -> None:
    """With no receipts to free them, a larger letter would overwrite its own start."""
    params, size = home.manifest.params, len(bytes(envelope))
    cells = shared_cells(home.store, home.board, params, bool(envelope.file_name))
    if isinstance(party, GroupParty) and party.is_anonymous:
        cells = max(min(cells, home.board.clean_cells()), 0)
    else:
        cells = max(min(cells, home.board.spare_cells() - home.board.kept_clean), 1)
    room = cells * piece_bytes(params, party.kind)
    if size > room:
        raise InputError(
            f"{party.name!r} gives no receipts, so a letter must fit in your free cells: it has "
            f"{format_bytes(size)}, and they hold {format_bytes(room)}"
        )
