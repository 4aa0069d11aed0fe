"""The link to the XMPP server (XEP-0114). Only the owner's stanzas get past it."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from typing import Any
from xml.etree.ElementTree import Element

from slixmpp import JID, ComponentXMPP, Iq, Message, Presence
from slixmpp.exceptions import IqError, IqTimeout
from slixmpp.stanza import StreamError
from slixmpp.xmlstream import StanzaBase

from pyteems._bridge.stanzas import PING, element, xml_text
from pyteems._bridge.state import State
from pyteems._errors import InputError, TeemsError

_ANSWER_SECONDS = 10
_ERRORS = "urn:ietf:params:xml:ns:xmpp-stanzas"
_REFUSALS = {
    "not-authorized": "it has another secret for {}",
    "host-unknown": "its configuration has no Component {}",
}


class LinkError(TeemsError):
    """The server cannot be reached, or no longer."""


class RefusedError(InputError):
    """The server does not accept this component."""


class Component:
    """One connection. `sender` is always the local part of a JID here, or "" for the bridge."""

    def __init__(self, state: State, secret: str) -> None:
        self._state = state
        self._stream: Any = ComponentXMPP(state.component, secret, fix_error_ns=True)  # type: ignore[no-untyped-call]
        self._stream.enable_direct_tls = False
        self._stream.default_domain = state.server
        self._stream.add_filter("in", self._admit)
        self._stream.add_event_handler("connection_failed", self._unreachable)
        self._stream.add_event_handler("disconnected", lambda _: self._fail("it closed the link"))
        self._failure: asyncio.Future[TeemsError] = asyncio.get_running_loop().create_future()
        self._bounces: dict[str, str] = {}  # For the message that is on its way, by its id.
        self.received: asyncio.Queue[StanzaBase] = asyncio.Queue()

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        try:
            self._stream.connect(self._state.server, self._state.port)
            await self._unless_failed(self._stream.wait_until("session_start", _ANSWER_SECONDS))
            yield
        finally:
            self._stream.cancel_connection_attempt()
            self._stream.abort()

    def check(self) -> None:
        if self._failure.done():
            raise self._failure.result()

    def jid(self, sender: str) -> str:
        return f"{sender}@{self._state.component}" if sender else self._state.component

    def message(self, sender: str, text: str, *children: Element, id: str = "") -> Message:
        """To the bare JID, so that the server gives it to every device, or keeps it."""
        made: Message = self._stream.make_message(
            self._state.owner, xml_text(text) or None, mtype="chat", mfrom=self.jid(sender)
        )
        made["id"] = id or made["id"]
        made.xml.extend(children)
        return made

    def presence(self, sender: str, kind: str | None, *children: Element, status: str = "") -> None:
        made = self._stream.make_presence(
            pto=self._state.owner, pfrom=self.jid(sender), ptype=kind, pstatus=status or None
        )
        made.xml.extend(children)
        made.send()

    def room_message(
        self, room: str, nick: str, device: str, text: str, *children: Element, id: str = ""
    ) -> Message:
        made = self.message(room, text, *children, id=id)
        made.xml.attrib.update(
            {"from": self._in_room(room, nick), "to": device, "type": "groupchat"}
        )
        return made

    def room_presence(self, room: str, nick: str, device: str, is_in: bool, user: Element) -> None:
        made = self._stream.make_presence(ptype=None if is_in else "unavailable")
        made.xml.attrib.update({"from": self._in_room(room, nick), "to": device})
        made.xml.append(user)
        made.send()

    def _in_room(self, room: str, nick: str) -> str:
        return f"{self.jid(room)}/{nick}" if nick else self.jid(room)

    async def deliver(self, message: Message) -> str:
        """Returns once the server has dealt with it: with its complaint, if it has one."""
        self._bounces = {message["id"]: ""}
        message.send()
        await self.flush()
        return self._bounces.pop(message["id"])

    async def flush(self) -> None:
        """A component gets no acknowledgements, but a server answers in order."""
        domain = JID(self._state.owner).domain
        ping = self._stream.make_iq_get(ito=domain, ifrom=self._state.component)
        ping.append(element(PING, "ping"))
        with contextlib.suppress(IqError):
            await self._unless_failed(ping.send(timeout=_ANSWER_SECONDS))

    async def _unless_failed(self, awaited: Any) -> None:
        waiting = asyncio.ensure_future(awaited)
        try:
            await asyncio.wait([waiting, self._failure], return_when=asyncio.FIRST_COMPLETED)
            if waiting.done():
                waiting.result()
        except (TimeoutError, IqTimeout):
            self._fail("it does not answer")
        finally:
            waiting.cancel()
        self.check()

    def _admit(self, stanza: StanzaBase) -> StanzaBase | None:
        """Keeps stanzas from slixmpp's own handlers, which would answer and remember strangers."""
        kind = stanza.xml.get("type")
        if isinstance(stanza, StreamError):
            self._ended(stanza["condition"])
        elif isinstance(stanza, Iq) and kind in ("result", "error"):
            return stanza
        elif not isinstance(stanza, Message | Presence | Iq):
            return stanza  # The handshake.
        elif kind == "error":
            if stanza["id"] in self._bounces:
                self._bounces[stanza["id"]] = stanza["error"]["condition"] or "an error"
        elif stanza.xml.get("from", "").partition("/")[0] == self._state.owner:
            self.received.put_nowait(stanza)
        elif not isinstance(stanza, Presence):
            # The same for every JID, so that a stranger learns no contact's name.
            refuse(stanza, "forbidden", "This bridge serves only its owner")
        return None

    def _ended(self, condition: str) -> None:
        if condition in _REFUSALS:
            self._fail(_REFUSALS[condition].format(self._state.component), RefusedError)
        elif condition == "conflict":
            self._fail(f"another program is connected as {self._state.component}")
        else:
            self._fail(f"it ended the stream with {condition}")

    def _unreachable(self, error: object) -> None:
        number = error.errno if isinstance(error, OSError) else None
        self._fail(os.strerror(number).lower() if number else str(error))

    def _fail(self, cause: str, kind: Callable[[str], TeemsError] = LinkError) -> None:
        if not self._failure.done():
            where = f"{self._state.server} port {self._state.port}"
            self._failure.set_result(kind(f"cannot use the XMPP server at {where}: {cause}"))


def recipient(stanza: StanzaBase) -> str:
    """The local part. JIDs are read as text, since servers allow some that slixmpp does not."""
    return stanza.xml.get("to", "").partition("/")[0].rpartition("@")[0]


def reply(stanza: StanzaBase, kind: str, *children: Element) -> None:
    given = stanza.xml.attrib
    back = {"to": given.get("from", ""), "from": given.get("to", ""), "id": given.get("id", "")}
    answer = Element(stanza.xml.tag, back, type=kind)
    answer.extend(children)
    assert stanza.stream is not None
    stanza.stream.send(StanzaBase(stanza.stream, answer))


def refuse(stanza: StanzaBase, condition: str, text: str) -> None:
    error = element("jabber:component:accept", "error", type="cancel")
    error.extend([element(_ERRORS, condition), element(_ERRORS, "text", text)])
    reply(stanza, "error", error)
