"""What the bridge does while it has a link to the XMPP server."""

import asyncio
import contextlib
import time
from collections.abc import Callable

from slixmpp import Iq, Message, Presence
from slixmpp.xmlstream import StanzaBase

from pyteems._bridge import commands
from pyteems._bridge.component import Component, recipient, refuse, reply
from pyteems._bridge.letters import Letters, text_of
from pyteems._bridge.roster import Roster
from pyteems._bridge.stanzas import DISCO_INFO, MUC, PING, RECEIPTS, element
from pyteems._bridge.state import State
from pyteems._client.client import Client
from pyteems._errors import InputError, TeemsError

_INBOX_SECONDS = 0.1
_REST_SECONDS = 1


class Session:
    def __init__(
        self, client: Client, state: State, component: Component, save: Callable[[], None]
    ) -> None:
        self._client = client
        self._component = component
        self._save = save
        self._roster = Roster(client, state, component)
        self._letters = Letters(client, state, component, self._roster, save)
        self._rooms = self._letters.rooms

    async def run(self) -> None:
        """Until the link fails."""
        rest_due = 0.0
        while True:
            if time.monotonic() >= rest_due:
                rest_due = time.monotonic() + _REST_SECONDS
                self._roster.refresh()
                self._rooms.refresh()
                await self._letters.forward_receipts()
                await self._letters.forward_notices()
                await self._component.flush()
            await self._letters.forward_letters()
            self._save()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(_INBOX_SECONDS):
                    self._receive(await self._component.received.get())
            self.receive_waiting()
            self._component.check()

    def receive_waiting(self) -> None:
        while not self._component.received.empty():
            self._receive(self._component.received.get_nowait())

    def _receive(self, stanza: StanzaBase) -> None:
        try:
            if isinstance(stanza, Message):
                self._receive_message(stanza)
            elif isinstance(stanza, Presence) and self._rooms.group_at(recipient(stanza)):
                self._rooms.receive_presence(stanza)
            elif isinstance(stanza, Presence) and stanza.xml.find(f"{{{MUC}}}x") is not None:
                refuse(stanza, "item-not-found", "You are in no group of this name")
            elif isinstance(stanza, Presence):
                self._letters.retry_soon()  # A device may have come online.
                self._roster.receive(stanza)
            elif isinstance(stanza, Iq):
                self._answer(stanza)
        except TeemsError as error:
            refuse(stanza, "not-acceptable", str(error))
            if isinstance(stanza, Presence):  # Few clients show an error of that kind.
                self._component.message("", f"Could not add {recipient(stanza)}: {error}").send()

    def _receive_message(self, message: Message) -> None:
        if not (text := text_of(message)):
            return
        if self._rooms.group_at(recipient(message)):
            self._rooms.send(message, text)
        elif recipient(message):
            self._letters.send(message, text)
        else:
            self._component.message("", commands.answer(self._client, text)).send()

    def _answer(self, iq: Iq) -> None:
        asked = iq.xml[0].tag if len(iq.xml) and iq["type"] == "get" else ""
        group, device = self._rooms.group_at(recipient(iq)), iq.xml.get("from", "")
        if asked == f"{{{PING}}}ping":
            if group and not self._rooms.has_entered(recipient(iq), device):
                raise InputError("you are not in this room")  # A client then enters again.
            reply(iq, "result")
        elif asked == f"{{{DISCO_INFO}}}query" and not iq.xml[0].get("node"):
            category, kind = ("client", "pc") if recipient(iq) else ("gateway", "teems")
            identity, features = {"category": category, "type": kind}, [RECEIPTS]
            if group:
                identity = {"category": "conference", "type": "text", "name": group.name}
                features = [MUC, "muc_hidden", "muc_membersonly", "muc_semianonymous"]
            query = element(DISCO_INFO, "query")
            query.append(element(DISCO_INFO, "identity", **identity))
            query.extend(
                element(DISCO_INFO, "feature", var=v) for v in (DISCO_INFO, PING, *features)
            )
            reply(iq, "result", query)
        else:
            refuse(iq, "service-unavailable", "The bridge does not offer this")
