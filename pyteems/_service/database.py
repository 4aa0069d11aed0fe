"""One server's disk: its last two sealed states, and the mail that waits, in SQLite."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._formats.params import Params, plan_of
from pyteems._formats.wire import FRAME, PARCEL

_VERSION = 1
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE states (epoch INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
    CREATE TABLE parcels (client INTEGER NOT NULL, epoch INTEGER NOT NULL, frame BLOB NOT NULL);
    CREATE UNIQUE INDEX parcels_by_client ON parcels (client, epoch);
    CREATE TABLE folds (client INTEGER PRIMARY KEY, epoch INTEGER NOT NULL, frame BLOB NOT NULL);
    PRAGMA user_version = {_VERSION};
    COMMIT;
"""
# A rollback journal, unlike a write-ahead log, writes a parcel once: free pages need no copy.
_SETTINGS = """
    PRAGMA locking_mode = EXCLUSIVE;
    PRAGMA journal_mode = TRUNCATE;
    PRAGMA synchronous = FULL;
    PRAGMA secure_delete = OFF;
    PRAGMA cache_size = -16384;
    BEGIN EXCLUSIVE;
    COMMIT;
"""
_LOCK_SECONDS = 10  # A server that is being stopped may still hold the store.
_PIECE_BYTES = 2**20
_LEAST_WAITING = 4  # An online client has up to three parcels that it has yet to report.
_LEAST_FOLDS = 16


def fold_interval(params: Params) -> int:
    """How many parcels wait before a fold: about as many as the fold itself is large."""
    return max(params.token_cycle * params.backlog, _LEAST_WAITING)


class Database:
    """Every change is one transaction, so a kill or a full disk leaves the last whole epoch."""

    def __init__(self, path: Path, params: Params, *, create: bool) -> None:
        self._path, self._params = path, params
        self._parcel_bytes = plan_of(params).parcel_bytes
        self._buffer = memoryview(bytearray(max(_PIECE_BYTES, self._parcel_bytes)))
        if not create and not path.exists():
            raise TeemsError(f"its store {path} is missing; put it back from where it was moved")
        with self._errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            self._db = sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)
            self._db.executescript(_SETTINGS)
            (version,) = self._db.execute("PRAGMA user_version").fetchone()
            if version == 0 and create:
                self._db.executescript(_SCHEMA)
            elif version != _VERSION:
                raise TeemsError(f"{path} has version {version}, and this pyteems reads {_VERSION}")

    @property
    def size_bytes(self) -> int:
        return self._path.stat().st_size

    def last_epoch(self) -> int:
        """The newest that is stored here, which the other servers may lack; 0 if none."""
        with self._errors():
            return int(self._db.execute("SELECT max(epoch) FROM states").fetchone()[0] or 0)

    def sealed_state(self, epoch: int) -> bytes:
        """Empty for epoch 0, which is a new fleet's."""
        with self._errors():
            row = self._db.execute("SELECT sealed FROM states WHERE epoch = ?", [epoch]).fetchone()
        if epoch and not row:
            raise TeemsError(f"{self._path} holds no state of epoch {epoch}")
        return bytes(row[0]) if row else b""

    def forget_after(self, epoch: int) -> None:
        """Drops an epoch that not every server stored, and that no client therefore saw."""
        with self._transaction():
            self._db.execute("DELETE FROM states WHERE epoch > ?", [epoch])
            self._db.execute("DELETE FROM parcels WHERE epoch > ?", [epoch])

    def waiting(self, client: int) -> bytes:
        """The frames of all that waits for a client, oldest first."""
        with self._errors():
            return self._frames(client)

    def save_epoch(self, enclave: _core.Enclave) -> None:
        """Makes the epoch durable. The enclave must be in `storing`."""
        progress = enclave.progress()
        epoch = progress.epoch
        with self._transaction():
            # Writing comes before deleting: a page that is freed and reused must be journalled.
            self._db.execute("INSERT INTO states VALUES (?, ?)", [epoch, enclave.seal_state()])
            saved = self._insert_parcels(enclave, epoch)
            self._db.execute("DELETE FROM states WHERE epoch < ?", [epoch - 1])
            self._db.executemany("DELETE FROM parcels WHERE client = ? AND epoch <= ?", saved)
            self._db.executemany("DELETE FROM folds WHERE client = ? AND epoch <= ?", saved)
            for client in self._due_for_folding(epoch, progress.enrolled):
                # This epoch stays out of the fold, since it may yet be forgotten.
                self._fold(enclave, client, epoch - 1)

    def close(self) -> None:
        self._db.close()

    def _insert_parcels(self, enclave: _core.Enclave, epoch: int) -> list[tuple[int, int]]:
        """Returns each client with the epoch up to which it has saved its mail."""
        saved: list[tuple[int, int]] = []
        cursor = 0
        while True:
            size, cursor = enclave.seal_parcels(cursor, self._buffer)
            if not size:
                return saved
            rows = []
            for at in range(0, size, self._parcel_bytes):
                client, *_, saved_epoch = PARCEL.unpack_from(self._buffer, at + FRAME.size)
                rows.append((client, epoch, self._buffer[at : at + self._parcel_bytes]))
                saved.append((client, saved_epoch))
            self._db.executemany("INSERT INTO parcels VALUES (?, ?, ?)", rows)

    def _due_for_folding(self, epoch: int, enrolled: int) -> list[int]:
        """At most twice the steady rate, or clients who left together would stall an epoch."""
        interval = fold_interval(self._params)
        rows = self._db.execute(
            "SELECT client FROM parcels GROUP BY client HAVING min(epoch) <= ?"
            " ORDER BY min(epoch) LIMIT ?",
            [epoch - interval, max(_LEAST_FOLDS, 2 * enrolled // interval)],
        )
        return [client for (client,) in rows]

    def _fold(self, enclave: _core.Enclave, client: int, last_epoch: int) -> None:
        try:
            frame = enclave.fold(self._frames(client, last_epoch))
        except _core.EnclaveError as error:
            raise TeemsError(
                f"cannot fold client {client}'s mail in {self._path}: {error}"
            ) from None
        self._db.execute("REPLACE INTO folds VALUES (?, ?, ?)", [client, last_epoch, frame])
        self._db.execute(
            "DELETE FROM parcels WHERE client = ? AND epoch <= ?", [client, last_epoch]
        )

    def _frames(self, client: int, last_epoch: int = 2**62) -> bytes:
        folded = self._db.execute("SELECT frame FROM folds WHERE client = ?", [client])
        plain = self._db.execute(
            "SELECT frame FROM parcels WHERE client = ? AND epoch <= ? ORDER BY epoch",
            [client, last_epoch],
        )
        return b"".join(frame for (frame,) in (*folded, *plain))

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._fault(error.sqlite_errorcode == sqlite3.SQLITE_FULL, error) from None
        except OSError as error:
            raise self._fault(error.errno == errno.ENOSPC, error.strerror) from None

    def _fault(self, disk_full: bool, cause: object) -> TeemsError:
        if disk_full:
            return TeemsError(
                f"the disk that holds {self._path} is full, so no epoch can be committed until"
                " space is freed; nothing is lost"
            )
        return TeemsError(f"cannot use the store {self._path}: {cause}")
