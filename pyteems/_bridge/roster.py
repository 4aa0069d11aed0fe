"""Contacts as JIDs, and requests as subscription requests."""

from slixmpp import Presence

from pyteems._bridge.component import Component, recipient
from pyteems._bridge.stanzas import NICK, element, local_part
from pyteems._bridge.state import State
from pyteems._client.client import Client
from pyteems._client.records import Contact
from pyteems._errors import InputError

# An XMPP client tells nobody what its user calls a contact, so one that it adds is named so.
_UNNAMED_CHARACTERS = 20
_STATUS = {
    "waiting": "Asks for contact. Check this address with them before you accept",
    "requested": "Has not accepted yet",
    "reconnecting": "Reconnecting",
    "blocked": "Blocked",
}


def node_of(contact: Contact) -> str:
    """The name where a JID can hold it, and otherwise the address."""
    if contact.name is None or contact.name == contact.address[:_UNNAMED_CHARACTERS]:
        return contact.address
    return local_part(contact.name) or contact.address


class Roster:
    def __init__(self, client: Client, state: State, component: Component) -> None:
        self._client = client
        self._state = state
        self._component = component
        self._known: dict[str, Contact] = {}

    def refresh(self) -> None:
        """Tells the owner's server of what has changed, also by other commands."""
        before = self._known
        self._known = {
            node_of(contact): contact
            for contact in self._client.contacts()
            if contact.name or contact.state == "waiting"
        }
        for node in set(self._state.offered) - self._known.keys():
            for kind in ("unavailable", "unsubscribe", "unsubscribed"):
                self._component.presence(node, kind)
        for node, contact in self._known.items():
            if node not in self._state.offered:
                nick = [element(NICK, "nick", contact.name)] if contact.name else []
                status = "" if contact.name else _STATUS["waiting"]
                self._component.presence(node, "subscribe", *nick, status=status)
            if contact != before.get(node):
                self._show(node)
        self._state.offered = list(self._known)

    def node_named(self, name: str) -> str:
        """Of the bridge itself, if that contact has been removed since."""
        return next((node for node, each in self._known.items() if each.name == name), "")

    def name_at(self, node: str) -> str:
        self.refresh()
        contact = self._find(node)
        if contact is None or contact.name is None:
            raise InputError(f"{node} is not a contact; write `help` to {self._state.component}")
        return contact.name

    def receive(self, presence: Presence) -> None:
        """Only the owner's word on a contact changes the home. Availability stops here."""
        node, kind = recipient(presence), presence["type"]
        if kind in ("subscribe", "subscribed", "unsubscribed") and node:
            self.refresh()
            self._decide(node, kind)
            self.refresh()
        if kind == "subscribe":
            self._component.presence(node, "subscribed")
        if kind in ("subscribe", "probe"):
            self._show(node)

    def _decide(self, node: str, kind: str) -> None:
        contact = self._find(node)
        if contact is not None and contact.name is not None:
            return
        if kind == "subscribe" or (kind == "subscribed" and contact is not None):
            self._client.add(node[:_UNNAMED_CHARACTERS], node)
        elif kind == "unsubscribed" and contact is not None:
            self._client.block(node)

    def _find(self, node: str) -> Contact | None:
        by_address = (each for each in self._known.values() if each.address == node)
        return self._known.get(node) or next(by_address, None)

    def _show(self, node: str) -> None:
        """Whether a contact is online is unknown, so each one always is."""
        contact = self._find(node)
        if not node:
            self._component.presence(node, None)
        elif contact is not None and contact.name is not None:
            nick = element(NICK, "nick", contact.name)
            self._component.presence(node, None, nick, status=_STATUS.get(contact.state, ""))
