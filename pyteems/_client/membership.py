"""Who is in a group. The caller holds the transaction.

Each change begins a generation, whose keys the owner sends to the members as control letters. The
roster goes once, under the group's label, since a copy for each member would grow with the square.
"""

import hashlib
import os
from collections.abc import Sequence

from pyteems._client import board_limits
from pyteems._client.board_keys import KEY_BYTES, derive_label, fingerprint
from pyteems._client.envelope import Envelope
from pyteems._client.group import MOST_MEMBERS, GroupParty, Label
from pyteems._client.group_posts import (
    DEPARTURE,
    GROUP_ID_BYTES,
    GROUP_KINDS,
    KEYS,
    NOBODY,
    REMOVAL,
    SOMEBODY,
    Control,
    pack_roster,
)
from pyteems._client.home import Home
from pyteems._client.names import checked_name, find, free_name, named
from pyteems._client.notices import Notices
from pyteems._client.pair import Pair
from pyteems._client.party import next_generation
from pyteems._client.records import GroupKind
from pyteems._errors import InputError

_MOST_INVITATIONS = 256  # From one contact, with the groups that the user is no longer in.
_OWNED = "number IN (SELECT conversation FROM members WHERE contact = ?)"


def find_group(home: Home, name: str) -> GroupParty:
    group = named(home, name)
    if not isinstance(group, GroupParty):
        raise InputError(f"there is no group named {name!r}; `teems user group list` shows them")
    return group


def new_name(home: Home, name: str, what: str) -> str:
    """For a group or an end of a tip box that the user makes."""
    board_limits.check_room(home.store, home.manifest.params)
    if named(home, name := checked_name(name, what)) is not None:
        raise InputError(f"the name {name!r} is taken")
    return name


# The owner


def create(home: Home, name: str, kind: GroupKind) -> None:
    if kind not in GROUP_KINDS:
        raise InputError(f"a group's kind is one of {', '.join(GROUP_KINDS)}, not {kind!r}")
    group = GroupParty(new_name(home, name, "group"), kind, os.urandom(GROUP_ID_BYTES), "owner")
    group.verify_key = home.keys.signer.verify_key
    home.store.add_conversation(group)
    renew(home, group)


def add(home: Home, name: str, contacts: Sequence[str]) -> None:
    group = _owned(home, name)
    members = home.groups.members(group.number)
    pairs = {pair.number: pair for pair in (_contact(home, contact) for contact in contacts)}
    new = [pair for number, pair in pairs.items() if number not in members]
    if len(members) + len(new) > MOST_MEMBERS:
        raise InputError(f"a group has at most {MOST_MEMBERS} members beside its owner")
    for pair in new:
        if pair.blocked or not pair.verify_key:
            why = "is blocked" if pair.blocked else "has not connected with you on this fleet yet"
            raise InputError(f"{pair.name!r} {why}, so nobody was added")
        home.groups.add_member(group.number, pair.number, next_generation(group.generation))
    if new:
        renew(home, group)


def remove(home: Home, name: str, contact: str) -> None:
    group, pair = _owned(home, name), _contact(home, contact)
    if pair.number not in home.groups.members(group.number):
        raise InputError(f"{pair.name!r} is not in {group.name!r}")
    _leave_out(home, group, pair)
    _tell(home, pair.number, Control(REMOVAL, group.group_id, group.generation))


def _leave_out(home: Home, group: GroupParty, pair: Pair) -> None:
    home.groups.remove_member(group.number, pair.number)
    names = {"plain": fingerprint(pair.verify_key), "anonymous": SOMEBODY}
    renew(home, group, names.get(group.kind, NOBODY))


def renew(home: Home, group: GroupParty, departed: bytes = NOBODY, epoch: int = 0) -> None:
    store, members = home.store, home.groups.members(group.number)
    group.generation = next_generation(group.generation, epoch)
    store.save_conversation(group)
    keys = derive_label(os.urandom(KEY_BYTES), b"group")
    label = Label(group.number, group.generation, *keys, departed=departed)
    if group.kind == "plain":
        pairs = (pair for pair in store.pairs() if pair.number in members)
        label.roster = pack_roster({fingerprint(pair.verify_key): pair.name for pair in pairs})
    home.groups.add_label(label)
    if label.roster:
        store.add_letter(
            group.number, Envelope(label.roster), True, is_control=True, label=label.number
        )
    for contact, joined in members.items():
        _tell(home, contact, _keys(group, label, joined))


def tell_again(home: Home, pair: Pair) -> None:
    """To a member whose home may be an old copy."""
    for group in home.store.groups(_OWNED, pair.number):
        joined = home.groups.members(group.number)[pair.number]
        _tell(home, pair.number, _keys(group, home.groups.labels_of(group.number)[-1], joined))


