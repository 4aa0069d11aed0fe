"""`pyteems.Client`."""

import asyncio
import contextlib
import os
import sqlite3
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pyteems._client import contacts, downloads
from pyteems._client.conversation import Conversation
from pyteems._client.enrolment import enrol
from pyteems._client.envelope import Envelope
from pyteems._client.home import Home
from pyteems._client.records import Contact, ContactState, Letter, Notice
from pyteems._client.rollback import Consent
from pyteems._client.runner import stay_online
from pyteems._errors import InputError
from pyteems._formats.bundles import NO_TOKEN, check_fleet
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest
from pyteems._formats.params import whole_number

_POLL_SECONDS = 0.1
_Path = str | os.PathLike[str]


class Client:
    """A user of the messenger, who lives in a home folder. Use it from one thread.

    Only `create`, `sync` and `online` touch the network. The rest reads and writes the home, and
    works while this or another process is online.
    """

    def __init__(self, home: _Path) -> None:
        self._home = Home(Path(home).absolute())
        self._store = self._home.store

    @classmethod
    async def create(
        cls,
        home: _Path,
        manifest: _Path,
        *,
        invitation: str | None = None,
        measurements: Sequence[str] = (),
        accept_tcb: Sequence[str] = (),
        insecure_no_attestation: bool = False,
        timeout: float = 60,
    ) -> Self:
        """Verifies the manifest, enrols a new user with that fleet and saves it in `home`."""
        from pyteems._attest import verify_manifest  # Nothing else needs its libraries.

        invited = None if invitation is None else Invitation.parse(invitation)
        fleet = Manifest.load(Path(manifest))
        check_fleet(fleet.params)
        verify_manifest(fleet, insecure_no_attestation, measurements, accept_tcb=accept_tcb)
        await enrol(Path(home), fleet, insecure_no_attestation, invited, timeout)
        return cls(home)

    def close(self) -> None:
        self._home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def address(self) -> str:
        """What others need in order to add this user."""
        return str(self._home.address)

    @property
    def attested(self) -> bool:
        """False for a user made with `insecure_no_attestation`."""
        return not self._home.identity.insecure

    @property
    def epoch(self) -> int:
        """The last one whose mail has been processed."""
        with self._store.reading():
            return self._store.epoch()

    def update_manifest(self, manifest: _Path) -> None:
        """Takes the servers' new addresses from a manifest with the keys that were verified."""
        fleet = Manifest.load(Path(manifest))
        if fleet.digest != self._home.manifest.digest:
            raise InputError(f"{manifest} describes another fleet than this user's")
        with self._store.writing():
            self._store.set_manifest(fleet.dumps())

    def add(self, name: str, address: str) -> None:
        """Asks for contact, or accepts a request. The name stays in this home."""
        with self._store.writing():
            contacts.add(self._home, name, address)

    def block(self, name_or_address: str) -> None:
        """Drops what they send, sends them nothing, and lets their token lapse."""
        with self._store.writing():
            contacts.block(self._home, name_or_address)

    def unblock(self, name: str) -> None:
        with self._store.writing():
            contacts.unblock(self._home, name)

    def quota(self, name: str) -> tuple[int, int]:
        """The bytes that a contact's letters take here, and the most that they may."""
        with self._store.reading():
            conversation = contacts.find(self._home, name)
            downloads.recount(self._home, conversation)
        return conversation.stored_bytes, conversation.quota_bytes

    def set_quota(self, name: str, size: int) -> None:
        """Sets the bytes that a contact's letters may take here. Any more wait with the contact."""
        size = whole_number("size", size, 0, 2**60)
        with self._store.writing():
            conversation = contacts.find(self._home, name)
            conversation.quota_bytes = size
            downloads.recount(self._home, conversation)
            self._store.save_conversation(conversation)

    def contacts(self) -> list[Contact]:
        """Contacts in the order in which they were added, then requests."""
        with self._store.reading():
            epoch = self._store.epoch()
            known, asking = self._store.conversations(), self._store.requests()
        return [Contact(c.name, str(c.address), _state(c, epoch)) for c in known] + [
            Contact(None, str(address), "blocked" if blocked else "waiting")
            for address, blocked in asking
        ]

    def send(self, name: str, text: str) -> int:
        """Queues a text of up to 64 KiB, and returns the letter's id."""
        return self._queue(name, Envelope.of_text(text))

    def send_file(self, name: str, path: _Path) -> int:
        """Queues a copy of a file of up to 1 MiB, and returns the letter's id."""
        return self._queue(name, Envelope.of_file(Path(path)))

    def inbox(self, *, after: int = 0) -> list[Letter]:
        """The received letters with an id above `after`, oldest first."""
        return self._letters("NOT outgoing AND letters.number > ?", _id("after", after))

    def outbox(self, *, after: int = 0) -> list[Letter]:
        """The sent letters with an id above `after`, oldest first."""
        return self._letters("outgoing AND letters.number > ?", _id("after", after))

    def history(self, name: str, *, last: int = 200) -> list[Letter]:
        """The last letters to and from one contact, oldest first."""
        with self._store.reading():
            number = contacts.find(self._home, name).number
        return self._letters("letters.conversation = ?", number, newest=_id("last", last))

    def notices(self, *, after: int = 0) -> list[Notice]:
        """Changed keys, lost mail and the like, with an id above `after`, oldest first."""
        with self._store.reading():
            rows = self._store.notices(_id("after", after))
        return [
            Notice(row["number"], row["kind"], row["name"], _time(row), row["text"]) for row in rows
        ]

    async def incoming(self, *, after: int = 0) -> AsyncIterator[Letter]:
        """Yields the inbox, and then each letter that arrives while some process is online."""
        while True:
            for letter in self.inbox(after=after):
                after = letter.id
                yield letter
            await asyncio.sleep(_POLL_SECONDS)

    async def sync(
        self,
        epochs: int | None = None,
        *,
        timeout: float | None = None,
        accept_rollback: bool = False,
    ) -> None:
        """Stays online for some epochs, or until cancelled, and reconnects when it has to.

        Raises TeemsError if no epoch ends for `timeout` seconds, or if the fleet has been rolled
        back or forked. `accept_rollback` agrees, once, to follow it all the same.
        """
        if epochs is not None:
            epochs = whole_number("epochs", epochs, 1, 2**48)
        with self._store.reading():  # Raises if this client is closed.
            folder = self._home.folder
        await stay_online(folder, epochs, timeout, Consent(accept_rollback))

    @contextlib.asynccontextmanager
    async def online(self, *, accept_rollback: bool = False) -> AsyncIterator[Self]:
        """Runs `sync` beside the block. If that fails, it interrupts the block with its error."""
        try:
            async with asyncio.TaskGroup() as group:
                syncing = group.create_task(self.sync(accept_rollback=accept_rollback))
                yield self
                syncing.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def _queue(self, name: str, envelope: Envelope) -> int:
        with self._store.writing():
            conversation = contacts.find(self._home, name)
            if conversation.blocked:
                raise InputError(f"{conversation.name!r} is blocked; unblock them first")
            return self._store.add_letter(conversation.number, envelope, outgoing=True)

    def _letters(self, condition: str, value: int, newest: int = -1) -> list[Letter]:
        with self._store.reading():
            rows = self._store.letters(condition, value, newest=newest)
        return [self._letter(row) for row in rows]

    def _letter(self, row: sqlite3.Row) -> Letter:
        file_name, path = row["file_name"] or None, None
        if file_name and not row["outgoing"] and not row["unsaved"]:
            path = self._home.download_path(row["conversation"], row["uid"], file_name)
        time, text = _time(row), row["text"].decode(errors="replace")
        return Letter(
            row["number"], row["name"], row["state"], time, text, file_name, path, row["size"]
        )


def _id(name: str, value: int) -> int:
    """SQLite would take a numpy integer for bytes, and find nothing."""
    return whole_number(name, value, -(2**63), 2**63 - 1)


def _time(row: sqlite3.Row) -> datetime:
    return datetime.fromtimestamp(row["time"], UTC)


def _state(conversation: Conversation, epoch: int) -> ContactState:
    if conversation.blocked:
        return "blocked"
    if conversation.can_write(epoch):
        return "connected"
    return "requested" if conversation.held == NO_TOKEN else "reconnecting"
