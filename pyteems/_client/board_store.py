"""This user's follows and cells, which the messenger shares with other applications.

Each has an `owner`, the application's name, and a `tag` that the owner chooses. The caller holds
the transaction.
"""

import functools
import itertools
import json
import sqlite3
from typing import Literal

from pyteems._client.attachment import Table
from pyteems._client.database import Database
from pyteems._formats.board import Follow, Ranges, Upload, cursor_after
from pyteems._formats.params import Params

PostState = Literal["queued", "committed", "unconfirmed"]
_REPOST_SECONDS = 3600
# A post is `offered` while a bundle that may have left holds it. Only those sent once need that.
_UNSETTLED = "state IN ('queued', 'offered')"
_FIRST_FREE_PLACE = """
SELECT min(free) FROM (SELECT 0 AS free UNION ALL SELECT place + 1 FROM follows)
WHERE free < ? AND NOT EXISTS (SELECT 1 FROM follows WHERE place = free)
"""
_CLEAN_SHARE = 8  # One cell in so many is kept clean, for as long as any other can be had.
_CLEAN = "owner IS NULL"  # Of a vacated cell.
_FIRST_UNUSED = """
SELECT 1 + max(
    coalesce((SELECT max(cell) FROM posts), -1), coalesce((SELECT max(cell) FROM vacated), -1)
)
"""


