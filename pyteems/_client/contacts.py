"""The user's contacts, and the lanes that they occupy. The caller holds the transaction."""

import hashlib
import re
import secrets
from collections.abc import Sequence

from pyteems._client import board_limits, erasure, membership
from pyteems._client.address import Address, AnyAddress, BoardAddress, parse_address
from pyteems._client.board_keys import OwnKeys
from pyteems._client.conversation import Conversation
from pyteems._client.group import GroupParty
from pyteems._client.home import Home
from pyteems._client.lease import TokenClock
from pyteems._client.names import MAX_NAME_CHARACTERS, checked_name, find, named
from pyteems._client.packets import MAX_NOTE_BYTES, Hello, pair_keys
from pyteems._client.pair import MOST_SWITCHES, Pair
from pyteems._client.party import Party
from pyteems._client.safe_text import printable
from pyteems._errors import InputError
from pyteems._formats.bundles import check_fleet, terms
from pyteems._formats.params import Params, has_board

AnyContact = Conversation | Pair
_SAFETY_DIGITS = 60


def free_lane(params: Params, conversations: Sequence[Conversation], epoch: int) -> int | None:
    """A random one, since a token shows its lane and the first free would count the contacts."""
    taken = {c.lane for c in conversations if not c.blocked or terms(c.granted).last >= epoch}
    free = [lane for lane in range(params.token_in * params.token_cycle) if lane not in taken]
    return secrets.choice(free) if free else None


def known(home: Home) -> list[AnyContact]:
    return [party for party in home.store.parties() if isinstance(party, AnyContact)]


def find_contact(home: Home, name: str) -> AnyContact:
    party = find(home, name)
    if not isinstance(party, AnyContact):
        raise InputError(f"{party.name!r} is a group, not a contact")
    return party


def add(home: Home, name: str, text: str, note: str) -> None:
    name, address, note = checked_name(name), _checked_address(home, text), _checked_note(note)
    contact, namesake = _at(home, address), named(home, name)
    if contact != namesake:
        if contact is not None:
            raise InputError(f"this address is already the contact {contact.name!r}")
        if isinstance(namesake, GroupParty):
            raise InputError(f"the name {name!r} is taken by a group")
        raise InputError(
            f"the name {name!r} is taken by a contact with another address; "
            "`teems user readdress` gives it a new one"
        )
    if contact is None:
        contact = _begin(home, name, address)
    contact.note = note or contact.note
    _ask_again(home, contact, address)
    unblock(home, name)


def rename(home: Home, name: str, new_name: str) -> None:
    party, new_name = find(home, name), checked_name(new_name)
    if named(home, new_name) not in (None, party):
        raise InputError(f"the name {new_name!r} is taken")
    party.name = new_name
    home.store.save_conversation(party)


def remove(home: Home, who: str) -> None:
    """Takes a name, or the address of a contact or a request."""
    party = _whom(home, who)
    if not isinstance(party, Party):
        if home.store.take_request(party) is None:
            raise InputError("no contact or request has this address")
        return
    if isinstance(party, GroupParty):
        membership.leave(home, party)
    erasure.erase_conversation(home, party.number)
    _retire(home, party)
    home.store.forget_conversation(party.number)


def readdress(home: Home, name: str, text: str) -> None:
    old, address = find_contact(home, name), _checked_address(home, text)
    contact = _at(home, address)
    if contact == old:
        _ask_again(home, old, address)
        return
    if contact is not None:
        raise InputError(f"this address is already the contact {contact.name!r}")
    _retire(home, old)
    new = _begin(home, old.name, address)
    new.lifetime, new.quota_bytes = old.lifetime, old.quota_bytes
    new.stored_bytes, new.blocked = old.stored_bytes, old.blocked
    if isinstance(old, Pair) and isinstance(new, Pair):
        new.switches = old.switches % 2
    home.store.save_conversation(new)
    # Control letters hold groups' keys.
    home.store.finish(
        "conversation = ? AND letter IN (SELECT number FROM letters WHERE is_control)", old.number
    )
    home.store.move_letters(old.number, new.number)
    home.store.forget_conversation(old.number)


def block(home: Home, who: str) -> None:
    """Takes a name, or any address."""
    party = _whom(home, who)
    if not isinstance(party, Party):
        home.store.block_requests(party)
        return
    party.blocked = True
    home.store.save_conversation(party)


def unblock(home: Home, name: str) -> None:
    party = find(home, name)
    if not party.blocked:
        return
    if isinstance(party, Conversation) and terms(party.granted).last < home.store.epoch():
        party.lane = _lane(home)
    party.blocked = False
    home.store.save_conversation(party)


def set_receipts(home: Home, name: str, is_on: bool) -> None:
    pair = find_contact(home, name)
    if not isinstance(pair, Pair):
        raise InputError("on the token channel, receipts go in fixed turns and are always on")
    if pair.gives_receipts != is_on:
        if pair.switches == MOST_SWITCHES:
            raise InputError(f"the receipts for {pair.name!r} have been switched too often")
        pair.switch_receipts()
        home.store.save_conversation(pair)


