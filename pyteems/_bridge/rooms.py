"""Groups as rooms (XEP-0045), which only the owner's devices enter.

A room keeps nothing for a device that is not in it, so its history comes from the home.
"""

import hashlib
from collections.abc import Callable
from xml.etree.ElementTree import Element

from slixmpp import Message, Presence

from pyteems._bridge.component import Component, recipient, refuse
from pyteems._bridge.stanzas import MUC, delay, element, local_part, nickname, text_for
from pyteems._bridge.state import State
from pyteems._client.client import Client
from pyteems._client.records import Group, Letter
from pyteems._errors import InputError

_USER = f"{MUC}#user"
_HISTORY_LETTERS = 50
_MOST_UNSEEN = 2000
_OWN_PRESENCE, _REMOVED = "110", "321"
_SUBJECTS = {
    "anonymous": "Nobody sees who writes",
    "announce": "Only the owner writes",
    "thread": "An anonymous writer to your tip box",
    "tip": "Your anonymous thread with a tip box",
}


def node_of(name: str) -> str:
    """The name where a JID can hold it, and otherwise a hash of it."""
    return local_part(name) or "#" + hashlib.sha256(name.encode()).hexdigest()[:16]


class Rooms:
    def __init__(
        self, client: Client, state: State, component: Component, id_of: Callable[[int], str]
    ) -> None:
        self._client = client
        self._state = state
        self._component = component
        self._id_of = id_of
        self._known: dict[str, Group] = {}

    def refresh(self) -> None:
        """Invites the owner to each new room, and tells its devices who has come and gone."""
        state, before = self._state, self._known
        groups = (g for g in self._client.groups() if g.kind != "box" and g.state != "removed")
        self._known = {node_of(group.name): group for group in groups}
        for node in state.rooms.keys() - self._known.keys():
            for device, nick in state.rooms.pop(node).items():
                self._show(node, nick, device, "none", _OWN_PRESENCE, _REMOVED)
            state.unseen.pop(node, None)
        for node, group in self._known.items():
            if node not in state.rooms:
                state.rooms[node] = {}
                self._invite(node, group)
            old, new = set(_others(before.get(node, group))), set(_others(group))
            for device, nick in state.rooms[node].items():
                for name in sorted(old ^ new):
                    role = "participant" if name in new else "none"
                    self._show(node, _other_nick(name, nick), device, role)

    def group_at(self, node: str) -> Group | None:
        if node and node not in self._known:
            self.refresh()
        return self._known.get(node)

    def has_entered(self, node: str, device: str) -> bool:
        return device in self._state.rooms.get(node, {})

    def receive_presence(self, presence: Presence) -> None:
        """Entering accepts the group. Neither that nor leaving the room reaches its members."""
        node, device = recipient(presence), presence.xml.get("from", "")
        group, devices = self._known[node], self._state.rooms[node]
        nick, kind = presence.xml.get("to", "").partition("/")[2], presence.xml.get("type")
        if kind == "unavailable" and device in devices:
            self._show(node, devices.pop(device), device, "none", _OWN_PRESENCE)
        elif kind is None and not nick:
            refuse(presence, "jid-malformed", "A room is entered under a nickname")
        elif kind is None and (
            device not in devices or presence.xml.find(f"{{{MUC}}}x") is not None
        ):
            self._client.accept_group(group.name)
            self.refresh()
            devices[device] = nick
            self._welcome(node, device, presence.xml.find(f"{{{MUC}}}x/{{{MUC}}}history"))

    def send(self, message: Message, text: str) -> None:
        """A room shows a message to its writer too."""
        node, device = recipient(message), message.xml.get("from", "")
        if message["type"] != "groupchat":
            raise InputError("this is a room, which carries no private messages")
        if not self.has_entered(node, device):
            raise InputError("first enter this room")
        letter = self._client.send(self._known[node].name, text)
        id = message["id"] or self._id_of(letter)
        for each, nick in self._state.rooms[node].items():
            self._component.room_message(node, nick, each, text, id=id).send()

    async def forward(self, letter: Letter) -> None:
        assert letter.group is not None
        node, is_seen = node_of(letter.group), False
        if self.group_at(node) is None:  # What was written before a removal can come after it.
            text = f"[{letter.group}] {letter.contact}: {text_for(letter)}"
            await self._component.deliver(self._component.message("", text))
            return
        devices = self._state.rooms[node]
        for device in list(devices):
            if await self._component.deliver(self._message(node, device, letter)):
                del devices[device]  # It went offline while the bridge was down.
            else:
                is_seen = True
        if not is_seen:
            self._state.unseen.setdefault(node, letter.id)

    def _welcome(self, node: str, device: str, wanted: Element | None) -> None:
        group, nick = self._known[node], self._state.rooms[node][device]
        for name in _others(group):
            self._show(node, _other_nick(name, nick), device, "participant")
        role = "participant" if group.can_write else "visitor"
        self._show(node, nick, device, role, _OWN_PRESENCE)
        for letter in self._history(node, {} if wanted is None else wanted.attrib):
            self._message(node, device, letter, delay(letter.time)).send()
        subject = element("jabber:component:accept", "subject", _SUBJECTS.get(group.kind, ""))
        self._component.room_message(node, "", device, "", subject).send()

    def _history(self, node: str, limits: dict[str, str]) -> list[Letter]:
        """What no device has had, and as much before it as the client asks for."""
        state, count = self._state, limits.get("maxstanzas", "")
        most = min(int(count[:9]), _HISTORY_LETTERS) if count.isdecimal() else _HISTORY_LETTERS
        most *= limits.get("maxchars") != "0"
        letters = self._client.history(self._known[node].name, last=_MOST_UNSEEN)
        letters = [x for x in letters if x.state != "received" or x.id <= state.last_letter]
        unseen = state.unseen.pop(node, None)
        return [
            letter
            for left, letter in enumerate(letters, -len(letters))
            if -left <= most or (unseen is not None and letter.id >= unseen)
        ]

    def _message(self, node: str, device: str, letter: Letter, *extras: Element) -> Message:
        nick = self._state.rooms[node][device]
        writer = _other_nick(letter.contact, nick) if letter.state == "received" else nick
        text, id = text_for(letter), self._id_of(letter.id)
        return self._component.room_message(node, writer, device, text, *extras, id=id)

    def _invite(self, node: str, group: Group) -> None:
        room = self._component.jid(node)
        is_new = group.state == "invited"
        news = (
            f"{group.owner} has added you to {group.name}" if is_new else f"{group.name} is a room"
        )
        invitation = element("jabber:x:conference", "x", jid=room, reason=news)
        self._component.message("", f"{news}: xmpp:{room}?join", invitation).send()

    def _show(self, node: str, nick: str, device: str, role: str, *codes: str) -> None:
        user = element(_USER, "x")
        user.append(element(_USER, "item", affiliation="member", role=role))
        user.extend(element(_USER, "status", code=code) for code in codes)
        self._component.room_presence(node, nick, device, role != "none", user)


def _others(group: Group) -> tuple[str, ...]:
    """Those who can write."""
    if group.kind == "announce":
        return (group.owner,) if group.owner else ()
    return {"plain": group.members, "tip": ("~holder",)}.get(group.kind, ("~anonymous",))


def _other_nick(name: str, own: str) -> str:
    """Never the device's own, or another's letters would pass for the user's."""
    nick = nickname(name)
    return f"{nick} (contact)" if nick == own else nick
