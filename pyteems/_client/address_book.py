"""The part of `pyteems.Client` that keeps contacts, groups and tip boxes."""

from pyteems._client import board_limits, contacts, downloads, membership, tip_boxes
from pyteems._client.board_keys import fingerprint
from pyteems._client.conversation import Conversation
from pyteems._client.group import GroupParty
from pyteems._client.group_posts import read_roster
from pyteems._client.home import Home
from pyteems._client.names import find, tamed
from pyteems._client.pair import Pair
from pyteems._client.records import Contact, ContactState, Group, GroupKind
from pyteems._client.store import Store
from pyteems._formats.bundles import NO_TOKEN
from pyteems._formats.params import has_board, whole_number


class AddressBook:
    _home: Home
    _store: Store

    @property
    def address(self) -> str:
        """What others need in order to add this user."""
        if not has_board(self._home.manifest.params):
            return str(self._home.address)
        with self._store.reading():
            return str(self._home.board_address())

    def renew_address(self) -> str:
        """On a board: requests to the old one no longer arrive. Contacts need not be told."""
        board_limits.check_board(self._home.manifest.params)
        with self._store.writing():
            self._store.renew_address()
        return self.address

    def add(self, name: str, address: str, *, note: str = "") -> None:
        """Asks for contact, or accepts a request. The name stays here; the note is for them."""
        with self._store.writing():
            contacts.add(self._home, name, address, note)

    def rename(self, name: str, new_name: str) -> None:
        with self._store.writing():
            contacts.rename(self._home, name, new_name)

    def readdress(self, name: str, address: str) -> None:
        """Gives a contact a new address. It keeps its letters, and gets those not yet delivered."""
        with self._store.writing():
            contacts.readdress(self._home, name, address)

    def remove(self, name_or_address: str) -> None:
        """Forgets a request, or a contact or a group with all its letters and downloads."""
        with self._store.writing():
            contacts.remove(self._home, name_or_address)

    def safety_number(self, name: str) -> str:
        """60 digits, which the contact sees too if each has the other's true address."""
        with self._store.reading():
            return contacts.safety_number(self._home, name)

    def verify(self, name: str, number: str | None) -> None:
        """Marks a contact as verified if the number that it gave is right. None unmarks it."""
        with self._store.writing():
            contacts.verify(self._home, name, number)

    def block(self, name_or_address: str) -> None:
        """Takes nothing from a contact or a group, and sends it nothing."""
        with self._store.writing():
            contacts.block(self._home, name_or_address)

    def unblock(self, name: str) -> None:
        with self._store.writing():
            contacts.unblock(self._home, name)

    def quota(self, name: str) -> tuple[int, int]:
        """The bytes that a contact's letters take here, and the most that they may."""
        with self._store.reading():
            conversation = find(self._home, name)
            downloads.recount(self._home, conversation)
        return conversation.stored_bytes, conversation.quota_bytes

    def set_quota(self, name: str, size: int) -> None:
        """Sets the bytes that a contact's letters may take here. Any more wait with the contact."""
        size = whole_number("size", size, 0, 2**60)
        with self._store.writing():
            conversation = find(self._home, name)
            conversation.quota_bytes = size
            downloads.recount(self._home, conversation)
            self._store.save_conversation(conversation)

    def contacts(self) -> list[Contact]:
        """Contacts in the order in which they were added, then requests."""
        with self._store.reading():
            epoch = self._store.epoch()
            known, asking = contacts.known(self._home), self._store.requests()
        return [
            Contact(c.name, str(c.address), _state(c, epoch), bool(c.verified)) for c in known
        ] + [
            Contact(None, str(address), "blocked" if blocked else "waiting", note=note)
            for address, blocked, note in asking
        ]

    def receipts(self, name: str) -> bool:
        """Whether this client tells a contact that its letters have arrived."""
        with self._store.reading():
            contact = contacts.find_contact(self._home, name)
        return not isinstance(contact, Pair) or contact.gives_receipts

    def set_receipts(self, name: str, is_on: bool) -> None:
        """On a board. Without them, the contact's letters wait only until it needs their cells."""
        with self._store.writing():
            contacts.set_receipts(self._home, name, bool(is_on))

    def groups(self) -> list[Group]:
        """With tip boxes and their threads, in the order in which they came."""
        with self._store.reading():
            groups = self._store.groups()
            pairs = self._store.pairs() if groups else []
            names = {party.number: party.name for party in (*pairs, *groups)}
            by_key = {fingerprint(pair.verify_key): pair.name for pair in pairs}
            return [self._group(group, names, by_key) for group in groups]

    def create_group(self, name: str, *, kind: GroupKind = "plain") -> None:
        """`anonymous` hides who writes from the members, and in `announce` only you write."""
        with self._store.writing():
            membership.create(self._home, name, kind)

    def add_members(self, group: str, *names: str) -> None:
        """Invites contacts. The members of a plain group see your names for each other."""
        with self._store.writing():
            membership.add(self._home, group, names)

    def remove_member(self, group: str, name: str) -> None:
        with self._store.writing():
            membership.remove(self._home, group, name)

    def accept_group(self, name: str) -> None:
        with self._store.writing():
            membership.accept(self._home, name)

    def leave_group(self, name: str) -> None:
        """Leaves or declines a group, or ends one of your own or a tip box. Its letters stay."""
        with self._store.writing():
            membership.leave(self._home, membership.find_group(self._home, name))

    def create_tip_box(self, name: str) -> str:
        """Returns the string to publish. Each writer then appears as a thread to answer."""
        with self._store.writing():
            return tip_boxes.create(self._home, name)

    def open_tip_box(self, name: str, address: str) -> None:
        """Begins an anonymous thread with someone's box, to which `send` then writes."""
        with self._store.writing():
            tip_boxes.open_thread(self._home, name, address)

    def _group(self, group: GroupParty, names: dict[int, str], by_key: dict[bytes, str]) -> Group:
        labels, owner = self._home.groups.labels_of(group.number), names.get(group.owner)
        members = [names[contact] for contact in self._home.groups.members(group.number)]
        if group.standing == "member" and group.kind == "plain":
            roster = read_roster(next((x.roster for x in reversed(labels) if x.roster), b""))
            roster.pop(fingerprint(self._home.keys.signer.verify_key), None)
            members = [by_key.get(key) or f"~{tamed(name)}" for key, name in roster.items()]
            members.insert(0, names[group.owner])
        address = tip_boxes.address_of(labels[0]) if labels and labels[0].box_key else None
        return Group(
            group.name, group.kind, group.standing, owner, tuple(members), group.can_write, address
        )


def _state(contact: Conversation | Pair, epoch: int) -> ContactState:
    if contact.blocked:
        return "blocked"
    if isinstance(contact, Pair):
        is_connected, has_met = bool(contact.posting), contact.has_met
    else:
        is_connected, has_met = contact.can_write(epoch), contact.held != NO_TOKEN
    return "connected" if is_connected else "reconnecting" if has_met else "requested"
