"""Groups' members and labels in a home's database. The caller holds the transaction."""

from pyteems._client.board_limits import OWNER
from pyteems._client.board_store import BoardStore
from pyteems._client.group import JUST_NOW, MOST_MEMBERS, Label
from pyteems._client.store import Store

_MOST_LABELS = 32  # Of one group.
_MOST_STREAMS = MOST_MEMBERS + 1  # Under one label.


class GroupStore:
    def __init__(self, store: Store, board: BoardStore) -> None:
        self._store, self._run = store, store.run
        self._board = board

    # Members, which only the owner keeps

    def members(self, group: int) -> dict[int, int]:
        """By the contact's number, the generation in which it was added."""
        query = "SELECT contact, joined FROM members WHERE conversation = ? ORDER BY rowid"
        return dict(self._run(query, group).fetchall())

    def add_member(self, group: int, contact: int, joined: int) -> None:
        self._run("INSERT INTO members VALUES (?, ?, ?)", group, contact, joined)

    def remove_member(self, group: int, contact: int) -> None:
        self._run("DELETE FROM members WHERE conversation = ? AND contact = ?", group, contact)

    # Labels

    def labels(self, condition: str, *values: object) -> list[Label]:
        """Oldest first. The condition is SQL from this package."""
        rows = self._run(f"SELECT * FROM labels WHERE {condition} ORDER BY number", *values)
        return [Label(**row) for row in map(dict, rows)]

    def labels_of(self, group: int) -> list[Label]:
        return self.labels("conversation = ?", group)

    def add_label(self, label: Label) -> None:
        self.end_labels(label.conversation)
        label.number = self._run("INSERT INTO labels DEFAULT VALUES").lastrowid or 0
        self.save_label(label)
        for old in self.labels_of(label.conversation)[:-_MOST_LABELS]:
            if not self.is_in_use(old):
                self.drop_label(old)

    def end_labels(self, group: int) -> None:
        query = "UPDATE labels SET ended = ? WHERE conversation = ? AND NOT ended"
        self._run(query, JUST_NOW, group)

    def save_label(self, label: Label) -> None:
        self._store.update("labels", vars(label))

    def is_in_use(self, label: Label) -> bool:
        return bool(self._run("SELECT 1 FROM undelivered WHERE label = ?", label.number).fetchall())

    def drop_label(self, label: Label) -> None:
        query = "SELECT number FROM streams WHERE label = ?"
        for (stream,) in self._run(query, label.number).fetchall():
            self.drop_stream(label, stream)
        self._run("DELETE FROM labels WHERE number = ?", label.number)
        self._board.unpin("owner = ? AND tag = ? AND NOT once", OWNER, label.tag)

    # Streams: how far each writer under a label has been read

    def stream(self, label: Label, writer: bytes) -> tuple[int, int, int]:
        """Its number, the serial that is due, and its floor."""
        query = "SELECT number, due, floor FROM streams WHERE label = ? AND writer = ?"
        if (row := self._run(query, label.number, writer).fetchone()) is not None:
            return row["number"], row["due"], row["floor"]
        query = "SELECT number FROM streams WHERE label = ? ORDER BY number DESC LIMIT -1 OFFSET ?"
        for (oldest,) in self._run(query, label.number, _MOST_STREAMS).fetchall():
            self.drop_stream(label, oldest)
        self._run("INSERT INTO streams VALUES (NULL, ?, ?, 0, 0)", label.number, writer)
        return self.stream(label, writer)

    def save_stream(self, stream: int, due: int, floor: int) -> None:
        self._run("UPDATE streams SET due = ?, floor = ? WHERE number = ?", due, floor, stream)

    def drop_stream(self, label: Label, stream: int) -> None:
        self._store.drop_pieces(label.conversation, stream)
        query = "DELETE FROM early WHERE conversation = ? AND stream = ?"
        self._run(query, label.conversation, stream)
        self._run("DELETE FROM streams WHERE number = ?", stream)
