"""A home's SQLite file. Every change is one transaction, so a kill leaves it before or after."""

import contextlib
import sqlite3
import unicodedata
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from pyteems._client import schema
from pyteems._errors import InputError, TeemsError

_LOCK_SECONDS = 60
_CHECKPOINT_PAGES = 64
_PAGE_BYTES = 1024  # An idle client rewrites one page in each epoch.
_UNWRITABLE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)


class Database:
    """For one thread. Statements belong inside `reading` or `writing`."""

    def __init__(self, path: Path, passphrase: str | None = None) -> None:
        self._path = path
        self._passphrase = passphrase
        self._driver = sqlite3 if passphrase is None else _sqlcipher()
        self._closed = self._needs_scrub = False
        self._unwritable = ""  # Why the database is open only for reading.
        with self._errors():
            try:
                self._open(self._connect(path.absolute().as_uri()))
            except self._driver.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _UNWRITABLE:
                    raise
                self._unwritable = f"{error}; is its disk full or read-only?"
                self._open(self._connect_without_disk())

    def _connect(self, uri: str) -> sqlite3.Connection:
        db: sqlite3.Connection = self._driver.connect(
            uri, uri=True, timeout=_LOCK_SECONDS, isolation_level=None
        )
        if self._passphrase is not None:
            db.execute(f"PRAGMA key = {_key(self._passphrase)}")
            db.execute(f"PRAGMA cipher_page_size = {_PAGE_BYTES}")
        return db

    def _connect_without_disk(self) -> sqlite3.Connection:
        """Reads without the log's index, which SQLite otherwise makes on disk even to read."""
        has_log = self._path.with_name(f"{self._path.name}-wal").exists()
        mode = "mode=ro&vfs=unix-none" if has_log else "immutable=1"
        source = self._connect(f"{self._path.absolute().as_uri()}?{mode}")
        source.execute("PRAGMA locking_mode = EXCLUSIVE")
        if self._passphrase is not None:
            return source
        copy = sqlite3.connect(":memory:", isolation_level=None)  # It may need an upgrade.
        with contextlib.closing(source):
            source.backup(copy)
        return copy

    def _open(self, db: sqlite3.Connection) -> None:
        with contextlib.ExitStack() as on_error:
            on_error.callback(db.close)
            self._db = db
            db.row_factory = self._driver.Row
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > schema.VERSION:
                raise TeemsError(
                    f"{self._path} is from a newer version of pyteems; upgrade to use it"
                )
            # secure_delete and a short log keep used ratchet keys from lingering on disk.
            db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON; PRAGMA temp_store = MEMORY;"
                f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}; PRAGMA journal_size_limit = 0"
            )
            self.has_tables = version > 0
            if 0 < version < schema.VERSION:
                self._upgrade()
            on_error.pop_all()

    def _upgrade(self) -> None:
        with self._db:
            self._db.execute("BEGIN IMMEDIATE")
            schema.upgrade(self._db)

    def create_tables(self) -> None:
        with self._errors():
            self._check_writable()
            self._db.execute(f"PRAGMA page_size = {_PAGE_BYTES}")
            self._db.execute("PRAGMA journal_mode = WAL")
            self._upgrade()
        self.has_tables = True

    def close(self) -> None:
        self._closed = True
        self._db.close()

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def writing(self) -> contextlib.AbstractContextManager[None]:
        self._check_writable()
        return self._transaction("BEGIN IMMEDIATE")

    def run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement, values)

    def update(self, table: str, values: Mapping[str, object]) -> None:
        """The row that has this `number`."""
        settings = ", ".join(f"{name} = :{name}" for name in values)
        self._db.execute(f"UPDATE {table} SET {settings} WHERE number = :number", values)

    def scrub_after_commit(self) -> None:
        """What this transaction deletes would otherwise stay in the log for a while."""
        self._needs_scrub = True

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Raises if anyone else has the database open. Meanwhile it has no log."""
        self._check_writable()
        with self._errors():
            try:
                self._db.executescript("PRAGMA busy_timeout = 0; PRAGMA journal_mode = DELETE")
            except self._driver.OperationalError:
                raise TeemsError(f"{self._path} is open in another program; close that") from None
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {1000 * _LOCK_SECONDS}")
            try:
                yield
            except BaseException:
                self._db.execute("PRAGMA journal_mode = WAL")
                raise

    def export(self, target: Path, passphrase: str | None) -> None:
        """Writes all of it to a new file, under another passphrase or none. Only when `alone`."""
        target.unlink(missing_ok=True)
        target.touch(0o600)
        cipher, own = _sqlcipher(), self._passphrase
        db = cipher.connect(self._path, isolation_level=None) if own is None else self._db
        try:
            db.execute(f"ATTACH ? AS copy KEY {_key(passphrase or '')}", (str(target),))
            size = "page_size" if passphrase is None else "cipher_page_size"
            db.executescript(
                f"PRAGMA copy.{size} = {_PAGE_BYTES}; SELECT sqlcipher_export('copy');"
                f"PRAGMA copy.user_version = {schema.VERSION}; PRAGMA copy.journal_mode = WAL;"
                "DETACH copy"
            )
        except cipher.DatabaseError as error:
            target.unlink()
            raise TeemsError(f"cannot write {target}: {error}") from None
        finally:
            if own is None:
                db.close()

    def _check_writable(self) -> None:
        if self._unwritable:
            raise TeemsError(f"cannot write to {self._path}: {self._unwritable}")

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        if self._closed:
            raise TeemsError("this client is closed")
        with self._errors():
            with self._db:
                self._db.execute(begin)
                yield
            if self._needs_scrub:
                self._needs_scrub = False
                self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except self._driver.ProgrammingError:
            raise
        except self._driver.DatabaseError as error:
            is_unreadable = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_NOTADB
            if is_unreadable and self._passphrase is not None:
                raise InputError(f"this is not the passphrase of {self._path.parent}") from None
            raise TeemsError(f"cannot use {self._path}: {error}") from None


def _sqlcipher() -> Any:
    import sqlcipher3

    with contextlib.closing(sqlcipher3.connect(":memory:")) as db:
        # Both hold for the whole process. It would log a wrong passphrase on standard error.
        db.executescript("PRAGMA cipher_log_level = NONE; PRAGMA cipher_default_compatibility = 4")
    return sqlcipher3


def _key(passphrase: str) -> str:
    """As an SQL string, since a pragma takes no parameters. Keyboards compose accents variously."""
    return "'" + unicodedata.normalize("NFC", passphrase).replace("'", "''") + "'"
