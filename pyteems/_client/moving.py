"""Takes a home to a fleet that succeeds its own.

It enrols in a folder of its own, where a second attempt takes up the first. One transaction then
moves the home, so a kill leaves it on the old fleet or on the new.
"""

import contextlib
import shutil
from dataclasses import fields, replace
from pathlib import Path

from pyteems._client import board_limits, contacts
from pyteems._client.address import AnyAddress, BoardAddress
from pyteems._client.board_keys import OwnKeys
from pyteems._client.board_store import BoardStore
from pyteems._client.enrolment import Terms, enrol
from pyteems._client.exchange import empty_spool
from pyteems._client.group_writer import ANONYMOUS
from pyteems._client.home import Home, disk_errors, needs_passphrase, online_lock
from pyteems._client.pair import Pair
from pyteems._client.party import Party
from pyteems._client.refusals import Refusal, RefusedError
from pyteems._errors import InputError, TeemsError
from pyteems._formats.bundles import NO_TOKEN
from pyteems._formats.manifest import Manifest
from pyteems._formats.member_keys import open_invitation

_SCRATCH = "moving-"


def check(home: Home, fleet: Manifest, source: object) -> None:
    if fleet.digest == home.manifest.digest:
        return
    if not fleet.succession or home.manifest.digest not in fleet.succession.fleets:
        raise InputError(
            f"{source} is no successor of this user's fleet; "
            "its operator starts one with `teems serve --succeeds`"
        )
    with home.store.reading():
        count = board_limits.count_parties(home.store)
    if count:
        board_limits.check_board(fleet.params)
    if count > max(room := board_limits.most_parties(fleet.params), 0):
        raise InputError(
            f"the new fleet has room for {room} contacts and groups, and you have {count}; "
            "remove some first"
        )


async def move(home: Home, terms: Terms) -> None:
    """The caller then opens the home again."""
    with disk_errors(), online_lock(home.folder):
        if terms.manifest.digest != home.manifest.digest:
            with contextlib.closing(await _enrolled(home, terms)) as new:
                empty_spool(home)
                with home.store.writing():
                    _take_over(home, new)
        for scratch in home.folder.glob(f"{_SCRATCH}*"):
            shutil.rmtree(scratch)


async def _enrolled(home: Home, terms: Terms) -> Home:
    folder = home.folder / f"{_SCRATCH}{terms.manifest.digest[:8].hex()}"
    is_encrypted = needs_passphrase(folder) if folder.exists() else home.is_encrypted
    passphrase = home.identity.spool_key.hex() if is_encrypted else None
    with contextlib.suppress(InputError):
        return Home(folder, passphrase)
    secret = home.identity.private_key
    sealed = (
        None if terms.invitation else open_invitation(terms.manifest, secret, home.manifest.digest)
    )
    terms = replace(terms, proxy=home.identity.proxy, member_secret=secret)
    if sealed is None or not await _is_let_in(
        folder, replace(terms, invitation=sealed), passphrase
    ):
        if terms.invitation:
            await enrol(folder, terms, passphrase)
        elif not await _is_let_in(folder, terms, passphrase):
            raise TeemsError(
                "the new fleet holds no unused invitation for this user; "
                "ask its operator for one, and pass it with --invitation"
            )
    return Home(folder, passphrase)


async def _is_let_in(folder: Path, terms: Terms, passphrase: str | None) -> bool:
    try:
        await enrol(folder, terms, passphrase)
    except RefusedError as error:
        if error.reason not in (Refusal.bad_invitation, Refusal.taken):
            raise
        return False
    return True


def _take_over(home: Home, new: Home) -> None:
    store, who = home.store, new.identity.credentials
    keys = OwnKeys(home.identity.private_key, new.manifest.digest)
    store.run(
        "UPDATE identity SET manifest = ?, insecure = ?, client = ?, secret = ?, tag = ?, "
        "halted = 0",
        *(new.identity.manifest, new.identity.insecure, who.client, who.secret, who.tag),
    )
    store.set_continuity(new.continuity())
    _move_contacts(home, keys)
    _move_groups(home)
    BoardStore(store, new.manifest.params).start_afresh()
    store.scrub_after_commit()


def _move_contacts(home: Home, keys: OwnKeys) -> None:
    store = home.store
    home.board.release_all("owner = ? AND tag > 0", board_limits.OWNER)
    for conversation in store.conversations():
        if conversation.removed:
            store.blank_conversation(conversation.number)
    for old in contacts.known(home):
        pair = contacts.new_pair(keys, old.name, _moved(home, keys, old.address))
        if isinstance(old, Pair):
            pair.verify_key, pair.has_met, pair.switches = old.verify_key, old.has_met, old.switches
            pair.hellos = old.hellos if old.verify_key else pair.hellos
        else:
            pair.has_met = old.held != NO_TOKEN
        store.blank_conversation(old.number)
        store.save_conversation(replace(pair, **{f.name: vars(old)[f.name] for f in fields(Party)}))
        store.rewind(old.number)
    requests = store.requests()
    store.run("DELETE FROM requests")
    for address, is_blocked, note in requests:
        if is_blocked:
            store.block_requests(_moved(home, keys, address))
        else:
            store.add_request(_moved(home, keys, address), 0, note=note)


def _moved(home: Home, keys: OwnKeys, address: AnyAddress) -> BoardAddress:
    """Where no label for requests is known, the pair's static label stands in for it."""
    try:
        before, now = (each.static_labels(address.key)[0].posting for each in (home.keys, keys))
    except ValueError:  # Any address can be blocked.
        before = now = bytes(len(address.key))
    if isinstance(address, BoardAddress) and address.requests != before:
        return address
    return BoardAddress(address.key, now)


def _move_groups(home: Home) -> None:
    store = home.store
    has_left = "letter IN (SELECT serial FROM posts WHERE once AND state != 'queued')"
    store.finish(f"{ANONYMOUS} AND {has_left}", fate="unconfirmed")
    for group in store.groups():
        store.rewind_sending(group.number)
    store.run("UPDATE undelivered SET seed = NULL")
    store.run("UPDATE labels SET began = 1, ended = ended != 0, is_drained = 0")