class BoardStore:
    def __init__(self, database: Database, params: Params) -> None:
        self._run = database.run
        self._params = params
        self.kept_clean = params.post_keep // _CLEAN_SHARE

    # Follows. A number names one entry of the table for good, so a change makes a new one.

    def follow(self, owner: str, tag: int, follow: Follow) -> bool:
        """False if the table is full, and the follow is then kept as paused."""
        self.unfollow(owner, tag)
        self._run(
            "INSERT INTO follows VALUES (NULL, ?, ?, ?, ?, ?, ?)",
            *(owner, tag, place := self._free_place()),
            *(follow.key, follow.cursor, json.dumps(follow.ranges)),
        )
        return place is not None

    def unfollow(self, owner: str, tag: int) -> None:
        self._run("DELETE FROM follows WHERE owner = ? AND tag = ?", owner, tag)

    def pause(self, owner: str, tag: int) -> None:
        """Gives up its place, and keeps its cursor."""
        self._run("UPDATE follows SET place = NULL WHERE owner = ? AND tag = ?", owner, tag)

    def resume(self, owner: str, tag: int) -> bool:
        row = self._run("SELECT * FROM follows WHERE owner = ? AND tag = ?", owner, tag).fetchone()
        if row["place"] is None and self.free_places():
            return self.follow(owner, tag, _follow(row))
        return row["place"] is not None

    def cursor(self, owner: str, tag: int) -> int | None:
        query = "SELECT max(cursor) FROM follows WHERE owner = ? AND tag = ?"
        cursor: int | None = self._run(query, owner, tag).fetchone()[0]
        return cursor

    def follows_of(self, owner: str) -> dict[int, tuple[bytes, bool]]:
        """By tag: the key, and whether it has a place."""
        rows = self._run("SELECT tag, key, place FROM follows WHERE owner = ?", owner)
        return {tag: (key, place is not None) for tag, key, place in rows}

    def tags_of(self, owner: str) -> dict[int, int]:
        """By the follow's number."""
        return dict(self._run("SELECT number, tag FROM follows WHERE owner = ?", owner).fetchall())

    def free_places(self) -> int:
        return self._params.follows - int(
            self._run("SELECT count(place) FROM follows").fetchone()[0]
        )

    def table(self) -> Table:
        """Empty from an accepted rollback until the cursors have been set back."""
        numbers, follows = [0] * self._params.follows, [Follow()] * self._params.follows
        turn, is_rewinding = self._run("SELECT turn, rewinding FROM identity").fetchone()
        for row in self._run("SELECT * FROM follows WHERE place NOT NULL AND NOT ?", is_rewinding):
            numbers[row["place"]], follows[row["place"]] = row["number"], _follow(row)
        return Table(tuple(numbers), tuple(follows), turn)

    def renew_follows(self) -> None:
        """Has the enclave go back to the saved cursors."""
        for row in self._run("SELECT * FROM follows WHERE place NOT NULL").fetchall():
            self.follow(row["owner"], row["tag"], _follow(row))

    def advance(self, number: int, cursor: int) -> tuple[str, int] | None:
        """The owner and tag, unless the follow has gone or had already passed that stamp."""
        query = "SELECT owner, tag FROM follows WHERE number = ? AND place NOT NULL AND cursor < ?"
        if (row := self._run(query, number, cursor).fetchone()) is None:
            return None
        self._run("UPDATE follows SET cursor = ? WHERE number = ?", cursor, number)
        return row["owner"], row["tag"]

    def turn(self) -> int:
        return int(self._run("SELECT turn FROM identity").fetchone()[0])

    def set_turn(self, turn: int) -> None:
        self._run("UPDATE identity SET turn = ?", turn)

    # Posts. Each holds its cell until it is released or overwritten.

    def post(
        self,
        owner: str,
        tag: int,
        upload: Upload,
        *,
        pinned: bool = False,
        once: bool = False,
        replacing: int | None = None,
        serial: int | None = None,
    ) -> int | None:
        """Queues a post and returns its number, or None if no cell can be had.

        It takes the cell of `replacing`, or a free one, or that of the oldest settled post that is
        not pinned. With `once` it is not sent again if it may have appeared.
        """
        if (cell := self._cell(owner, tag, replacing, once)) is None:
            return None
        self._run("DELETE FROM vacated WHERE cell = ?", cell)
        return self._run(
            "REPLACE INTO posts (owner, tag, serial, cell, key, body, attributes, lifetime, "
            "pinned, once) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
            *(owner, tag, serial, cell, upload.key, upload.body),
            *(json.dumps(upload.attributes), upload.lifetime, pinned, once),
        ).lastrowid

    def state(self, number: int) -> PostState | None:
        """None once it has been released or overwritten."""
        rows = self.posts("number = ?", number)
        return rows[0]["state"].replace("offered", "queued") if rows else None

    def release(self, number: int) -> None:
        """Frees its cell. On the board it stays until that is used again."""
        self.release_all("number = ?", number)

    def release_all(self, condition: str, *values: object) -> None:
        where = f"FROM posts WHERE {condition}"
        self._run(f"INSERT INTO vacated SELECT NULL, cell, owner, tag {where}", *values)
        self._run(f"DELETE {where}", *values)

    def release_expired(self, condition: str, *values: object) -> None:
        """For posts whose lifetime has run out, which leaves their cells clean."""
        self._run(f"UPDATE posts SET owner = NULL WHERE {condition}", *values)
        self.release_all(_CLEAN)

    def unpin(self, condition: str, *values: object) -> None:
        self._run(f"UPDATE posts SET pinned = 0 WHERE pinned AND {condition}", *values)

    def posts(self, condition: str, *values: object) -> list[sqlite3.Row]:
        """Oldest first. The condition is SQL from this package."""
        query = f"SELECT * FROM posts WHERE {condition} ORDER BY number"
        return self._run(query, *values).fetchall()

    def spare_cells(self) -> int:
        """Those that are not pinned."""
        pinned = self._run("SELECT count(*) FROM posts WHERE pinned = 1").fetchone()[0]
        return self._params.post_keep - int(pinned)

    def clean_cells(self) -> int:
        """Those that hold nothing that anyone could read: the unused and the expired."""
        query = f"SELECT count(*) - ({_FIRST_UNUSED}) FROM vacated WHERE {_CLEAN}"
        return self._params.post_keep + int(self._run(query).fetchone()[0])

    def has_cell(self) -> bool:
        return self._cell("", 0, None, True) is not None

    def unsettled(self) -> list[sqlite3.Row]:
        return self.posts(_UNSETTLED)

    def set_state(self, number: int, state: str, epoch: int = 0) -> None:
        self._run("UPDATE posts SET state = ?, epoch = ? WHERE number = ?", state, epoch, number)

    def _cell(self, owner: str, tag: int, replacing: int | None, once: bool) -> int | None:
        """A reader can see a post vanish, and link it to one that appears in the same epoch.

        So a cell goes to another tag as late as can be, and a post for once takes a clean one.
        """
        own = [("vacated WHERE owner = ? AND tag = ?", owner, tag)]
        clean = [
            (f"vacated WHERE {_CLEAN}",),
            (
                f"(SELECT ({_FIRST_UNUSED}) AS cell, 0 AS number) WHERE cell < ?",
                self._params.post_keep,
            ),
        ]
        dirty = [
            (f"vacated WHERE NOT {_CLEAN}",),
            (f"posts WHERE pinned = 0 AND NOT {_UNSETTLED}",),
        ]
        has_plenty = self.clean_cells() > self.kept_clean
        order = [*clean, *own, *dirty] if once else [*own, *clean * has_plenty, *dirty, *clean]
        for source, *values in [("posts WHERE number = ?", replacing), *order]:
            for (cell,) in self._run(f"SELECT cell FROM {source} ORDER BY number LIMIT 1", *values):
                return int(cell)
        return None

    def _free_place(self) -> int | None:
        free: int | None = self._run(_FIRST_FREE_PLACE, self._params.follows).fetchone()[0]
        return free

    # Rollbacks

    def note_incarnation(self, name: bytes, epoch: int) -> None:
        """`epoch` is the last of that incarnation's that this home has saved."""
        self._run("REPLACE INTO incarnations VALUES (?, ?)", name, epoch)

    def begin_rewinding(self) -> None:
        self._run("REPLACE INTO incarnations SELECT incarnation, incarnation_epoch FROM identity")
        self._run("UPDATE identity SET rewinding = 1")

    def is_rewinding(self) -> bool:
        return bool(self._run("SELECT rewinding FROM identity").fetchone()[0])

    def rewind(self, history: tuple[tuple[bytes, int], ...], now: float) -> list[sqlite3.Row]:
        """`history` has the fleet's incarnations with their first epochs, oldest first.

        Returns the posts that may be lost and are not to be sent again.
        """
        known = dict(self._run("SELECT name, last_epoch FROM incarnations").fetchall())
        spans = itertools.pairwise(history)
        shared = max((min(known.get(name, 0), end - 1) for (name, _), (_, end) in spans), default=0)
        cursor = cursor_after(self._params, shared)
        self._run("UPDATE follows SET cursor = min(cursor, ?)", cursor)
        # Each repeat lets an operator who is also a reader halve the suspects.
        (last,) = self._run("SELECT reposted_at FROM identity").fetchone()
        due = max(now, min(last, now) + _REPOST_SECONDS)
        self._run("UPDATE identity SET rewinding = 0, reposted_at = ?", due)
        self._run(
            "UPDATE posts SET state = 'queued', repost_at = ?1 "
            "WHERE NOT once AND (state = 'committed' AND epoch > ?2 OR repost_at AND NOT epoch)",
            *(due, shared),
        )
        return self.posts("once AND state = 'committed' AND epoch > ?", shared)

    def start_afresh(self) -> None:
        """On a successor, whose parameters these are. All but the posts for once go again."""
        self._run("UPDATE identity SET turn = 0, rewinding = 0")
        for table in ("incarnations", "vacated"):
            self._run(f"DELETE FROM {table}")
        placed = self._run("SELECT owner, tag FROM follows WHERE place NOT NULL").fetchall()
        self._run("UPDATE follows SET place = NULL, cursor = 0")
        for owner, tag in placed:
            self.resume(owner, tag)
        self._run("DELETE FROM posts WHERE once OR length(body) > ?", self._params.max_body)
        self._run("UPDATE posts SET cell = NULL, state = 'queued', epoch = 0, repost_at = 1")
        query = "SELECT number FROM posts ORDER BY pinned DESC, number DESC LIMIT ?"
        for cell, (number,) in enumerate(self._run(query, self._params.post_keep).fetchall()):
            self._run("UPDATE posts SET cell = ? WHERE number = ?", cell, number)
        self._run("DELETE FROM posts WHERE cell IS NULL")


def upload_of(post: sqlite3.Row) -> Upload:
    attributes = tuple(json.loads(post["attributes"]))
    return Upload(post["cell"], post["key"], post["body"], attributes, post["lifetime"])


def _follow(row: sqlite3.Row) -> Follow:
    return Follow(row["key"], row["cursor"], _ranges(row["ranges"]))


@functools.cache
def _ranges(text: str) -> Ranges:
    return tuple((least, greatest) for least, greatest in json.loads(text))