def _keys(group: GroupParty, label: Label, joined: int) -> Control:
    return Control(
        *(KEYS, group.group_id, label.generation, joined, group.kind),
        *(label.posting * (group.kind != "announce"), label.reading, label.secret),
        *(label.departed, group.name),
    )


def _tell(home: Home, contact: int, control: Control) -> None:
    """Unless the same is on its way."""
    data = bytes(control)
    envelope = Envelope(data, uid=hashlib.sha256(data).digest()[:8])
    query = "SELECT 1 FROM letters WHERE conversation = ? AND outgoing = 1 AND uid = ?"
    if not home.store.run(query, contact, envelope.uid).fetchall():
        home.store.add_letter(contact, envelope, outgoing=True, is_control=True)


def _owned(home: Home, name: str) -> GroupParty:
    group = find_group(home, name)
    if group.kind not in GROUP_KINDS:
        raise InputError(f"{group.name!r} belongs to a tip box, which has no members")
    if group.standing != "owner":
        raise InputError(f"only the owner of {group.name!r} can change its members")
    return group


def _contact(home: Home, name: str) -> Pair:
    pair = find(home, name)
    if not isinstance(pair, Pair):
        raise InputError(f"{pair.name!r} is a group, not a contact")
    return pair


# A member


def accept(home: Home, name: str) -> None:
    group = find_group(home, name)
    if group.standing == "removed":
        raise InputError(f"you are no longer in {group.name!r}; its owner must add you again")
    if group.standing == "invited":
        board_limits.check_room(home.store, home.manifest.params)
        group.standing = "member"
        home.store.save_conversation(group)


def leave(home: Home, group: GroupParty) -> None:
    """An owner's leaving ends the group. The letters stay."""
    for contact in home.groups.members(group.number):
        home.groups.remove_member(group.number, contact)
        _tell(home, contact, Control(REMOVAL, group.group_id, next_generation(group.generation)))
    if group.kind in GROUP_KINDS and group.standing in ("invited", "member"):
        _tell(
            home, group.owner, Control(DEPARTURE, group.group_id, group.generation, group.added_in)
        )
    _end(home, group, reads_on=False)


def _end(home: Home, group: GroupParty, reads_on: bool) -> None:
    """One who is removed may still read what was written before."""
    group.standing = "removed"
    home.store.save_conversation(group)
    home.store.finish("conversation = ?", group.number, fate="cancelled")
    home.groups.end_labels(group.number)
    for label in home.groups.labels_of(group.number):
        unsent = "owner = ? AND tag = ? AND state = 'queued'"
        home.board.release_all(unsent, board_limits.OWNER, label.tag)
        if not reads_on:
            home.groups.drop_label(label)
    home.store.scrub_after_commit()


def forget_contact(home: Home, pair: Pair) -> None:
    """Keys travel between contacts, so one who is none any more shares no group."""
    for group in home.store.groups(_OWNED, pair.number):
        _leave_out(home, group, pair)
    for group in home.store.groups("owner = ?", pair.number):
        _end(home, group, reads_on=False)


# Control letters


def receive(home: Home, pair: Pair, data: bytes, epoch: int) -> None:
    """Each may come more than once."""
    if (control := Control.from_bytes(data)) is None:
        return
    if control.what == DEPARTURE:
        for own in home.store.groups(f"{_OWNED} AND group_id = ?", pair.number, control.group):
            if home.groups.members(own.number)[pair.number] == control.joined:
                _leave_out(home, own, pair)
        return
    known = home.store.groups("owner = ? AND group_id = ?", pair.number, control.group)
    group = known[0] if known else _invited(home, pair, control)
    if group is None or control.generation <= group.generation:
        return
    if control.what == REMOVAL and group.standing != "removed":
        group.generation = control.generation
        _end(home, group, reads_on=group.is_active)
        Notices(home.store).removed(group, pair)
    elif control.what == KEYS and (group.standing != "removed" or control.joined > group.added_in):
        if not known or group.standing == "removed":
            group.standing = "invited"
            Notices(home.store).invited(group, pair)
        _take_keys(home, group, control, epoch)


def _invited(home: Home, owner: Pair, control: Control) -> GroupParty | None:
    idle = home.store.groups("owner = ? AND standing != 'member'", owner.number)
    if control.what != KEYS or not control.generation or len(idle) >= _MOST_INVITATIONS:
        return None
    name = free_name(home, control.name)
    group = GroupParty(name, control.kind, control.group, "invited", owner.number, owner.verify_key)
    home.store.add_conversation(group)
    return group


def _take_keys(home: Home, group: GroupParty, control: Control, epoch: int) -> None:
    keys = control.posting, control.reading, control.secret
    home.groups.add_label(
        Label(group.number, control.generation, *keys, departed=control.departed, began=epoch)
    )
    group.generation, group.added_in = control.generation, control.joined
    home.store.save_conversation(group)
