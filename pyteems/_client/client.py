"""`pyteems.Client`."""

import asyncio
import contextlib
import os
import sqlite3
from collections.abc import AsyncIterator, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Self

from pyteems._client import downloads, erasure, moving, reports, sending, transfers
from pyteems._client import passphrase as passphrases
from pyteems._client import proxy as proxies
from pyteems._client.address_book import AddressBook
from pyteems._client.background import online_in_background
from pyteems._client.conversation import Conversation
from pyteems._client.enrolment import Terms, enrol
from pyteems._client.envelope import Envelope
from pyteems._client.home import Home
from pyteems._client.names import find
from pyteems._client.records import Letter, Notice, Transfer
from pyteems._client.rollback import Consent
from pyteems._client.runner import stay_online
from pyteems._client.topics import TopicMethods
from pyteems._errors import InputError, TeemsError
from pyteems._formats.bundles import check_fleet
from pyteems._formats.invitation import Invitation
from pyteems._formats.manifest import Manifest
from pyteems._formats.params import has_board, is_paced, whole_number

_POLL_SECONDS = 0.1
_MOST_PACE = 4096
_Path = str | os.PathLike[str]


class Client(AddressBook, TopicMethods):
    """A user of the messenger, who lives in a home folder. Use it from one thread.

    Only `create`, `move`, `sync` and `online` touch the network. The rest reads and writes the
    home, and works while this or another process is online.
    """

    def __init__(self, home: _Path, *, passphrase: str | None = None) -> None:
        self._open(Path(home).absolute(), passphrase)

    def _open(self, folder: Path, passphrase: str | None) -> None:
        self._home = Home(folder, passphrase)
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
        passphrase: str | None = None,
        proxy: str | None = None,
    ) -> Self:
        """Verifies the manifest, enrols a new user with that fleet and saves it in `home`."""
        from pyteems._attest import verify_manifest  # Nothing else needs its libraries.

        if passphrase is not None:
            passphrases.check(passphrase)
        through = "" if proxy is None else proxies.checked(proxy)
        invited = None if invitation is None else Invitation.parse(invitation)
        fleet = Manifest.load(Path(manifest))
        if not (has_board(fleet.params) or is_paced(fleet.params)):
            check_fleet(fleet.params)
        verify_manifest(fleet, insecure_no_attestation, measurements, accept_tcb=accept_tcb)
        terms = Terms(fleet, insecure_no_attestation, invited, timeout, through)
        await enrol(Path(home), terms, passphrase)
        return cls(home, passphrase=passphrase)

    async def move(
        self,
        manifest: _Path,
        *,
        invitation: str | None = None,
        measurements: Sequence[str] = (),
        accept_tcb: Sequence[str] = (),
        insecure_no_attestation: bool = False,
        timeout: float = 60,
    ) -> None:
        """Verifies a successor of this user's fleet, and takes the whole home there."""
        from pyteems._attest import verify_manifest

        invited = None if invitation is None else Invitation.parse(invitation)
        fleet = Manifest.load(Path(manifest))
        self._reopen()  # Another process may have moved it, or changed its proxy.
        moving.check(self._home, fleet, manifest)
        verify_manifest(fleet, insecure_no_attestation, measurements, accept_tcb=accept_tcb)
        try:
            await moving.move(self._home, Terms(fleet, insecure_no_attestation, invited, timeout))
        finally:
            self._reopen()

    def _reopen(self) -> None:
        self._home.close()
        self._open(self._home.folder, self._home.passphrase)

    def close(self) -> None:
        self._home.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def attested(self) -> bool:
        """False for a user made with `insecure_no_attestation`."""
        return not self._home.identity.insecure

    @property
    def epoch(self) -> int:
        """The last one whose mail has been processed."""
        with self._store.reading():
            return self._store.epoch()

    @property
    def proxy(self) -> str | None:
        """The SOCKS5 proxy that every link goes through, without its password."""
        with self._store.reading():
            identity = self._store.identity()
        return proxies.without_password(identity.proxy) if identity and identity.proxy else None

    def set_proxy(self, url: str | None) -> None:
        """Holds from the next time that this user goes online."""
        with self._store.writing():
            self._store.set_proxy("" if url is None else proxies.checked(url))
            self._store.scrub_after_commit()

    def set_passphrase(self, passphrase: str | None) -> None:
        """Encrypts the home with it, or decrypts it for None. Nothing else may have it open."""
        passphrases.change(self._home, passphrase)
        self._open(self._home.folder, passphrase)

    def update_manifest(self, manifest: _Path) -> None:
        """Takes the servers' new addresses from a manifest with the keys that were verified."""
        fleet = Manifest.load(Path(manifest))
        if fleet.digest != self._home.manifest.digest:
            raise InputError(
                f"{manifest} describes another fleet than this user's"
                + "; `teems user move` goes to a successor" * bool(fleet.succession)
            )
        with self._store.writing():
            self._store.set_manifest(fleet.dumps())

    def send(self, name: str, text: str) -> int:
        """Queues a text of up to 64 KiB, and returns the letter's id."""
        return self._queue(name, Envelope.of_text(text))

    def send_file(self, name: str, path: _Path) -> int:
        """Queues a copy of a file of up to 16 MiB, and returns the letter's id."""
        return self._queue(name, Envelope.of_file(Path(path)))

    def transfers(self) -> list[Transfer]:
        """The files that are leaving, and then those that are arriving."""
        with self._store.reading():
            return transfers.under_way(self._home)

    def cancel(self, letter: int) -> None:
        """Stops a letter that has not wholly left. The contact drops what it has of it."""
        with self._store.writing():
            row = self._row(letter)
            if row["state"] == "cancelled":
                return
            if row["length"] is None or max(row["taken"], row["repeated"]) >= row["length"]:
                why = "has already left" if row["outgoing"] else "is not yours"
                raise InputError(f"letter {letter} {why}")
            party = self._store.party(row["conversation"])
            if row["taken"] and isinstance(party, Conversation) and not party.peer_upgraded:
                raise InputError(
                    f"{row['name']}'s client is too old to drop a letter that has begun"
                )
            self._store.cancel(row["number"])

    def read_file(self, letter: int) -> bytes:
        """The content of a received file. In an encrypted home it has no `path`."""
        self._expire()
        with self._store.reading():
            return downloads.content(self._home, self._row(letter))

    def save_file(self, letter: int, path: _Path) -> Path:
        """Copies a received file to a new file or into a folder, and returns where it lies."""
        self._expire()
        with self._store.reading():
            return downloads.copy_out(self._home, self._row(letter), Path(path))

    def delete(self, name: str) -> None:
        """Deletes a conversation here, with its downloads. What is queued is still sent."""
        with self._store.writing():
            erasure.erase_conversation(self._home, find(self._home, name).number)

    def lifetime(self, name: str) -> int | None:
        """The seconds after which a conversation's new letters disappear."""
        with self._store.reading():
            return find(self._home, name).lifetime or None

    def set_lifetime(self, name: str, seconds: int | None) -> None:
        """Later letters disappear here, and yours at the contact too. None keeps them."""
        seconds = 0 if seconds is None else whole_number("seconds", seconds, 1, 2**32 - 1)
        with self._store.writing():
            party = find(self._home, name)
            party.lifetime = seconds
            self._store.save_conversation(party)

    def report(self, key: bytes | str, value: int = 0, *, insecure_exact: bool = False) -> None:
        """Queues a report for the tally, if the budget has room. It is sent at most once."""
        with self._store.writing():
            reports.queue(self._home, key, value, insecure_exact)

    def set_budget(self, *, epsilon: float | None = None, delta: float | None = None) -> None:
        """The most that the reports of any 24 hours may add up to. At first, 4 and 1e-5."""
        with self._store.writing():
            reports.set_budget(self._home, epsilon, delta)

    def inbox(self, *, after: int = 0) -> list[Letter]:
        """The received letters with an id above `after`, oldest first."""
        return self._letters("NOT outgoing AND letters.number > ?", _id("after", after))

    def outbox(self, *, after: int = 0) -> list[Letter]:
        """The sent letters with an id above `after`, oldest first."""
        return self._letters("outgoing AND letters.number > ?", _id("after", after))

    def history(self, name: str, *, last: int = 200) -> list[Letter]:
        """The last letters to and from one contact or group, oldest first."""
        with self._store.reading():
            number = find(self._home, name).number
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
        pace: int = 1,
    ) -> None:
        """Stays online for some epochs, or until cancelled, and reconnects when it has to.

        Raises TeemsError if no epoch ends for `timeout` seconds, or if the fleet has been rolled
        back or forked. `accept_rollback` agrees, once, to follow it all the same. On a board the
        client can take part in only every `pace`-th epoch, and `epochs` counts those.
        """
        if epochs is not None:
            epochs = whole_number("epochs", epochs, 1, 2**48)
        with self._store.reading():  # Raises if this client is closed.
            folder = self._home.folder
        await stay_online(
            folder,
            self._home.passphrase,
            epochs,
            timeout,
            Consent(accept_rollback),
            self._checked_pace(pace),
        )

    @contextlib.asynccontextmanager
    async def online(self, *, accept_rollback: bool = False, pace: int = 1) -> AsyncIterator[Self]:
        """Runs `sync` beside the block. If that fails, it interrupts the block with its error."""
        try:
            async with asyncio.TaskGroup() as group:
                syncing = group.create_task(self.sync(accept_rollback=accept_rollback, pace=pace))
                yield self
                syncing.cancel()
        except BaseExceptionGroup as errors:
            raise errors.exceptions[0] from None

    def _online_in_background(
        self, *, accept_rollback: bool, pace: int = 1
    ) -> contextlib.AbstractAsyncContextManager[asyncio.StreamReader]:
        folder, passphrase = self._home.folder, self._home.passphrase
        return online_in_background(
            folder,
            accept_rollback=accept_rollback,
            passphrase=passphrase,
            pace=self._checked_pace(pace),
        )

    def _checked_pace(self, pace: int) -> int:
        pace = whole_number("pace", pace, 1, _MOST_PACE)
        if pace > 1 and not is_paced(self._home.manifest.params):
            raise InputError(
                "a pace needs a board: on this fleet, a client takes part in every epoch"
            )
        return pace

    def _newest_id(self) -> int:
        with self._store.reading():
            return self._store.newest_id()

    def _queue(self, name: str, envelope: Envelope) -> int:
        with self._store.writing():
            return sending.queue(self._home, find(self._home, name), envelope)

    def _row(self, letter: int) -> sqlite3.Row:
        for row in self._store.letters("letters.number = ?", _id("letter", letter)):
            return row
        raise InputError(f"there is no letter {letter}")

    def _expire(self) -> None:
        with self._store.reading():
            is_due = erasure.is_due(self._home)
        if is_due:
            with contextlib.suppress(TeemsError), self._store.writing():  # The disk may be full.
                erasure.expire(self._home)

    def _letters(self, condition: str, value: int, newest: int = -1) -> list[Letter]:
        self._expire()
        with self._store.reading():
            rows = self._store.letters(condition, value, newest=newest)
        return [self._letter(row) for row in rows]

    def _letter(self, row: sqlite3.Row) -> Letter:
        file_name, path = row["file_name"] or None, None
        if file_name and not row["outgoing"] and not row["unsaved"]:
            path = self._home.path_of(row)
        time, text = _time(row), row["text"].decode(errors="replace")
        who, group = row["writer_name"] or row["name"], row["name"] if row["is_group"] else None
        return Letter(
            row["number"], who, row["state"], time, text, file_name, path, row["size"], group
        )


def _id(name: str, value: int) -> int:
    """SQLite would take a numpy integer for bytes, and find nothing."""
    return whole_number(name, value, -(2**63), 2**63 - 1)


def _time(row: sqlite3.Row) -> datetime:
    return datetime.fromtimestamp(row["time"], UTC)
