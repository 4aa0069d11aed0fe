"""Queues events, questions and answers, and finds cells for their parts.

A reader sees when a post vanishes. So a cell that was once taken here is kept from the messenger,
a topic overwrites its own posts where it can, and a question's cell waits until it has expired.
"""

import json
import sqlite3
from collections.abc import Sequence
from typing import Any, NamedTuple

from pyteems._client.board_app import BoardApp
from pyteems._client.home import Home
from pyteems._errors import InputError
from pyteems._formats import events
from pyteems._formats.board import ATTRIBUTES, LARGEST, Upload, check_board
from pyteems._formats.fields import attribute_of, value_in
from pyteems._formats.params import Params, has_board, whole_number
from pyteems._formats.policy import Rules
from pyteems._formats.topic import TopicKey

MOST_WAITING_POSTS = 16384
_LEAST_CELLS = 16  # For a topic and for questions, where the fleet has enough.
_REMEMBERED_DOUBTS = 1024


class Message(NamedTuple):
    """Ready for the outbox. `cells` is the most that its label keeps, or 0 for a question."""

    label: bytes
    attributes: tuple[int, ...]
    parts: list[bytes]
    cells: int
    lifetime: int
    once: bool = True
    ordered: bool = False


def compose_event(
    params: Params,
    audiences: Sequence[Rules],
    event: Any,
    lifetime: int | None = None,
    resend: bool = False,
    ordered: bool = True,
) -> list[Message]:
    """One message for each audience that is to get it."""
    body, cells = events.body_of(event), _cells_of_topic(params, len(audiences))
    return [
        _compose(params, audience.key, body, cells, lifetime)._replace(
            once=not resend, ordered=bool(ordered)
        )
        for audience in audiences
        if audience.admit(body.value)
    ]


def compose_question(
    params: Params, service: TopicKey, body: Any, reply: TopicKey, lifetime: int
) -> Message:
    return _compose(params, service, events.body_of(body), 0, lifetime, reply)


def compose_answer(params: Params, reply: TopicKey, body: Any, lifetime: int) -> Message:
    """It may be sent again, since an asker could as well ask again."""
    cells = _cells_of_topic(params, 1)
    return _compose(params, reply, events.body_of(body), cells, lifetime)._replace(once=False)


def _compose(
    params: Params,
    key: TopicKey,
    body: events.Body,
    cells: int,
    lifetime: int | None,
    reply: TopicKey | None = None,
) -> Message:
    check_board(params)
    lifetime = 0 if lifetime is None else whole_number("lifetime", lifetime, 1, LARGEST)
    room = cells or _cells_of_questions(params)
    limit = events.most_body_bytes(params, room)
    if len(body.data) > limit or not limit:
        raise InputError(
            f"this body has {len(body.data):,} bytes, and the most that fits here is {limit:,}"
        )
    values = [attribute_of(value_in(body.value, each), each, key.bodies) for each in key.fields]
    attributes = (*values, *[0] * (ATTRIBUTES - len(values)))
    return Message(key.label, attributes, events.seal(params, key, body, reply), cells, lifetime)


