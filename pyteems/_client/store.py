"""What a home keeps in its database: the user, contacts, letters and notices."""

import sqlite3
import time
from collections.abc import Sequence
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

from pyteems._client.address import Address
from pyteems._client.continuity import Continuity
from pyteems._client.conversation import Conversation
from pyteems._client.database import Database
from pyteems._client.envelope import PIECE_BYTES, Envelope
from pyteems._client.ratchet import Ratchet
from pyteems._client.records import NoticeKind
from pyteems._client.session import Credentials
from pyteems._client.stream import Stream

MAX_REQUESTS = 256
_CONTINUITY_COLUMNS = [field.name for field in fields(Continuity)]
_STREAM_COLUMNS = [field.name for field in fields(Stream)]
_RATCHET_COLUMNS = [field.name for field in fields(Ratchet)]


@dataclass(frozen=True)
class Identity:
    manifest: str
    insecure: bool
    private_key: bytes
    credentials: Credentials


class Piece(NamedTuple):
    letter: int
    plain: bytes
    is_repeat: bool


class Store(Database):
    """All methods belong inside `reading` or `writing`."""

    # The user

    def identity(self) -> Identity | None:
        row = self._run("SELECT * FROM identity").fetchone()
        if row is None:
            return None
        credentials = Credentials(row["client"], row["secret"], row["tag"])
        return Identity(row["manifest"], bool(row["insecure"]), row["private_key"], credentials)

    def set_identity(self, identity: Identity, continuity: Continuity) -> None:
        who = identity.credentials
        self._run("DELETE FROM identity")
        self._run(
            "INSERT INTO identity (manifest, insecure, private_key, client, secret, tag) "
            "VALUES (?, ?, ?, ?, ?, ?)",
            *(identity.manifest, identity.insecure, identity.private_key),
            *(who.client, who.secret, who.tag),
        )
        self.set_continuity(continuity)

    def set_manifest(self, text: str) -> None:
        self._run("UPDATE identity SET manifest = ?", text)

    def epoch(self) -> int:
        return int(self._run("SELECT coalesce(max(epoch), 0) FROM identity").fetchone()[0])

    def continuity(self) -> Continuity:
        """As of the last delivery that was processed."""
        row = self._run(f"SELECT {', '.join(_CONTINUITY_COLUMNS)} FROM identity").fetchone()
        return Continuity(*row)

    def set_continuity(self, continuity: Continuity) -> None:
        settings = ", ".join(f"{name} = :{name}" for name in _CONTINUITY_COLUMNS)
        self._db.execute(f"UPDATE identity SET {settings}", vars(continuity))

    def is_halted(self) -> bool:
        return bool(self._run("SELECT halted FROM identity").fetchone()[0])

    def set_halted(self, halted: bool) -> None:
        self._run("UPDATE identity SET halted = ?", halted)

    def included(self, cycle: int) -> list[int]:
        """The bundles that the fleet has included, by phase."""
        counts = dict(self._run("SELECT phase, bundles FROM included").fetchall())
        return [counts.get(phase, 0) for phase in range(cycle)]

    def count_included(self, phase: int) -> None:
        self._run(
            "INSERT INTO included VALUES (?, 1) ON CONFLICT (phase) "
            "DO UPDATE SET bundles = bundles + 1",
            phase,
        )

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
        rows = self._run("SELECT body FROM requests WHERE address = ?", bytes(sender)).fetchall()
        self._run("DELETE FROM requests WHERE address = ?", bytes(sender))
        return b"".join(body for (body,) in rows)

    def forget_request_tokens(self) -> None:
        """The requests stay, and count as the oldest."""
        self._run("UPDATE requests SET epoch = 0, body = x''")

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
            self.forget_repeats(conversation)  # Or the new letter would wait for all their turns.
        return number

    def has_received(self, conversation: int, uid: bytes) -> bool:
        query = "SELECT 1 FROM letters WHERE conversation = ? AND outgoing = 0 AND uid = ?"
        return self._run(query, conversation, uid).fetchone() is not None

    def letters(self, condition: str, *values: object, newest: int = -1) -> list[sqlite3.Row]:
        """Oldest first. The condition is SQL from this package, never a user's text."""
        rows = self._run(
            "SELECT letters.*, name, CASE WHEN NOT outgoing THEN 'received' "
            "WHEN letter IS NULL THEN 'delivered' WHEN ends_at <= committed THEN 'committed' "
            "ELSE 'queued' END AS state, letters.number IN (SELECT letter FROM unsaved) AS unsaved "
            "FROM letters JOIN conversations ON conversations.number = letters.conversation "
            "LEFT JOIN undelivered ON letter = letters.number "
            f"WHERE {condition} ORDER BY letters.number DESC LIMIT ?",
            *(*values, newest),
        )
        return rows.fetchall()[::-1]

    def next_piece(self, conversation: int) -> Piece | None:
        """Of the oldest letter that is not wholly in the stream."""
        row = self._run(
            "SELECT letter, substr(envelope, taken + 1, ?), taken < repeated FROM undelivered "
            "WHERE conversation = ? AND ends_at IS NULL ORDER BY letter LIMIT 1",
            *(PIECE_BYTES, conversation),
        ).fetchone()
        return None if row is None else Piece(*row)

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
        self._run(
            "UPDATE undelivered SET repeated = max(repeated, taken), taken = 0, ends_at = NULL "
            "WHERE conversation = ? AND taken",
            conversation,
        )
        self._run("DELETE FROM pieces WHERE conversation = ?", conversation)

    def forget_repeats(self, conversation: int) -> None:
        query = "UPDATE undelivered SET repeated = 0 WHERE conversation = ? AND repeated"
        self._run(query, conversation)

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

    def received_sizes(self, conversation: int) -> Sequence[sqlite3.Row]:
        """Each letter's uid, size, file name, and whether it is unsaved."""
        return self._run(
            "SELECT uid, size, file_name, number IN (SELECT letter FROM unsaved) FROM letters "
            "WHERE conversation = ? AND outgoing = 0",
            conversation,
        ).fetchall()

    def keep_unsaved(self, letter: int, content: bytes) -> None:
        self._run("INSERT INTO unsaved VALUES (?, ?)", letter, content)

    def unsaved_content(self, letter: int) -> bytes:
        return bytes(
            self._run("SELECT content FROM unsaved WHERE letter = ?", letter).fetchone()[0]
        )

    def forget_unsaved(self, letter: int) -> None:
        self._run("DELETE FROM unsaved WHERE letter = ?", letter)

    # Notices

    def add_notice(self, kind: NoticeKind, conversation: int, text: str) -> None:
        query = "REPLACE INTO notices VALUES (NULL, ?, ?, ?, ?)"
        self._run(query, kind, conversation, time.time(), text)

    def notices(self, after: int) -> Sequence[sqlite3.Row]:
        return self._run(
            "SELECT notices.*, name FROM notices LEFT JOIN conversations "
            "ON conversations.number = conversation WHERE notices.number > ? ORDER BY 1",
            after,
        ).fetchall()


def columns(conversation: Conversation) -> dict[str, object]:
    values = vars(conversation) | vars(conversation.stream) | vars(conversation.ratchet)
    del values["stream"], values["ratchet"]
    return values | {"address": bytes(conversation.address)}


def _conversation(row: dict[str, Any]) -> Conversation:
    stream = Stream(**{name: row.pop(name) for name in _STREAM_COLUMNS})
    ratchet = Ratchet(**{name: row.pop(name) for name in _RATCHET_COLUMNS})
    row["address"] = Address.from_bytes(row["address"])
    return Conversation(**row, stream=stream, ratchet=ratchet)
