"""One server's disk: its last two sealed states, and the mail that waits, in SQLite."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from pyteems import _core
from pyteems._errors import TeemsError
from pyteems._formats.params import Params
from pyteems._host.disk_errors import LOCK_SECONDS, RESTORE, disk_is_full
from pyteems._host.link import Link
from pyteems._host.salvage import salvage
from pyteems._host.state_files import epoch_of
from pyteems._host.stored_mail import StoredMail

_VERSION = 2
_FIRST_SCHEMA = """
    CREATE TABLE states (epoch INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
    CREATE TABLE parcels (client INTEGER NOT NULL, epoch INTEGER NOT NULL, frame BLOB NOT NULL);
    CREATE UNIQUE INDEX parcels_by_client ON parcels (client, epoch);
    CREATE TABLE folds (client INTEGER PRIMARY KEY, epoch INTEGER NOT NULL, frame BLOB NOT NULL);
    PRAGMA user_version = 1;
"""
# A client has a fold on either side of a lost parcel. The fleet cannot run without a state, so
# each is kept twice.
_TO_VERSION_2 = """
    ALTER TABLE folds RENAME TO single_folds;
    CREATE TABLE folds (client INTEGER NOT NULL, epoch INTEGER NOT NULL, frame BLOB NOT NULL);
    CREATE UNIQUE INDEX folds_by_client ON folds (client, epoch);
    INSERT INTO folds SELECT * FROM single_folds;
    DROP TABLE single_folds;
    CREATE TABLE spare_states (epoch INTEGER PRIMARY KEY, sealed BLOB NOT NULL);
    INSERT INTO spare_states SELECT * FROM states;
    CREATE TABLE set_aside (client INTEGER NOT NULL, epoch INTEGER NOT NULL, frame BLOB NOT NULL);
    CREATE UNIQUE INDEX set_aside_by_client ON set_aside (client, epoch);
    PRAGMA user_version = 2;
"""
_STATE_TABLES = ("states", "spare_states")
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
_COPY_PAGES = 1024  # Clients can be served between two such steps.


class Database:
    """Every change is one transaction, so a kill or a full disk leaves the last whole epoch.

    Nothing changes before `resume_after`, unless SQLite's own structure has to be repaired.
    """

    def __init__(self, path: Path, params: Params, *, create: bool) -> None:
        self.path = path
        self._servers = params.servers
        self._version = 0
        if not create and not path.exists():
            raise TeemsError(f"its database {path} is missing; put it back from where it was moved")
        with self._errors():
            path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            path.touch(mode=0o600)
            self._db = sqlite3.connect(
                path, timeout=LOCK_SECONDS, isolation_level=None, check_same_thread=False
            )
        try:
            self._check_schema(create)
        except TeemsError:
            self._db.close()
            raise
        self._mail = StoredMail(self._db, params)

    @property
    def size_bytes(self) -> int:
        return self.path.stat().st_size

    def last_epoch(self) -> int:
        """The newest that is stored here, which the other servers may lack; 0 if none."""
        tables = [self._states(table) for table in self._state_tables()]
        for states in tables:
            if states and all(epoch_of(sealed) == epoch for epoch, sealed in states):
                return max(epoch for epoch, _ in states)
        keys = [{epoch for epoch, _ in states} for states in tables]
        sound = {epoch for states in tables for epoch, it in states if epoch_of(it) == epoch}
        return max(sound | set.intersection(*keys), default=0)

    def sealed_states(self, epoch: int) -> list[bytes]:
        """The copies that differ, and so one unless there is damage."""
        rows = (row for table in self._state_tables() for row in self._states(table))
        # An empty state would start a new fleet.
        return list({sealed: None for number, sealed in rows if number == epoch and sealed})

    def resume_after(self, epoch: int, sealed: bytes) -> None:
        """Keeps only the state that was opened, and drops the mail of any later epoch."""
        if self._version == 1:
            with self._errors(), self._db:
                self._db.executescript(f"BEGIN; {_TO_VERSION_2}")
            self._version = _VERSION
        with self._transaction():
            for table in _STATE_TABLES:
                self._db.execute(f"DELETE FROM {table}")
                if epoch:
                    self._db.execute(f"INSERT INTO {table} VALUES (?, ?)", [epoch, sealed])
            for table in ("parcels", "folds"):
                self._db.execute(f"DELETE FROM {table} WHERE epoch > ?", [epoch])

    def waiting(self, client: int) -> bytes:
        """The frames of all that waits for a client, oldest first."""
        with self._errors():
            return self._mail.waiting(client)

    def send_waiting_mail(self, link: Link, first: int, count: int) -> None:
        """For `Frontend.on_attached`."""
        for client in range(first, first + count * self._servers, self._servers):
            link.send(self.waiting(client))

    def count_set_aside(self) -> int:
        with self._errors():
            return self._mail.count_set_aside()

    def save_epoch(self, enclave: _core.Enclave) -> list[str]:
        """Makes the epoch durable, and returns the damage it met. The stage must be `storing`."""
        epoch, sealed = enclave.progress().epoch, enclave.seal_state()
        with self._transaction():
            # Writing comes before deleting: a page that is freed and reused must be journalled.
            for table in _STATE_TABLES:
                self._db.execute(f"INSERT INTO {table} VALUES (?, ?)", [epoch, sealed])
            damage = self._mail.save_epoch(enclave)
            for table in _STATE_TABLES:
                self._db.execute(f"DELETE FROM {table} WHERE epoch < ?", [epoch - 1])
        return damage

    def forget(self, client: int) -> None:
        """Drops the mail that waits for a client."""
        with self._transaction():
            for table in ("parcels", "folds"):
                self._db.execute(f"DELETE FROM {table} WHERE client = ?", [client])

    def copy_to(self, path: Path) -> None:
        """From any thread, between two epochs."""
        path.touch(mode=0o600)
        try:
            with closing(sqlite3.connect(path)) as copy:
                self._db.backup(copy, pages=_COPY_PAGES)
        except sqlite3.Error as error:
            raise TeemsError(f"cannot copy {self.path}: {error}") from None

    def close(self) -> None:
        self._db.close()

    def _check_schema(self, create: bool) -> None:
        with self._errors():
            self._db.text_factory = bytes  # One flipped bit makes a blob text.
            self._db.executescript(_SETTINGS)
            if not self._db.execute("PRAGMA user_version").fetchone()[0] and create:
                self._db.executescript(f"BEGIN; {_FIRST_SCHEMA} COMMIT")
            (self._version,) = self._db.execute("PRAGMA user_version").fetchone()
        if not self._version:
            raise TeemsError(f"{self.path} holds no server's data; {RESTORE}")
        if self._version not in range(1, _VERSION + 1):
            raise TeemsError(
                f"{self.path} has version {self._version}, and this pyteems reads up to {_VERSION}"
            )

    def _state_tables(self) -> tuple[str, ...]:
        return _STATE_TABLES if self._version > 1 else _STATE_TABLES[:1]

    def _states(self, table: str) -> list[tuple[int, bytes]]:
        with self._errors():
            query = f"SELECT epoch, CAST(coalesce(sealed, '') AS BLOB) FROM {table} WHERE epoch"
            return [(epoch, sealed or b"") for epoch, sealed in self._db.execute(query)]

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        with self._errors(), self._db:
            self._db.execute("BEGIN IMMEDIATE")
            yield

    @contextmanager
    def _errors(self, *, repair: bool = True) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            code = getattr(error, "sqlite_errorcode", 0) & 0xFF
            if code == sqlite3.SQLITE_CORRUPT and self._version and repair:
                raise self._repaired() from None
            raise self._fault(code, error) from None
        except UnicodeDecodeError:  # SQLite's message quoted the schema.
            raise self._fault(sqlite3.SQLITE_CORRUPT, "malformed database schema") from None
        except OSError as error:
            full = error.errno in (errno.ENOSPC, errno.EDQUOT)
            raise self._fault(sqlite3.SQLITE_FULL if full else 0, error.strerror) from None

    def _repaired(self) -> TeemsError:
        with self._errors(repair=False):
            kept = salvage(self._db, self.path)
        return TeemsError(
            f"{self.path} was damaged, and has been rebuilt from what could be read;"
            f" the old file is {kept.name}"
        )

    def _fault(self, code: int, cause: object) -> TeemsError:
        if code == sqlite3.SQLITE_FULL:
            return disk_is_full(self.path)
        advice = ""
        if code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR):
            advice = f"; it is damaged, so {RESTORE}"
        elif code in (sqlite3.SQLITE_IOERR, sqlite3.SQLITE_CANTOPEN):
            advice = "; is its disk full, failing or read-only, or does it lack locks?"
        elif code == sqlite3.SQLITE_READONLY:
            advice = f"; make it and its disk writable, and if they are, {RESTORE}"
        elif code == sqlite3.SQLITE_BUSY:
            advice = "; close the program that has it open"
        return TeemsError(f"cannot use {self.path}: {cause}{advice}")
