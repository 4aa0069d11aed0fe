"""The letters in a home's database: those that are kept, leaving or arriving."""

import sqlite3
import time
from collections.abc import Sequence
from typing import NamedTuple

from pyteems._client.database import Database
from pyteems._client.envelope import MAX_UNFRAMED_FILE_BYTES, Envelope
from pyteems._client.pieces import LEAST_PIECE_BYTES, PIECE_BYTES, Piece, Track
from pyteems._client.schema import PART_BYTES

UNSAVED = "letters.number IN (SELECT letter FROM unsaved)"
_REMEMBERED_IDS = 4096  # Of each conversation's deleted letters, so that a repeat stays deleted.
_LISTED = """
SELECT letters.*, name, standing NOT NULL AS is_group,
    coalesce((SELECT name FROM conversations WHERE number = writer AND NOT removed), '~' || alias)
        AS writer_name,
    coalesce(folder, letters.conversation) AS download_folder,
    coalesce(fate, CASE WHEN NOT outgoing THEN 'received' WHEN letter IS NULL THEN 'delivered'
        WHEN ends_at <= committed THEN 'committed' ELSE 'queued' END) AS state,
    letters.number IN (SELECT letter FROM unsaved) AS unsaved, taken, repeated, length
FROM letters JOIN conversations ON conversations.number = letters.conversation
LEFT JOIN undelivered ON letter = letters.number WHERE NOT hidden
"""
_OLDEST_UNWRITTEN = """
SELECT undelivered.*, size, lifetime, is_control, uid FROM undelivered
JOIN letters ON number = letter WHERE undelivered.conversation = ? AND ends_at IS NULL
"""


class Outbound(NamedTuple):
    letter: int
    uid: bytes
    piece: Piece
    is_repeat: bool


class Arrival(NamedTuple):
    envelope: Envelope
    is_control: bool
    lifetime: int


