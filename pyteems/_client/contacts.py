"""Adding and blocking, and the lanes that contacts occupy. The caller holds the transaction."""

import secrets
import unicodedata
from collections.abc import Sequence

from pyteems._client.address import Address
from pyteems._client.conversation import Conversation
from pyteems._client.home import Home
from pyteems._client.lease import TokenClock
from pyteems._client.packets import Hello, pair_keys
from pyteems._client.safe_text import printable
from pyteems._errors import InputError
from pyteems._formats.bundles import terms
from pyteems._formats.params import Params

MAX_NAME_CHARACTERS = 40


def free_lane(params: Params, conversations: Sequence[Conversation], epoch: int) -> int | None:
    """A random one, since a token shows its lane and the first free would count the contacts."""
    taken = {c.lane for c in conversations if not c.blocked or terms(c.granted).last >= epoch}
    free = [lane for lane in range(params.token_in * params.token_cycle) if lane not in taken]
    return secrets.choice(free) if free else None


def named(conversations: Sequence[Conversation], name: str) -> Conversation | None:
    wanted = _folded(name)
    return next((c for c in conversations if _folded(c.name) == wanted), None)


def find(home: Home, name: str) -> Conversation:
    conversation = named(home.store.conversations(), name)
    if conversation is None:
        raise InputError(f"there is no contact named {name!r}; `teems user contacts` lists them")
    return conversation


def add(home: Home, name: str, text: str) -> None:
    name, address = _checked_name(name), _checked_address(home, text)
    conversations = home.store.conversations()
    known = next((c for c in conversations if c.address == address), None)
    if known is not named(conversations, name):
        if known is not None:
            raise InputError(f"this address is already the contact {known.name!r}")
        raise InputError(f"the name {name!r} is taken by a contact with another address")
    if known is not None:
        unblock(home, name)
        return
    write_key, read_key = pair_keys(home.identity.private_key, home.address, address)
    conversation = Conversation(name, address, write_key, read_key, _lane(home, conversations))
    if hello := Hello.open(read_key, home.store.take_request(address)):
        conversation.receive_hello(hello, TokenClock(home.store.epoch()))
    home.store.add_conversation(conversation)


def block(home: Home, who: str) -> None:
    """Takes a contact's name, or any address."""
    conversations = home.store.conversations()
    if len(who) <= MAX_NAME_CHARACTERS:
        conversation: Conversation | None = find(home, who)
    else:
        address = _checked_address(home, who)
        conversation = next((c for c in conversations if c.address == address), None)
    if conversation is None:
        home.store.block_requests(address)
        return
    conversation.blocked = True
    home.store.save_conversation(conversation)


def unblock(home: Home, name: str) -> None:
    conversation = find(home, name)
    if not conversation.blocked:
        return
    if terms(conversation.granted).last < home.store.epoch():
        conversation.lane = _lane(home, home.store.conversations())
    conversation.blocked = False
    home.store.save_conversation(conversation)


def _lane(home: Home, conversations: Sequence[Conversation]) -> int:
    params = home.manifest.params
    lane = free_lane(params, conversations, home.store.epoch())
    if lane is None:
        raise InputError(
            f"this fleet gives each user room for {params.token_in * params.token_cycle} contacts, "
            "and all is taken; a blocked contact frees its place when its token lapses"
        )
    return lane


def _folded(name: str) -> str:
    return unicodedata.normalize("NFC", name.strip()).casefold()


def _checked_name(name: str) -> str:
    name = name.strip()
    if not 1 <= len(name) <= MAX_NAME_CHARACTERS or printable(name) != name:
        raise InputError(
            f"a contact's name has 1 to {MAX_NAME_CHARACTERS} printable characters, "
            "and comes before the address"
        )
    return name


def _checked_address(home: Home, text: str) -> Address:
    address = Address.parse(text)
    if address.fleet != home.address.fleet or address.client >= home.manifest.params.clients:
        raise InputError("this address belongs to another fleet")
    if address.client == home.address.client:
        raise InputError("this is your own address")
    return address
