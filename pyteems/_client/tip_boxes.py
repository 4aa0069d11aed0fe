"""A box that anyone can write to. The caller holds the transaction.

Its holder has a conversation of the kind `box`, and a `thread` for each writer, whose own end is
a `tip`. A thread is a secret that its writer draws and sends along, and that gives the answers'
label.
"""

import os

from pyteems._client.board_keys import KEY_BYTES, agree, derive_label, fingerprint, public_key
from pyteems._client.group import GroupParty, Label
from pyteems._client.group_posts import parse_box, spell_box
from pyteems._client.home import Home
from pyteems._client.membership import new_name
from pyteems._client.names import free_name
from pyteems._errors import InputError

MOST_THREADS = 500  # Of one box. Further tips wait with their writers.
_ANSWERS = b"answers"


def create(home: Home, name: str) -> str:
    keys = derive_label(os.urandom(KEY_BYTES), b"box")
    box = GroupParty(new_name(home, name, "tip box"), "box", fingerprint(keys.posting), "owner")
    home.store.add_conversation(box)
    home.groups.add_label(label := Label(box.number, 0, *keys, box_key=public_key(keys.secret)))
    return address_of(label)


def address_of(label: Label) -> str:
    return spell_box(label.posting, label.box_key)


def open_thread(home: Home, name: str, address: str) -> None:
    (posting, box_key), secret = parse_box(address), os.urandom(KEY_BYTES)
    try:
        agree(secret, box_key)
    except ValueError:
        raise InputError("the key in this tip box is not a usable one") from None
    tip = GroupParty(new_name(home, name, "tip box"), "tip", fingerprint(secret), "member")
    home.store.add_conversation(tip)
    reading = derive_label(secret, _ANSWERS).reading
    home.groups.add_label(Label(tip.number, 0, posting, reading, secret, box_key=box_key))


def answers_secret(tip: Label) -> bytes:
    return derive_label(tip.secret, _ANSWERS).secret


def thread_of(home: Home, box: GroupParty, secret: bytes) -> GroupParty:
    for thread in home.store.groups("owner = ? AND group_id = ?", box.number, fingerprint(secret)):
        return thread
    box.generation += 1  # Counts its threads, so that no name comes twice.
    home.store.save_conversation(box)
    name = free_name(home, f"{box.name[:30]}-{box.generation}")
    thread = GroupParty(name, "thread", fingerprint(secret), "member", box.number)
    thread.lifetime = box.lifetime
    home.store.add_conversation(thread)
    answers = derive_label(secret, _ANSWERS)
    home.groups.add_label(Label(thread.number, 0, answers.posting, b"", answers.secret))
    return thread


def is_full(home: Home, box: GroupParty) -> bool:
    """Its threads share its quota."""
    query = "SELECT count(*), total(stored_bytes) FROM conversations WHERE owner = ?"
    threads, stored = home.store.run(query, box.number).fetchone()
    return bool(threads >= MOST_THREADS or stored >= box.quota_bytes)