class LetterStore(Database):
    """All methods belong inside `reading` or `writing`. Conditions are SQL from this package."""

    # Kept

    def add_letter(
        self,
        conversation: int,
        envelope: Envelope,
        outgoing: bool,
        *,
        lifetime: int = 0,
        is_control: bool = False,
        label: int | None = None,
    ) -> int:
        """A lifetime runs from now for a letter that has arrived, and else once it has left."""
        self.run("UPDATE identity SET last_letter = last_letter + 1")
        number = self.newest_id()
        text, now = b"" if envelope.file_name or is_control else envelope.content, time.time()
        self.run(
            "INSERT INTO letters (number, conversation, outgoing, uid, time, text, file_name, size,"
            " lifetime, expires, is_control, hidden) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(number, conversation, outgoing, envelope.uid, now),
            *(text, envelope.file_name, len(envelope.content)),
            *(lifetime, now + lifetime if lifetime and not outgoing else None),
            *(is_control, is_control),
        )
        if outgoing:
            self._enqueue(number, conversation, envelope, label)
        return number

    def set_writer(self, letter: int, contact: int, alias: str) -> None:
        self.run(
            "UPDATE letters SET writer = ?, alias = ? WHERE number = ?", contact, alias, letter
        )

    def newest_id(self) -> int:
        return int(self.run("SELECT last_letter FROM identity").fetchone()[0])

    def letters(self, condition: str, *values: object, newest: int = -1) -> list[sqlite3.Row]:
        """Oldest first."""
        query = f"{_LISTED} AND {condition} ORDER BY letters.number DESC LIMIT ?"
        return self.run(query, *values, newest).fetchall()[::-1]

    def has_received(self, conversation: int, uid: bytes) -> bool:
        return bool(
            self.run(
                "SELECT 1 FROM letters WHERE conversation = ?1 AND outgoing = 0 AND uid = ?2 "
                "UNION SELECT 1 FROM forgotten WHERE conversation = ?1 AND uid = ?2",
                *(conversation, uid),
            ).fetchall()
        )

    def remember_id(self, conversation: int, uid: bytes) -> None:
        self.run("INSERT OR IGNORE INTO forgotten VALUES (NULL, ?, ?)", conversation, uid)

    def trim_ids(self, conversation: int) -> None:
        self.run(
            "DELETE FROM forgotten WHERE number IN (SELECT number FROM forgotten "
            "WHERE conversation = ? ORDER BY number DESC LIMIT -1 OFFSET ?)",
            *(conversation, _REMEMBERED_IDS),
        )

    def erase(self, letter: int) -> None:
        """One that is on its way is still sent."""
        self.run(
            "UPDATE letters SET hidden = 1, text = x'', file_name = '' WHERE number = ?", letter
        )
        self.run(
            "DELETE FROM letters WHERE number = ?1 "
            "AND NOT EXISTS (SELECT 1 FROM undelivered WHERE letter = ?1)",
            letter,
        )
        self.forget_unsaved(letter)

    def add_stored_bytes(self, conversation: int, size: int) -> None:
        query = "UPDATE conversations SET stored_bytes = max(stored_bytes + ?, 0) WHERE number = ?"
        self.run(query, size, conversation)

    def move_letters(self, old: int, new: int) -> None:
        """What was on its way starts again. Downloads stay where they are."""
        self.rewind(old)
        self.run(
            "UPDATE letters SET folder = coalesce(folder, ?1), conversation = ?2 "
            "WHERE conversation = ?1",
            *(old, new),
        )
        for table in ("undelivered", "forgotten"):
            self.run(f"UPDATE {table} SET conversation = ? WHERE conversation = ?", new, old)
        self.forget_repeats(new)

    def forget_conversation(self, conversation: int) -> None:
        for table in ("letters", "undelivered", "pieces", "early", "forgotten", "notices"):
            self.run(f"DELETE FROM {table} WHERE conversation = ?", conversation)

    def keep_unsaved(self, letter: int, content: bytes) -> None:
        self.run("REPLACE INTO unsaved VALUES (?, ?)", letter, content)

    def unsaved_content(self, letter: int) -> bytes:
        return bytes(self.run("SELECT content FROM unsaved WHERE letter = ?", letter).fetchone()[0])

    def forget_unsaved(self, letter: int) -> None:
        self.run("DELETE FROM unsaved WHERE letter = ?", letter)

    # Leaving

    def _enqueue(
        self, letter: int, conversation: int, envelope: Envelope, label: int | None
    ) -> None:
        data = bytes(envelope)
        self.run(
            "INSERT INTO undelivered (letter, conversation, length, is_file, label) "
            "VALUES (?, ?, ?, ?, ?)",
            *(letter, conversation, len(data), bool(envelope.file_name), label),
        )
        for start in range(0, len(data), PART_BYTES):
            part = data[start : start + PART_BYTES]
            self.run("INSERT INTO parts VALUES (?, ?, ?)", letter, start, part)
        self.forget_repeats(conversation)  # Or the new letter would wait for all their turns.

    def with_unwritten(self) -> set[int]:
        """The conversations in which a letter is not wholly encrypted yet."""
        rows = self.run("SELECT DISTINCT conversation FROM undelivered WHERE ends_at IS NULL")
        return {conversation for (conversation,) in rows}

    def next_piece(self, conversation: int, is_file: bool, size: int) -> Outbound | None:
        """Of the oldest text, or file, that is not wholly encrypted."""
        query = f"{_OLDEST_UNWRITTEN} AND is_file = ? ORDER BY letter LIMIT 1"
        row = self.run(query, conversation, is_file).fetchone()
        if row is None:
            return None
        is_first = not row["taken"] or bool(row["cancelled"])
        track = Track(row["track"] if row["taken"] else not is_file)
        data = self._read(row["letter"], row["taken"], size)
        piece = Piece(data, track, is_first, bool(row["is_control"]), row["lifetime"])
        return Outbound(row["letter"], row["uid"], piece, row["taken"] < row["repeated"])

    def next_unframed_piece(self, conversation: int) -> Outbound | None:
        """For a contact of version 1: one letter after another, and no file that it refuses."""
        row = self.run(
            f"{_OLDEST_UNWRITTEN} AND NOT (is_file AND letter >= coalesce(?, letter + 1)) "
            "ORDER BY NOT taken, letter LIMIT 1",
            *(conversation, self.first_large_file(conversation)),
        ).fetchone()
        if row is None:
            return None
        data = self._read(row["letter"], row["taken"], PIECE_BYTES)
        piece = Piece(data, lifetime=row["lifetime"], is_framed=False)
        return Outbound(row["letter"], row["uid"], piece, row["taken"] < row["repeated"])

    def first_large_file(self, conversation: int) -> int | None:
        query = f"{_OLDEST_UNWRITTEN} AND size > ? ORDER BY letter LIMIT 1"
        row = self.run(query, conversation, MAX_UNFRAMED_FILE_BYTES).fetchone()
        return None if row is None else int(row["letter"])

    def _read(self, letter: int, start: int, size: int) -> bytes:
        skipped = start % PART_BYTES
        rows = self.run(
            "SELECT data FROM parts WHERE letter = ? AND start >= ? AND start < ? ORDER BY start",
            *(letter, start - skipped, start + size),
        )
        return b"".join(row[0] for row in rows)[skipped : skipped + size]

    def piece_written(self, outbound: Outbound, end: int) -> None:
        """`end` is how far the conversation has to be acknowledged for this piece to be."""
        self.run(
            "UPDATE undelivered SET taken = taken + ?1, track = ?2, "
            "ends_at = CASE WHEN cancelled OR taken + ?1 >= length THEN ?3 END WHERE letter = ?4",
            *(len(outbound.piece.data), int(outbound.piece.track), end, outbound.letter),
        )

    def mark_delivered(self, conversation: int, acked: int) -> None:
        self.finish("conversation = ? AND ends_at <= ?", conversation, acked)

    def finish(self, condition: str, *values: object, fate: str | None = None) -> None:
        """Takes letters out of the queue. With no fate they count as delivered."""
        rows = self.run(f"SELECT letter FROM undelivered WHERE {condition}", *values).fetchall()
        for (letter,) in rows:
            self.run("DELETE FROM undelivered WHERE letter = ?", letter)
            self.run("DELETE FROM letters WHERE number = ? AND hidden", letter)
            self.run(
                "UPDATE letters SET fate = coalesce(fate, ?), "
                "expires = CASE WHEN lifetime THEN ? + lifetime END WHERE number = ?",
                *(fate, time.time(), letter),
            )

    def cancel(self, letter: int) -> None:
        """A letter that has begun still owes the piece that says so."""
        self.run("UPDATE letters SET fate = 'cancelled' WHERE number = ?", letter)
        self.run("UPDATE undelivered SET cancelled = 1 WHERE letter = ?", letter)
        self.run("DELETE FROM parts WHERE letter = ?", letter)
        self.finish("letter = ? AND NOT taken", letter)

    def rewind(self, conversation: int) -> None:
        """Forgets all progress on letters that are under way, in both directions."""
        self.rewind_sending(conversation)
        for table in ("pieces", "early"):
            self.run(f"DELETE FROM {table} WHERE conversation = ?", conversation)

    def rewind_sending(self, conversation: int) -> None:
        self.finish("conversation = ? AND cancelled", conversation)
        self.run(
            "UPDATE undelivered SET repeated = max(repeated, taken), taken = 0, ends_at = NULL "
            "WHERE conversation = ? AND taken",
            conversation,
        )

    def forget_repeats(self, conversation: int) -> None:
        query = "UPDATE undelivered SET repeated = 0 WHERE conversation = ? AND repeated"
        self.run(query, conversation)

    # Arriving. A stream tells apart the writers of one conversation.

    def keep_early(
        self, conversation: int, stream: int, serial: int, data: bytes, most: int
    ) -> None:
        self.run(
            "INSERT OR IGNORE INTO early SELECT ?1, ?2, ?3, ?4 WHERE ?5 > "
            "(SELECT count(*) FROM early WHERE conversation = ?1 AND stream = ?2)",
            *(conversation, stream, serial, data, most),
        )

    def take_early(self, conversation: int, stream: int, last: int) -> tuple[int, bytes] | None:
        """The one with the lowest serial, if that is no higher than `last`."""
        row = self.run(
            "SELECT rowid, serial, data FROM early WHERE conversation = ? AND stream = ? "
            "AND serial <= ? ORDER BY serial LIMIT 1",
            *(conversation, stream, last),
        ).fetchone()
        if row is None:
            return None
        self.run("DELETE FROM early WHERE rowid = ?", row[0])
        return row[1], row[2]

    def drop_pieces(self, conversation: int, stream: int) -> None:
        self.run("DELETE FROM pieces WHERE conversation = ? AND stream = ?", conversation, stream)

    def add_piece(self, conversation: int, piece: Piece, stream: int = 0) -> Arrival | None:
        """Returns the envelope that this completes. Raises ValueError if it does not fit."""
        where = "WHERE conversation = ? AND stream = ? AND track = ?"
        place = conversation, stream, int(piece.track)
        if piece.is_first:
            self.run(f"DELETE FROM pieces {where}", *place)
        query = f"SELECT missing FROM pieces {where} ORDER BY number DESC LIMIT 1"
        before = self.run(query, *place).fetchone()
        if piece.is_framed and not before and not (piece.is_first and piece.data):
            return None  # Its letter was cancelled, or the start was overwritten.
        expected = before[0] if before else Envelope.size_from(piece.data)
        least = LEAST_PIECE_BYTES if piece.is_framed else PIECE_BYTES
        if not min(expected, least) <= len(piece.data) <= min(expected, PIECE_BYTES):
            raise ValueError("a piece of the wrong size")
        if missing := expected - len(piece.data):
            self.run(
                "INSERT INTO pieces (conversation, stream, track, missing, piece, is_control, "
                "lifetime) VALUES (?, ?, ?, ?, ?, ?, ?)",
                *(*place, missing, piece.data, piece.is_control, piece.lifetime),
            )
            return None
        query = f"SELECT piece, is_control, lifetime FROM pieces {where} ORDER BY number"
        rows = [*self.run(query, *place), (piece.data, piece.is_control, piece.lifetime)]
        self.run(f"DELETE FROM pieces {where}", *place)
        envelope = Envelope.from_bytes(b"".join(row[0] for row in rows))
        return Arrival(envelope, bool(rows[0][1]), rows[0][2])

    def arriving(self) -> Sequence[sqlite3.Row]:
        """For each envelope on the files' track: the name, its first piece, the bytes missing."""
        return self.run(
            "SELECT name, head.piece, tail.missing FROM conversations, pieces head, pieces tail, "
            "(SELECT min(number) AS low, max(number) AS high FROM pieces WHERE track = 0 "
            "GROUP BY conversation, stream) WHERE head.number = low AND tail.number = high "
            "AND conversations.number = head.conversation ORDER BY low"
        ).fetchall()
