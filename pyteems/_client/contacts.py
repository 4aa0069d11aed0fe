"""The user's list, and the lanes that contacts occupy. The caller holds the transaction."""

import hashlib
import re
import secrets
import unicodedata
from collections.abc import Sequence

from pyteems._client import erasure
from pyteems._client.address import Address
from pyteems._client.conversation import Conversation
from pyteems._client.home import Home
from pyteems._client.lease import TokenClock
from pyteems._client.packets import MAX_NOTE_BYTES, Hello, pair_keys
from pyteems._client.safe_text import printable
from pyteems._errors import InputError
from pyteems._formats.bundles import terms
from pyteems._formats.params import Params, has_board

MAX_NAME_CHARACTERS = 40
_SAFETY_DIGITS = 60


def free_lane(params: Params, conversations: Sequence[Conversation], epoch: int) -> int | None:
    """A random one, since a token shows its lane and the first free would count the contacts."""
    taken = {c.lane for c in conversations if not c.blocked or terms(c.granted).last >= epoch}
    free = [lane for lane in range(params.token_in * params.token_cycle) if lane not in taken]
    return secrets.choice(free) if free else None


def named(home: Home, name: str) -> Conversation | None:
    wanted = _folded(name)
    return next((party for party in home.store.parties() if _folded(party.name) == wanted), None)


def find(home: Home, name: str) -> Conversation:
    party = named(home, name)
    if party is None:
        raise InputError(f"there is no contact named {name!r}; `teems user contacts` lists them")
    return party


def add(home: Home, name: str, text: str, note: str) -> None:
    if has_board(home.manifest.params):
        raise InputError("the messenger needs a fleet with the token channel, and no board")
    name, address, note = checked_name(name), _checked_address(home, text), _checked_note(note)
    known, namesake = _at(home, address), named(home, name)
    if known != namesake:
        if known is not None:
            raise InputError(f"this address is already the contact {known.name!r}")
        raise InputError(
            f"the name {name!r} is taken by a contact with another address; "
            "`teems user readdress` gives it a new one"
        )
    if known is None:
        known = _begin(home, name, address)
    known.note = note or known.note
    home.store.save_conversation(known)
    unblock(home, name)


def rename(home: Home, name: str, new_name: str) -> None:
    party, new_name = find(home, name), checked_name(new_name)
    if named(home, new_name) not in (None, party):
        raise InputError(f"the name {new_name!r} is taken")
    party.name = new_name
    home.store.save_conversation(party)


def remove(home: Home, who: str) -> None:
    """Takes a name, or the address of a contact or a request."""
    party, address = _whom(home, who)
    if party is not None:
        erasure.erase_conversation(home, party.number)
        _retire(home, party)
    elif home.store.take_request(address) is None:
        raise InputError("no contact or request has this address")


def readdress(home: Home, name: str, text: str) -> None:
    old, address = find(home, name), _checked_address(home, text)
    known = _at(home, address)
    if known == old:
        return
    if known is not None:
        raise InputError(f"this address is already the contact {known.name!r}")
    home.store.save_conversation(old.retired())
    new = _begin(home, old.name, address)
    new.lifetime, new.quota_bytes = old.lifetime, old.quota_bytes
    new.stored_bytes, new.blocked = old.stored_bytes, old.blocked
    home.store.save_conversation(new)
    home.store.move_letters(old.number, new.number)
    _retire(home, old)


def block(home: Home, who: str) -> None:
    """Takes a contact's name, or any address."""
    party, address = _whom(home, who)
    if party is None:
        home.store.block_requests(address)
        return
    party.blocked = True
    home.store.save_conversation(party)


def unblock(home: Home, name: str) -> None:
    party = find(home, name)
    if not party.blocked:
        return
    if terms(party.granted).last < home.store.epoch():
        party.lane = _lane(home)
    party.blocked = False
    home.store.save_conversation(party)


def safety_number(home: Home, name: str) -> str:
    """The same for both, and for nobody who stands between them."""
    keys = sorted((home.address.key, find(home, name).address.key))
    digest = hashlib.sha512(b"TEEMS safety number 1" + b"".join(keys)).digest()
    digits = f"{int.from_bytes(digest, 'little') % 10**_SAFETY_DIGITS:0{_SAFETY_DIGITS}}"
    return " ".join(re.findall(".....", digits))


def verify(home: Home, name: str, number: str | None) -> None:
    """Sets the mark if the number is right, and takes it away for None."""
    party = find(home, name)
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


def checked_name(name: str) -> str:
    name = name.strip()
    if not 1 <= len(name) <= MAX_NAME_CHARACTERS or printable(name) != name:
        raise InputError(
            f"a contact's name has 1 to {MAX_NAME_CHARACTERS} printable characters, "
            "and comes before the address"
        )
    return name


def _begin(home: Home, name: str, address: Address) -> Conversation:
    write_key, read_key = pair_keys(home.identity.private_key, home.address, address)
    conversation = Conversation(name, address, write_key, read_key, _lane(home))
    if hello := Hello.open(read_key, home.store.take_request(address) or b""):
        conversation.receive_hello(hello, TokenClock(home.store.epoch()))
    home.store.add_conversation(conversation)
    return conversation


def _retire(home: Home, party: Conversation) -> None:
    home.store.save_conversation(party.retired())
    home.store.forget_conversation(party.number)
    home.store.scrub_after_commit()


def _at(home: Home, address: Address) -> Conversation | None:
    return next((party for party in home.store.parties() if party.address == address), None)


def _whom(home: Home, who: str) -> tuple[Conversation | None, Address]:
    if len(who) <= MAX_NAME_CHARACTERS:
        party = find(home, who)
        return party, party.address
    address = _checked_address(home, who)
    return _at(home, address), address


def _lane(home: Home) -> int:
    params = home.manifest.params
    lane = free_lane(params, home.store.conversations(), home.store.epoch())
    if lane is None:
        raise InputError(
            f"this fleet gives each user room for {params.token_in * params.token_cycle} contacts, "
            "and all is taken; a blocked or removed contact frees its place when its token lapses"
        )
    return lane


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _checked_note(note: str) -> str:
    note = note.strip()
    if printable(note) != note or len(note.encode()) > MAX_NOTE_BYTES:
        raise InputError(f"a note is one line of at most {MAX_NOTE_BYTES} bytes")
    return note


def _checked_address(home: Home, text: str) -> Address:
    address = Address.parse(text)
    if address.fleet != home.address.fleet or address.client >= home.manifest.params.clients:
        raise InputError("this address belongs to another fleet")
    if address.client == home.address.client:
        raise InputError("this is your own address")
    return address
