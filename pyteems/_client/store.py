"""A home's database. Every change is one transaction, so a kill leaves it before or after."""

import contextlib
import sqlite3
import time
from collections.abc import Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from pyteems._client import schema
from pyteems._client.address import Address
from pyteems._client.conversation import Conversation
from pyteems._client.envelope import PIECE_BYTES, Envelope
from pyteems._client.ratchet import Ratchet
from pyteems._client.session import Credentials
from pyteems._client.stream import Stream
from pyteems._errors import TeemsError

MAX_REQUESTS = 256
_LOCK_SECONDS = 60
_CHECKPOINT_PAGES = 64
_STREAM_COLUMNS = [field.name for field in fields(Stream)]
_RATCHET_COLUMNS = [field.name for field in fields(Ratchet)]


@dataclass(frozen=True)
class Identity:
    manifest: str
    insecure: bool
    private_key: bytes
    credentials: Credentials


class Store:
    """For one thread. All methods but `close` belong inside `reading` or `writing`."""

    def __init__(self, path: Path) -> None:
        self._path = path
        with self._errors():
            self._db = sqlite3.connect(path, timeout=_LOCK_SECONDS, isolation_level=None)
            self._db.row_factory = sqlite3.Row
            version = self._db.execute("PRAGMA user_version").fetchone()[0]
            if version > schema.VERSION:
                self.close()
                raise TeemsError(f"{path} is from a newer version of pyteems; upgrade to use it")
            # secure_delete and a short log keep used ratchet keys from lingering on disk.
            self._db.executescript(
                "PRAGMA synchronous = FULL; PRAGMA secure_delete = ON;"
                f"PRAGMA wal_autocheckpoint = {_CHECKPOINT_PAGES}; PRAGMA journal_size_limit = 0"
            )
        self.has_tables = version > 0

    def create_tables(self) -> None:
        with self._errors():
            self._db.executescript(
                f"PRAGMA journal_mode = WAL; BEGIN IMMEDIATE; {schema.TABLES}"
                f"PRAGMA user_version = {schema.VERSION}; COMMIT"
            )
        self.has_tables = True

    def close(self) -> None:
        self._db.close()

    def reading(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN")

    def writing(self) -> contextlib.AbstractContextManager[None]:
        return self._transaction("BEGIN IMMEDIATE")

    @contextlib.contextmanager
    def _transaction(self, begin: str) -> Iterator[None]:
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

    # The user

    def identity(self) -> Identity | None:
        row = self._run("SELECT * FROM identity").fetchone()
        if row is None:
            return None
        credentials = Credentials(row["client"], row["secret"], row["tag"])
        return Identity(row["manifest"], bool(row["insecure"]), row["private_key"], credentials)

    def set_identity(self, identity: Identity) -> None:
        who = identity.credentials
        self._run("DELETE FROM identity")
        self._run(
            "INSERT INTO identity VALUES (?, ?, ?, ?, ?, ?, 0)",
            *(identity.manifest, identity.insecure, identity.private_key),
            *(who.client, who.secret, who.tag),
        )

    def set_manifest(self, text: str) -> None:
        self._run("UPDATE identity SET manifest = ?", text)

    def epoch(self) -> int:
        return int(self._run("SELECT coalesce(max(epoch), 0) FROM identity").fetchone()[0])

    def set_epoch(self, epoch: int) -> None:
        self._run("UPDATE identity SET epoch = ?", epoch)

    # Contacts

    def conversations(self) -> list[Conversation]:
        rows = self._run("SELECT * FROM conversations ORDER BY number")
        return [_conversation(dict(row)) for row in rows]

    def add_conversation(self, conversation: Conversation) -> None:
        cursor = self._run("INSERT INTO conversations DEFAULT VALUES")
        conversation.number = cursor.lastrowid or 0
        self.save_conversation(conversation)

    def save_conversation(self, conversation: Conversation) -> None:
        values = columns(conversation)
        settings = ", ".join(f"{name} = :{name}" for name in values)
        self._db.execute(f"UPDATE conversations SET {settings} WHERE number = :number", values)

    def requests(self) -> list[tuple[Address, bool]]:
        """Who is waiting, oldest first, and whether each is blocked."""
        rows = self._run("SELECT address, blocked FROM requests ORDER BY epoch, client")
        return [(Address.from_bytes(address), bool(blocked)) for address, blocked in rows]

    def note_request(self, sender: Address, body: bytes, epoch: int) -> None:
        """Keeps the newest hello of each id, for the ids that have asked most recently."""
        self._run(
            "INSERT INTO requests VALUES (?1, ?2, ?3, ?4, 0) ON CONFLICT (client) "
            "DO UPDATE SET address = ?2, body = ?3, epoch = ?4 WHERE NOT blocked",
            *(sender.client, bytes(sender), body, epoch),
        )
        self._run(
            "DELETE FROM requests WHERE client IN (SELECT client FROM requests "
            "WHERE NOT blocked ORDER BY epoch DESC LIMIT -1 OFFSET ?)",
            MAX_REQUESTS,
        )

    def block_requests(self, sender: Address) -> None:
        self._run("REPLACE INTO requests VALUES (?, ?, x'', 0, 1)", sender.client, bytes(sender))

    def take_request(self, sender: Address) -> bytes:
        """Forgets a request and returns its hello, which is empty if there is none."""
        rows = self._run("DELETE FROM requests WHERE address = ? RETURNING body", bytes(sender))
        return b"".join(body for (body,) in rows)

    # Letters

    def add_letter(self, conversation: int, envelope: Envelope, outgoing: bool) -> int:
        text = b"" if envelope.file_name else envelope.content
        cursor = self._run(
            "INSERT INTO letters VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            *(conversation, outgoing, envelope.uid, time.time()),
            *(text, envelope.file_name, len(envelope.content)),
        )
        number = cursor.lastrowid or 0
        if outgoing:
            self._run(
                "INSERT INTO undelivered (letter, conversation, envelope) VALUES (?, ?, ?)",
                *(number, conversation, bytes(envelope)),
            )
        return number

    def has_received(self, conversation: int, uid: bytes) -> bool:
        query = "SELECT 1 FROM letters WHERE conversation = ? AND outgoing = 0 AND uid = ?"
        return self._run(query, conversation, uid).fetchone() is not None

    def letters(self, condition: str, *values: object, newest: int = -1) -> list[sqlite3.Row]:
        """Oldest first. The condition is SQL from this package, never a user's text."""
        rows = self._run(
            "SELECT letters.*, name, CASE WHEN NOT outgoing THEN 'received' "
            "WHEN letter IS NULL THEN 'delivered' WHEN ends_at <= committed THEN 'committed' "
            "ELSE 'queued' END AS state "
            "FROM letters JOIN conversations ON conversations.number = letters.conversation "
            "LEFT JOIN undelivered ON letter = letters.number "
            f"WHERE {condition} ORDER BY letters.number DESC LIMIT ?",
            *(*values, newest),
        )
        return rows.fetchall()[::-1]

    def next_piece(self, conversation: int) -> tuple[int, bytes] | None:
        """The oldest letter that is not wholly in the stream, and its next piece."""
        row = self._run(
            "SELECT letter, substr(envelope, taken + 1, ?) FROM undelivered "
            "WHERE conversation = ? AND ends_at IS NULL ORDER BY letter LIMIT 1",
            *(PIECE_BYTES, conversation),
        ).fetchone()
        return None if row is None else (row[0], row[1])

    def piece_written(self, letter: int, stream_end: int) -> None:
        self._run(
            "UPDATE undelivered SET taken = taken + ?1, "
            "ends_at = CASE WHEN taken + ?1 >= length(envelope) THEN ?2 END WHERE letter = ?3",
            *(PIECE_BYTES, stream_end, letter),
        )

    def mark_delivered(self, conversation: int, acked: int) -> None:
        query = "DELETE FROM undelivered WHERE conversation = ? AND ends_at <= ?"
        self._run(query, conversation, acked)

    def rewind(self, conversation: int) -> None:
        """Forgets all progress on letters that are under way, in both directions."""
        query = "UPDATE undelivered SET taken = 0, ends_at = NULL WHERE conversation = ? AND taken"
        self._run(query, conversation)
        self._run("DELETE FROM pieces WHERE conversation = ?", conversation)

    def add_piece(self, conversation: int, piece: bytes) -> Envelope | None:
        """Returns the envelope that this completes. Raises ValueError if it does not fit."""
        before = self._run(
            "SELECT missing FROM pieces WHERE conversation = ? ORDER BY number DESC LIMIT 1",
            conversation,
        ).fetchone()
        expected = before[0] if before else Envelope.size_from(piece)
        if len(piece) != min(expected, PIECE_BYTES):
            raise ValueError("a piece of the wrong size")
        if missing := expected - len(piece):
            self._run("INSERT INTO pieces VALUES (NULL, ?, ?, ?)", conversation, missing, piece)
            return None
        query = "SELECT piece FROM pieces WHERE conversation = ? ORDER BY number"
        earlier = b"".join(row[0] for row in self._run(query, conversation))
        self._run("DELETE FROM pieces WHERE conversation = ?", conversation)
        return Envelope.from_bytes(earlier + piece)


def columns(conversation: Conversation) -> dict[str, object]:
    values = vars(conversation) | vars(conversation.stream) | vars(conversation.ratchet)
    del values["stream"], values["ratchet"]
    return values | {"address": bytes(conversation.address)}


def _conversation(row: dict[str, Any]) -> Conversation:
    stream = Stream(**{name: row.pop(name) for name in _STREAM_COLUMNS})
    ratchet = Ratchet(**{name: row.pop(name) for name in _RATCHET_COLUMNS})
    row["address"] = Address.from_bytes(row["address"])
    return Conversation(**row, stream=stream, ratchet=ratchet)
