"""The public keys that users have registered, by which a successor lets them in."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from pyteems._errors import InputError
from pyteems._service.documents import file_errors

_VERSION = 1
# An id has one row for each holder.
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS members (
        client INTEGER NOT NULL, evictions INTEGER NOT NULL, key BLOB NOT NULL,
        origin TEXT, former_key BLOB,
        PRIMARY KEY (client, evictions)
    );
    CREATE TABLE IF NOT EXISTS predecessors (digest BLOB PRIMARY KEY);
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""


class Member(NamedTuple):
    client: int
    evictions: int  # Of the id, before this holder.
    key: bytes
    origin: str | None = None  # Who it was in the fleet before, and its key there.
    former_key: bytes | None = None


class Members:
    """Only `teems serve` writes it."""

    def __init__(self, path: Path) -> None:
        self._path = path

    def all(self) -> list[Member]:
        return [Member(*row) for row in self._read("SELECT * FROM members ORDER BY 1, 2")]

    def predecessors(self) -> list[bytes]:
        return [row[0] for row in self._read("SELECT * FROM predecessors ORDER BY rowid")]

    def add(self, members: Iterable[Member], predecessors: Iterable[bytes] = ()) -> None:
        """A key that is known already costs no write."""
        with self._opened() as db, db:
            db.executemany(
                "INSERT INTO members VALUES (?, ?, ?, ?, ?) ON CONFLICT (client, evictions)"
                " DO UPDATE SET key = excluded.key WHERE key != excluded.key",
                members,
            )
            db.executemany("INSERT OR IGNORE INTO predecessors VALUES (?)", zip(predecessors))

    def _read(self, query: str) -> list[Any]:
        with file_errors(self._path):
            if not self._path.exists():
                return []
        with self._opened() as db:
            return db.execute(query).fetchall()

    @contextmanager
    def _opened(self) -> Iterator[sqlite3.Connection]:
        with file_errors(self._path):
            if not self._path.exists():
                self._path.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(self._path)) as db:
                (version,) = db.execute("PRAGMA user_version").fetchone()
                if version > _VERSION:
                    raise InputError(
                        f"{self._path} has version {version}, and this pyteems reads {_VERSION}"
                    )
                if not version:
                    db.executescript(_SCHEMA)
                yield db
        except sqlite3.OperationalError as error:
            raise InputError(f"cannot use {self._path}: {error}") from None
        except sqlite3.DatabaseError as error:
            raise InputError(
                f"{self._path} is damaged ({error}); restore it from a backup, or remove it, and"
                " users register their keys again as they connect"
            ) from None