def _cells_of_events(params: Params) -> int:
    return max(params.post_keep // 2, 1)


def _cells_of_topic(params: Params, audiences: int) -> int:
    share = _cells_of_events(params)
    return max(min(share // audiences, max(share // 4, _LEAST_CELLS)), 1)


def _cells_of_questions(params: Params) -> int:
    return max(params.post_keep // 8, min(params.post_keep // 4, _LEAST_CELLS), 1)


# The caller holds the transaction.


def waiting_posts(home: Home) -> int:
    return int(home.store.run("SELECT count(*) FROM topic_unposted").fetchone()[0])


def queue(home: Home, sender: int, messages: Sequence[Message]) -> list[int]:
    waiting, added = waiting_posts(home), sum(len(message.parts) for message in messages)
    if waiting and waiting + added > MOST_WAITING_POSTS:
        raise InputError(f"{waiting:,} posts are still waiting to leave; let them go first")
    numbers = []
    for message in messages:
        number = home.store.run(
            "INSERT INTO topic_outbox VALUES (NULL, ?, ?, ?, ?, ?, ?, ?)",
            *(sender, message.label, json.dumps(message.attributes), message.lifetime),
            *(message.cells, message.once, message.ordered),
        ).lastrowid
        for part in message.parts:
            home.store.run("INSERT INTO topic_unposted VALUES (NULL, ?, ?)", number, part)
        numbers.append(number or 0)
    return numbers


def withdraw(home: Home, message: int) -> None:
    """Drops the parts that have no cell yet."""
    home.store.run("DELETE FROM topic_outbox WHERE number = ?", message)
    home.store.run("DELETE FROM topic_unposted WHERE message = ?", message)


def is_sending(home: Home, sender: int) -> bool:
    return bool(
        home.store.run("SELECT 1 FROM topic_outbox WHERE sender = ?", sender).fetchone()
        or any(
            (post["owner"], post["serial"]) == (Publisher.owner, sender)
            for post in home.board.unsettled()
        )
    )


def take_doubts(home: Home, sender: int) -> int:
    """How many of its messages may not be on the board."""
    return home.store.run("DELETE FROM topic_doubts WHERE sender = ?", sender).rowcount


class Publisher(BoardApp):
    """A post's tag is its message's number, and its serial is the sender."""

    owner = "publisher"

    @classmethod
    def runs_on(cls, params: Params) -> bool:
        return has_board(params)

    def settled(self, tag: int, number: int, is_committed: bool) -> None:
        run = self.home.store.run
        (post,) = self.home.board.posts("number = ?", number)
        lifetime = post["lifetime"] or LARGEST
        # A bundle of unknown fate may have been for an epoch that is still to come.
        expires = lifetime + (post["epoch"] if is_committed else self.home.store.epoch() + lifetime)
        run("UPDATE topic_cells SET expires = ? WHERE post = ?", expires, number)
        if not is_committed:
            self._doubt(tag, post["serial"])

    def prepare(self, room: int) -> None:
        """Stamps of one epoch are in random order, so ordered messages end in different bundles."""
        params, run = self.home.manifest.params, self.home.store.run
        if room < params.post_out:
            return
        labels = run("SELECT label FROM topic_outbox GROUP BY label ORDER BY min(number)")
        for (label,) in labels.fetchall():
            query = "SELECT * FROM topic_outbox WHERE label = ? ORDER BY number LIMIT ?"
            for message in run(query, label, room).fetchall():
                query = "SELECT * FROM topic_unposted WHERE message = ? ORDER BY number LIMIT ?"
                parts = run(query, message["number"], room + 1).fetchall()
                if len(parts[0]["body"]) > params.max_body:  # It was cut for an earlier fleet.
                    self._doubt(message["number"], message["sender"])
                    parts = []
                while parts and room and self._post(message, parts[0]):
                    parts, room = parts[1:], room - 1
                if not parts:
                    withdraw(self.home, message["number"])
                if parts or message["ordered"]:
                    break
            if not room:
                return

    def _doubt(self, message: int, sender: int) -> None:
        run = self.home.store.run
        run("REPLACE INTO topic_doubts VALUES (?, ?)", message, sender)
        newest = "SELECT message FROM topic_doubts ORDER BY message DESC LIMIT ?"
        run(f"DELETE FROM topic_doubts WHERE message NOT IN ({newest})", _REMEMBERED_DOUBTS)

    def _post(self, message: sqlite3.Row, part: sqlite3.Row) -> bool:
        run, label = self.home.store.run, message["label"]
        may_post, replacing = self._cell_for(label, message["cells"])
        attributes = tuple(json.loads(message["attributes"]))
        number = may_post and self.home.board.post(
            self.owner,
            message["number"],
            Upload(0, label, part["body"], attributes, message["lifetime"]),
            pinned=True,
            once=bool(message["once"]),
            replacing=replacing,
            serial=message["sender"],
        )
        if not number:
            return False
        run("DELETE FROM topic_cells WHERE post = ?", replacing)
        run("INSERT INTO topic_cells VALUES (?, ?, ?, NULL)", number, label, not message["cells"])
        run("DELETE FROM topic_unposted WHERE number = ?", part["number"])
        return True

    def _cell_for(self, label: bytes, most: int) -> tuple[bool, int | None]:
        """Whether a post can have a cell now, and the post that it replaces, if any."""
        params, store = self.home.manifest.params, self.home.store
        store.run("DELETE FROM topic_cells WHERE post NOT IN (SELECT number FROM posts)")
        query = "SELECT count(*), min(post) FILTER (WHERE expires NOT NULL) FROM topic_cells WHERE "
        _, expired = store.run(
            query + "expires <= ? AND is_question = ?", store.epoch(), not most
        ).fetchone()
        if expired:
            return True, expired
        held, oldest = store.run(query + "is_question = ?", not most).fetchone()
        if not most:
            return held < _cells_of_questions(params), None
        own, own_oldest = store.run(query + "NOT is_question AND label = ?", label).fetchone()
        if own >= most:
            return own_oldest is not None, own_oldest
        if held < _cells_of_events(params) and self.home.board.has_cell():
            return True, None
        return oldest is not None, oldest
