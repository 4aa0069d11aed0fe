"""The mail handler on a board: gives applications their posts, and shares out the bundles."""

import sqlite3
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from pyteems._client.attachment import Attachment, read_legend
from pyteems._client.board_app import BoardApp
from pyteems._client.board_store import upload_of
from pyteems._client.continuity import Stamp
from pyteems._client.home import Home
from pyteems._client.messenger import Messenger
from pyteems._client.notices import Notices
from pyteems._client.planning import Flight, Outcome, Plan
from pyteems._client.publisher import Publisher
from pyteems._client.reports import Reporter
from pyteems._client.session import Delivery
from pyteems._client.subscriber import Subscriber
from pyteems._formats.board import pack_upload, places_passed, read_download
from pyteems._formats.bundles import bundle_body, download_in, mail_bytes, read_notice
from pyteems._formats.params import has_board

APPS: list[type[BoardApp]] = [Messenger, Publisher, Subscriber, Reporter]


class BoardHandler:
    def __init__(self, home: Home, attachment: Attachment) -> None:
        self._home = home
        self._store, self._board = home.store, home.board
        self._params = home.manifest.params
        self._attachment = attachment
        self._apps = {app.owner: app(home) for app in APPS if app.runs_on(self._params)}
        self._next: list[sqlite3.Row] = []
        self._is_starting = True

    @property
    def seen(self) -> int:
        return self._continuity.epoch

    def process(self, outcomes: Iterable[Outcome], in_flight: Sequence[Flight] = ()) -> None:
        """One transaction, which is durable before any bundle can acknowledge what it took in."""
        spooled = self._home.spool.waiting()
        with self._store.writing():
            self._continuity = self._store.continuity()
            for app in self._apps.values():
                app.load()
            if self._is_starting:
                for post in self._board.unsettled():
                    self._give_up_if_offered(post)
            for outcome in outcomes:
                self._settle(outcome)
            if self._attachment.history and self._board.is_rewinding():
                for post in self._board.rewind(self._attachment.history, time.time()):
                    self._conclude(post, 0)
            for path in spooled:
                if int(path.stem) > self.seen:
                    self._take_in(int(path.stem), self._home.spool.read(path))
            self._store.set_continuity(self._continuity)
            self._prepare({number for flight in in_flight for number in flight.plan.posts})
            wanted = self._board.table()
        self._attachment.wanted, self._is_starting = wanted, False
        for path in spooled:
            path.unlink()

    def plan(self, epoch: int, in_flight: Sequence[Flight]) -> Plan:
        """The bundle for an epoch, from what `process` last saw."""
        wanted, place = self._attachment.wanted, self._place_to_change(in_flight)
        posts = b""
        if has_board(self._params):
            entry = None if place is None else (place, wanted.follows[place])
            posts = pack_upload(self._params, [upload_of(post) for post in self._next], entry)
        fields: dict[str, Any] = {}
        for app in self._apps.values():
            fields |= app.fields(epoch, in_flight)
        return Plan(
            bundle_body(self._params, posts=posts, **fields),
            posts=tuple(post["number"] for post in self._next),
            change=None if place is None else (place, wanted.numbers[place]),
            fields=fields,
        )

    def stop(self) -> None:
        """Once every bundle that left has been settled."""
        with self._store.writing():
            for post in self._board.unsettled():
                self._board.set_state(post["number"], "queued")
            for app in self._apps.values():
                app.stop()

    def _settle(self, outcome: Outcome) -> None:
        for app in self._apps.values():
            app.left(outcome)
        for number in outcome.flight.plan.posts:
            for post in self._board.posts("number = ?", number):
                if outcome.included:
                    self._conclude(post, outcome.flight.epoch)
                elif outcome.has_notice:
                    self._board.set_state(number, "queued")
                else:
                    self._give_up_if_offered(post)

    def _give_up_if_offered(self, post: sqlite3.Row) -> None:
        if post["state"] == "offered":
            self._conclude(post, 0)

    def _conclude(self, post: sqlite3.Row, epoch: int) -> None:
        self._board.set_state(post["number"], "committed" if epoch else "unconfirmed", epoch)
        if app := self._apps.get(post["owner"]):
            app.settled(post["tag"], post["number"], bool(epoch))

    def _take_in(self, epoch: int, delivery: Delivery | None) -> None:
        """The delivery is None if its file in the spool is damaged."""
        before = self._continuity
        self._continuity = before.after(epoch, delivery.stamp if delivery else Stamp())
        if self._continuity.incarnation != before.incarnation:
            self._board.note_incarnation(before.incarnation, before.incarnation_epoch)
        if delivery is None:
            self._board.renew_follows()  # What it held then comes again.
            return
        if delivery.restored:
            Notices(self._store).restored()
            self._store.set_continuity(self._continuity)
            for app in self._apps.values():
                app.restored()
        # A fleet that has the token channel too sends parcels, which have no legend and no posts.
        has_legend = not delivery.folded and len(delivery.plain) > mail_bytes(self._params, False)
        if has_legend and read_notice(delivery.plain).included:
            self._deliver(delivery.plain, epoch)

    def _deliver(self, saved: bytes, epoch: int) -> None:
        download = read_download(self._params, download_in(self._params, saved))
        numbers = read_legend(self._params, saved)
        passed = places_passed(self._params, download, self._board.turn())
        for post in sorted(download.posts, key=lambda post: post.stamp):
            follow = self._board.advance(numbers[post.follow], post.stamp)
            if follow is None:  # The session may have begun from an earlier turn too.
                passed = set()
            if follow and (app := self._apps.get(follow[0])):
                app.receive(follow[1], post)
        for place, cursor in download.cursors.items():
            self._board.advance(numbers[place], cursor)
        self._board.set_turn(download.turn)
        for app in self._apps.values():
            tags = self._board.tags_of(app.owner)
            app.ran_dry({tags[numbers[at]] for at in passed if numbers[at] in tags}, epoch)
        if len(download.posts) < self._params.post_in and numbers == self._board.table().numbers:
            for app in self._apps.values():
                app.caught_up()

    def _prepare(self, in_flight: set[int]) -> None:
        """Owners take turns. The posts of one go in the order in which they were queued."""
        waiting = Counter(post["owner"] for post in self._due(in_flight))
        for app in self._apps.values():
            app.prepare(max(self._params.post_out - waiting[app.owner], 0))
        due, ranks = [], Counter[str]()
        for post in self._due(in_flight):
            due.append((ranks[post["owner"]], post["number"], post))
            ranks[post["owner"]] += 1
        self._next = [post for *_, post in sorted(due)[: self._params.post_out]]
        for post in self._next:
            if post["once"]:
                self._board.set_state(post["number"], "offered")

    def _due(self, in_flight: set[int]) -> Iterator[sqlite3.Row]:
        """What is posted again goes singly and ahead of its tag's new posts, to keep its order."""
        if self._board.is_rewinding():
            return
        held, now = set(), time.time()
        for post in self._board.unsettled():
            stream = post["owner"], post["tag"]
            if stream not in held and post["number"] not in in_flight and post["repost_at"] <= now:
                yield post
            if post["repost_at"]:
                held.add(stream)

    def _place_to_change(self, in_flight: Sequence[Flight]) -> int | None:
        """One entry can change in each epoch. A follow to begin goes before one to end."""
        wanted, numbers = self._attachment.wanted.numbers, self._attachment.numbers
        if numbers is None:
            return None
        soon = dict(enumerate(numbers)) | dict(f.plan.change for f in in_flight if f.plan.change)
        stale = [place for place, number in soon.items() if number != wanted[place]]
        return min(stale, key=lambda place: not wanted[place], default=None)
