"""Keeps the follows of subscriptions, and joins their parts. It never has a key for the bodies.

The board stores what has not been fetched, so a follow runs only while some program reads it.
"""

import hashlib
import sqlite3
import time

from pyteems._client.board_app import BoardApp
from pyteems._client.home import Home
from pyteems._errors import InputError
from pyteems._formats import events
from pyteems._formats.board import Delivered, Follow, epoch_of
from pyteems._formats.params import Params, has_board

_WANTED_SECONDS = 300  # How long the follow of a program that was killed keeps its place.
_MOST_UNREAD = 1024
_MOST_WAITING_BYTES = 4 * events.MOST_BODY_BYTES  # Of unread messages, and of parts, for each.
_REMEMBERED = 4096  # Messages, of which a repeat is dropped.
_UNREAD = (
    "FROM topic_inbox INDEXED BY topic_inbox_unread WHERE subscription = ? AND sealed IS NOT NULL"
)


class Subscription:
    """One reading key with one filter. It goes on from where this home last read it."""

    def __init__(self, home: Home, follow: Follow, name: str, is_for_answer: bool = False) -> None:
        self._home, self._run = home, home.store.run
        digest = hashlib.sha256(follow.key + name.encode(errors="surrogatepass")).digest()
        with home.store.writing():
            _pause_unwanted(home)
            self._run(
                "INSERT OR IGNORE INTO subscriptions VALUES (NULL, ?, ?, 0, ?)",
                *(digest, follow.key, is_for_answer),
            )
            query = "SELECT number FROM subscriptions WHERE name = ?"
            self._number: int = self._run(query, digest).fetchone()[0]
            if home.board.cursor(Subscriber.owner, self._number) is None:
                home.board.follow(Subscriber.owner, self._number, follow)
            self._renew()

    def take(self) -> sqlite3.Row | None:
        """The next message, which then counts as read. Raises EOFError once it is forgotten."""
        home, first = self._home, f"SELECT * {_UNREAD} ORDER BY number LIMIT 1"
        with home.store.reading():
            query = "SELECT wanted_until FROM subscriptions WHERE number = ?"
            (until,) = self._run(query, self._number).fetchone() or (0,)
            is_running = home.board.follows_of(Subscriber.owner).get(self._number, (0, False))[1]
            is_fresh = _WANTED_SECONDS / 2 < until - time.time() <= _WANTED_SECONDS
            if is_running and is_fresh and not self._run(first, self._number).fetchone():
                return None
        with home.store.writing():
            if home.board.cursor(Subscriber.owner, self._number) is None:
                raise EOFError
            row: sqlite3.Row | None = self._run(first, self._number).fetchone()
            if row:
                self._run("UPDATE topic_inbox SET sealed = NULL WHERE number = ?", row["number"])
            if is_running or not row:
                self._renew()
            return row

    def close(self) -> None:
        with self._home.store.writing():
            self._run("UPDATE subscriptions SET wanted_until = 0 WHERE number = ?", self._number)
            _pause_unwanted(self._home)

    def _renew(self) -> None:
        if not self._home.board.resume(Subscriber.owner, self._number):
            follows = self._home.manifest.params.follows
            raise InputError(f"this user can follow no more: all {follows} follows are in use")
        query = "UPDATE subscriptions SET wanted_until = ? WHERE number = ?"
        self._run(query, time.time() + _WANTED_SECONDS, self._number)


def forget(home: Home, label: bytes) -> int:
    """All subscriptions to that label. Returns how many there were."""
    rows = home.store.run("SELECT number FROM subscriptions WHERE label = ?", label).fetchall()
    for (number,) in rows:
        home.board.unfollow(Subscriber.owner, number)
        home.store.run("DELETE FROM subscriptions WHERE number = ?", number)
        home.store.run("DELETE FROM topic_parts WHERE subscription = ?", number)
        home.store.run("DELETE FROM topic_inbox WHERE subscription = ?", number)
    return len(rows)


def _pause_unwanted(home: Home) -> None:
    follows = home.board.follows_of(Subscriber.owner)
    query = "SELECT * FROM subscriptions WHERE wanted_until < ?"
    for row in home.store.run(query, time.time()).fetchall():
        if row["is_for_answer"]:
            forget(home, row["label"])
        elif follows.get(row["number"], (b"", False))[1]:
            home.board.pause(Subscriber.owner, row["number"])


class Subscriber(BoardApp):
    """A follow's tag is its subscription's number."""

    owner = "subscriber"

    @classmethod
    def runs_on(cls, params: Params) -> bool:
        return has_board(params)

    def load(self) -> None:
        _pause_unwanted(self.home)

    def receive(self, tag: int, post: Delivered) -> None:
        params, run = self.home.manifest.params, self.home.store.run
        part = events.read_part(params, post.body)
        known = "SELECT 1 FROM topic_inbox WHERE subscription = ? AND message = ?"
        if part is None or run(known, tag, part.message).fetchone():
            return
        run(
            "INSERT OR IGNORE INTO topic_parts VALUES (NULL, ?, ?, ?, ?, ?)",
            *(tag, part.message, part.parts, part.place, part.data),
        )
        its = "FROM topic_parts WHERE subscription = ? AND message = ? AND parts = ?"
        which = tag, part.message, part.parts
        if run(f"SELECT count(*) {its}", *which).fetchone()[0] < part.parts:
            self._keep_newest("topic_parts", tag, _MOST_WAITING_BYTES // params.max_body)
            return
        sealed = b"".join(data for (data,) in run(f"SELECT data {its} ORDER BY place", *which))
        run(f"DELETE {its}", *which)
        run(
            "INSERT INTO topic_inbox VALUES (NULL, ?, ?, ?, ?)",
            *(tag, part.message, epoch_of(params, post.stamp), sealed),
        )
        self._keep_newest("topic_inbox", tag, _REMEMBERED)
        count, size = run(f"SELECT count(*), total(length(sealed)) {_UNREAD}", tag).fetchone()
        if count >= _MOST_UNREAD or size >= _MOST_WAITING_BYTES:
            self.home.board.pause(self.owner, tag)

    def _keep_newest(self, table: str, tag: int, count: int) -> None:
        rows = f"FROM {table} WHERE subscription = ?1"
        last = f"SELECT number {rows} ORDER BY number DESC LIMIT 1 OFFSET ?2"
        self.home.store.run(f"DELETE {rows} AND number <= ({last})", tag, count)
