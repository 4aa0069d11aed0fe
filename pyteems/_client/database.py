"""A home's SQLite file. Every change is one transaction, so a kill leaves it before or after."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

from pyteems._client import schema
from pyteems._errors import TeemsError

_LOCK_SECONDS = 60
_CHECKPOINT_PAGES = 64
_UNWRITABLE = (
    sqlite3.SQLITE_FULL,
    sqlite3.SQLITE_IOERR,
    sqlite3.SQLITE_READONLY,
    sqlite3.SQLITE_CANTOPEN,
)


class Database:
    """For one thread. Statements belong inside `reading` or `writing`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._closed = False
        self._unwritable = ""  # Why the database is a copy in memory.
        with self._errors():
            try:
                self._open(sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None))
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode & 0xFF not in _UNWRITABLE:
                    raise
                self._unwritable = f"{error}; is its disk full or read-only?"
                self._open(_copy_in_memory(path))

    def _open(self, db: sqlite3.Connection) -> None:
        with contextlib.ExitStack() as on_error:
            on_error.callback(db.close)
            self._db = db
            db.row_factory = sqlite3.Row
            (version,) = db.execute("PRAGMA user_version").fetchone()
            if version > schema.VERSION:
                raise TeemsError(
                    f"{self._path} is from a newer version of pyteems; upgrade to use it"
                )
            # secure_delete and a short log keep used ratchet keys from lingering on disk.
            db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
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

    def _check_writable(self) -> None:
        if self._unwritable:
            raise TeemsError(f"cannot write to {self._path}: {self._unwritable}")

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
        if self._closed:
            raise TeemsError("this client is closed")
        with self._errors(), self._db:
            self._db.execute(begin)
            yield

    @contextlib.contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.ProgrammingError:
            raise
        except sqlite3.DatabaseError as error:
            raise TeemsError(f"cannot use {self._path}: {error}") from None

    def _run(self, statement: str, *values: object) -> sqlite3.Cursor:
        return self._db.execute(statement, values)


def _copy_in_memory(path: Path) -> sqlite3.Connection:
    """Reads without the log's index, which SQLite otherwise makes on disk even to read."""
    has_log = path.with_name(f"{path.name}-wal").exists()
    uri = f"{path.absolute().as_uri()}?{'mode=ro&vfs=unix-none' if has_log else 'immutable=1'}"
    copy = sqlite3.connect(":memory:", isolation_level=None)
    with contextlib.closing(sqlite3.connect(uri, uri=True)) as source:
        source.execute("PRAGMA locking_mode = EXCLUSIVE")
        source.backup(copy)
    return copy
