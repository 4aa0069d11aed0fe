"""A user's folder: the database, the spool, the downloads, and the lock on being online."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from pyteems._client.address import FLEET_BYTES, Address, BoardAddress
from pyteems._client.board_keys import OwnKeys
from pyteems._client.board_store import BoardStore
from pyteems._client.continuity import Continuity, Stamp
from pyteems._client.envelope import Envelope
from pyteems._client.group_store import GroupStore
from pyteems._client.letter_store import UNSAVED
from pyteems._client.safe_text import path_in
from pyteems._client.spool import Spool
from pyteems._client.store import Store
from pyteems._errors import InputError, TeemsError
from pyteems._files import locked, sync_folder, write_durably
from pyteems._formats.manifest import Manifest

_SPOOL = "spool"
_DOWNLOADS = "downloads"
_PRIVATE = 0o700


class AlreadyOnlineError(TeemsError):
    """Another process or task is online for this home."""


class Home:
    """An enrolled user's folder, opened for one thread."""

    def __init__(self, folder: Path, passphrase: str | None = None) -> None:
        self.folder = folder
        self.passphrase = passphrase
        self.is_encrypted = needs_passphrase(folder)
        path = database_path(folder, self.is_encrypted)
        absent = InputError(f"{folder} holds no user; make one with `teems user create`")
        with disk_errors():
            if not path.is_file():
                raise absent
        _check_passphrase(folder, passphrase)
        self.store = Store(path, passphrase)
        with self.store.reading():
            enrolled = self.store.has_tables and self.store.epoch()
            identity = self.store.identity() if enrolled else None
        if identity is None:
            self.close()
            raise absent
        self.identity = identity
        self.manifest = Manifest.loads(identity.manifest)
        self.board = BoardStore(self.store, self.manifest.params)
        self.spool = Spool(
            folder / _SPOOL, self.manifest.params, identity.spool_key, self.is_encrypted
        )
        self.groups = GroupStore(self.store, self.board)
        self.keys = OwnKeys(identity.private_key, self.manifest.digest)
        who, fleet = identity.credentials, self.manifest.digest[:FLEET_BYTES]
        self.address = Address(who.client, who.tag, self.keys.public, fleet)
        if self.is_encrypted and database_path(folder, is_encrypted=False).exists():
            with contextlib.suppress(OSError):
                self._remove_plain_copies()

    def _remove_plain_copies(self) -> None:
        """The last step of setting a passphrase, which a kill may have left undone."""
        with self.store.reading():
            for letter in self.store.letters(UNSAVED):
                self.remove_download(letter)
        database_path(self.folder, is_encrypted=False).unlink()

    def close(self) -> None:
        self.store.close()

    def board_address(self) -> BoardAddress:
        """The caller holds a transaction."""
        requests = self.keys.requests(self.store.address_renewals())
        return BoardAddress(self.keys.public, requests.posting)

    def continuity(self) -> Continuity:
        """As of the last delivery that was saved, however far the mail handler has got."""
        with self.store.reading():
            known = self.store.continuity()
        for path in self.spool.waiting():
            delivery, epoch = self.spool.read(path), int(path.stem)
            if epoch > known.epoch:
                known = known.after(epoch, delivery.stamp if delivery else Stamp())
        return known

    def download_path(self, conversation: int, uid: bytes, file_name: str) -> Path:
        """Each file has its own folder, so it keeps its name and replaces no other."""
        return path_in(self.folder / _DOWNLOADS / f"{conversation}-{uid.hex()}", file_name)

    def path_of(self, letter: sqlite3.Row) -> Path:
        return self.download_path(letter["download_folder"], letter["uid"], letter["file_name"])

    def remove_download(self, letter: sqlite3.Row) -> None:
        """What else the user has put in its folder stays."""
        path = self.path_of(letter)
        path.unlink(missing_ok=True)
        with contextlib.suppress(OSError):
            path.parent.rmdir()

    def save_download(self, conversation: int, envelope: Envelope) -> None:
        path = self.download_path(conversation, envelope.uid, envelope.file_name)
        for folder in (path.parent.parent, path.parent):
            folder.mkdir(_PRIVATE, exist_ok=True)
            sync_folder(folder.parent)
        write_durably(path, envelope.content)


def database_path(folder: Path, is_encrypted: bool) -> Path:
    return folder / ("user.sqlcipher" if is_encrypted else "user.sqlite3")


def needs_passphrase(folder: Path) -> bool:
    with disk_errors():
        return database_path(folder, is_encrypted=True).is_file()


def _check_passphrase(folder: Path, passphrase: str | None) -> None:
    if passphrase is None and needs_passphrase(folder):
        raise InputError(f"{folder} is encrypted, and needs its passphrase")
    if passphrase is not None and not needs_passphrase(folder):
        raise InputError(f"{folder} has no passphrase; `teems user passphrase` sets one")
    if passphrase is not None and not (passphrase and passphrase.isprintable()):
        raise InputError(f"this is not the passphrase of {folder}")


def make_folder(folder: Path) -> None:
    folder.mkdir(_PRIVATE, parents=True, exist_ok=True)
    # A folder with other things in it keeps its permissions; all that we put there is private.
    if not any(folder.iterdir()):
        folder.chmod(_PRIVATE)


def make_store(folder: Path, passphrase: str | None = None) -> Store:
    """Lays out a home, or opens what an earlier attempt left. The caller holds the lock."""
    path = database_path(folder, passphrase is not None)
    if database_path(folder, passphrase is None).exists():
        kind = "with" if passphrase is None else "without"
        raise InputError(f"{folder} already holds a user, or the start of one, {kind} a passphrase")
    if not path.exists():  # Closing a descriptor would drop this process's locks on it.
        path.touch(0o600)
    sync_folder(folder)
    store = Store(path, passphrase)
    if not store.has_tables:
        store.create_tables()
    return store


@contextlib.contextmanager
def online_lock(folder: Path) -> Iterator[None]:
    """The kernel releases it when the process dies."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(locked(folder / "online.lock", mode=0o600))
        except BlockingIOError:
            raise AlreadyOnlineError(
                f"the user in {folder} is already online, in another `sync` or `chat`"
            ) from None
        yield


@contextlib.contextmanager
def disk_errors() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise TeemsError(f"cannot use {error.filename or 'the home'}: {error.strerror}") from None