def safety_number(home: Home, name: str) -> str:
    """The same for both, and for nobody who stands between them."""
    keys = sorted((home.address.key, find_contact(home, name).address.key))
    digest = hashlib.sha512(b"TEEMS safety number 1" + b"".join(keys)).digest()
    digits = f"{int.from_bytes(digest, 'little') % 10**_SAFETY_DIGITS:0{_SAFETY_DIGITS}}"
    return " ".join(re.findall(".....", digits))


def verify(home: Home, name: str, number: str | None) -> None:
    """Sets the mark if the number is right, and takes it away for None."""
    party = find_contact(home, name)
    if number is not None:
        digits = "".join(str(int(sign)) for sign in number if sign.isdecimal())
        if len(digits) != _SAFETY_DIGITS:
            raise InputError(f"a safety number has {_SAFETY_DIGITS} digits, not {len(digits)}")
        if digits != safety_number(home, name).replace(" ", ""):
            raise InputError(
                f"this is not your safety number with {party.name!r}: it is mistyped, or one of "
                "you has an address that is not the other's"
            )
    party.verified = number is not None
    home.store.save_conversation(party)


def new_pair(keys: OwnKeys, name: str, address: BoardAddress) -> Pair:
    try:
        ours, theirs = keys.static_labels(address.key)
    except ValueError:
        raise InputError("the key in this address is not a usable one") from None
    # After a move, two who have only their old addresses meet under their static labels.
    reading = theirs.reading * (address.requests == ours.posting)
    return Pair(name, address, ours.secret, theirs.secret, address.requests, reading=reading)


def _begin(home: Home, name: str, address: AnyAddress) -> AnyContact:
    contact: AnyContact
    if isinstance(address, BoardAddress):
        board_limits.check_room(home.store, home.manifest.params)
        contact = new_pair(home.keys, name, address)
        contact.waiting_hello = home.store.take_request(address) or b""
    else:
        write_key, read_key = pair_keys(home.identity.private_key, home.address, address)
        contact = Conversation(name, address, write_key, read_key, _lane(home))
        if hello := Hello.open(read_key, home.store.take_request(address) or b""):
            contact.receive_hello(hello, TokenClock(home.store.epoch()))
    home.store.add_conversation(contact)
    return contact


def _ask_again(home: Home, contact: AnyContact, address: AnyAddress) -> None:
    """On a board a request is posted once, perhaps to an address that has been replaced since."""
    if isinstance(contact, Pair) and isinstance(address, BoardAddress):
        contact.address = address
        if not contact.posting:
            contact.hellos, contact.is_hello_due, contact.hello_time = address.requests, True, 0
    home.store.save_conversation(contact)


def _retire(home: Home, party: Party) -> None:
    home.store.scrub_after_commit()
    if isinstance(party, Conversation):
        home.store.save_conversation(party.retired())
        return
    if isinstance(party, Pair):
        membership.forget_contact(home, party)
        home.board.release_all("owner = ? AND tag = ?", board_limits.OWNER, party.number)
        home.board.unfollow(board_limits.OWNER, party.number)
    home.store.blank_conversation(party.number)


def _at(home: Home, address: AnyAddress) -> AnyContact | None:
    if isinstance(address, BoardAddress):
        return next(iter(home.store.pairs("substr(address, 1, 32) = ?", address.key)), None)
    return next((contact for contact in known(home) if contact.address == address), None)


def _whom(home: Home, who: str) -> Party | AnyAddress:
    if len(who) <= MAX_NAME_CHARACTERS:
        return find(home, who)
    address = _checked_address(home, who)
    return _at(home, address) or address


def _lane(home: Home) -> int:
    params = home.manifest.params
    lane = free_lane(params, home.store.conversations(), home.store.epoch())
    if lane is None:
        raise InputError(
            f"this fleet gives each user room for {params.token_in * params.token_cycle} contacts, "
            "and all is taken; a blocked or removed contact frees its place when its token lapses"
        )
    return lane


def _checked_note(note: str) -> str:
    note = note.strip()
    if printable(note) != note or len(note.encode()) > MAX_NOTE_BYTES:
        raise InputError(f"a note is one line of at most {MAX_NOTE_BYTES} bytes")
    return note


def _checked_address(home: Home, text: str) -> AnyAddress:
    address, params = parse_address(text), home.manifest.params
    if isinstance(address, Address) and has_board(params):
        raise InputError(
            "this address belongs to another fleet, which has no board; "
            "`teems user address` shows its user the new one after a move"
        )
    if isinstance(address, BoardAddress):
        if not has_board(params):
            raise InputError("this address belongs to another fleet, which has a board")
    elif address.fleet != home.address.fleet or address.client >= params.clients:
        raise InputError("this address belongs to another fleet")
    else:
        check_fleet(params)
    if address.key == home.address.key or address.client == home.address.client:
        raise InputError("this is your own address")
    return address
