"""Letters as messages, in both directions, with their receipts and the home's notices."""

import hashlib
import logging
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

from slixmpp import Message

from pyteems._bridge.component import Component, recipient
from pyteems._bridge.rooms import Rooms
from pyteems._bridge.roster import Roster
from pyteems._bridge.stanzas import RECEIPTS, delay, element, text_for
from pyteems._bridge.state import State
from pyteems._client.client import Client
from pyteems._client.records import Letter
from pyteems._errors import InputError

log = logging.getLogger("pyteems.bridge")

_RETRY_SECONDS = 60
_LATE = timedelta(seconds=5)
_RECEIPT_WINDOW = 2000  # In letters. It bounds the part of the outbox that each epoch reads.
_CANNOT_CARRY = {
    "{jabber:x:oob}x": "a contact who fetched this upload would show your server that you talk;"
    " send files with `teems user send --file`",
    **dict.fromkeys(
        (
            "{urn:xmpp:eme:0}encryption",
            "{eu.siacs.conversations.axolotl}encrypted",
            "{urn:xmpp:omemo:2}encrypted",
            "{jabber:x:encrypted}x",
        ),
        "switch off OMEMO and PGP in this chat; the bridge encrypts end to end from here on",
    ),
}


def text_of(message: Message) -> str:
    """Empty for a typing notice, a read marker and the like."""
    text = str(message["body"])
    for child in message.xml if text else ():
        if child.tag in _CANNOT_CARRY:
            raise InputError(_CANNOT_CARRY[child.tag])
    return text


class Letters:
    def __init__(
        self,
        client: Client,
        state: State,
        component: Component,
        roster: Roster,
        save: Callable[[], None],
    ) -> None:
        self._client = client
        self._state = state
        self._component = component
        self._roster = roster
        self._save = save
        self._blocked_by_held: set[str] = set()
        self._retry_at = 0.0
        self.rooms = Rooms(client, state, component, self._id)

    def send(self, message: Message, text: str) -> None:
        node = recipient(message)
        letter = self._client.send(self._roster.name_at(node), text)
        if message["id"] and message.xml.find(f"{{{RECEIPTS}}}request") is not None:
            awaited = self._state.receipts.items()
            self._state.receipts = {k: v for k, v in awaited if int(k) > letter - _RECEIPT_WINDOW}
            self._state.receipts[str(letter)] = [node, message["id"]]

    def retry_soon(self) -> None:
        self._retry_at = 0

    async def forward_letters(self) -> None:
        """A kill between the server's answer and the saving repeats one letter, under its id."""
        state = self._state
        after = state.last_letter
        if state.held and time.monotonic() >= self._retry_at:
            after = min(state.held) - 1
            self._blocked_by_held.clear()
        letters = self._client.inbox(after=after)
        if after < state.last_letter:  # Any that are gone were deleted.
            present = set(state.held) & {letter.id for letter in letters}
            state.held, self._retry_at = sorted(present), time.monotonic() + _RETRY_SECONDS
        if letters:
            self._roster.refresh()
        for letter in letters:
            if letter.id > state.last_letter:
                state.last_letter = letter.id
                state.held.append(letter.id)
            if letter.id in state.held and await self._forward(letter):
                state.held.remove(letter.id)
                self._save()

    async def _forward(self, letter: Letter) -> bool:
        if letter.group is not None:
            await self.rooms.forward(letter)
            return True
        if letter.contact in self._blocked_by_held:
            return False
        text, id = text_for(letter), self._id(letter.id)
        extras = [element("urn:xmpp:sid:0", "origin-id", id=id)]
        if datetime.now(UTC) - letter.time > _LATE:
            extras.append(delay(letter.time))
        sender = self._roster.node_named(letter.contact)
        bounce = await self._component.deliver(
            self._component.message(sender, text, *extras, id=id)
        )
        if bounce:
            self._blocked_by_held.add(letter.contact)
            log.warning(
                "the XMPP server refuses a letter for %s (%s). It waits here. Does the account"
                " exist, and does the server keep offline messages?",
                *(self._state.owner, bounce),
            )
        return not bounce

    async def forward_receipts(self) -> None:
        if not self._state.receipts:
            return
        for letter in self._client.outbox(after=min(map(int, self._state.receipts)) - 1):
            if letter.state == "delivered" and str(letter.id) in self._state.receipts:
                node, id = self._state.receipts[str(letter.id)]
                extras = element(RECEIPTS, "received", id=id), element("urn:xmpp:hints", "store")
                await self._component.deliver(self._component.message(node, "", *extras))
                del self._state.receipts[str(letter.id)]

    async def forward_notices(self) -> None:
        for notice in self._client.notices(after=self._state.last_notice):
            if await self._component.deliver(self._component.message("", notice.text)):
                return
            self._state.last_notice = notice.id

    def _id(self, letter: int) -> str:
        """Another home behind the same JIDs counts its letters from 1 too."""
        return hashlib.sha256(f"{self._client.address} {letter}".encode()).hexdigest()[:32]
