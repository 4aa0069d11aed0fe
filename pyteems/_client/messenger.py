"""The messenger as an application on the board: what it follows, and whose post goes next."""

import itertools
from collections.abc import Callable, Collection, Iterator

from pyteems._client import downloads, erasure, tip_boxes
from pyteems._client.board_app import BoardApp
from pyteems._client.board_limits import OWNER, fits_messenger, most_old_labels
from pyteems._client.group import GroupParty
from pyteems._client.group_posts import GROUP_KINDS
from pyteems._client.group_reader import GroupReader
from pyteems._client.group_writer import GroupWriter
from pyteems._client.home import Home
from pyteems._client.notices import Notices
from pyteems._client.pair import Pair
from pyteems._client.pair_handler import PairHandler
from pyteems._formats.board import Delivered, Follow, epoch_of
from pyteems._formats.params import Params

_REQUESTS, _HELLOS = 0, -1  # Tags. Those of contacts lie above, and those of groups' labels below.
_ABSENCE_EPOCHS = 64
_UNWRITTEN = """
SELECT undelivered.conversation, is_file FROM undelivered
JOIN letters ON letters.number = letter JOIN conversations c ON c.number = undelivered.conversation
WHERE ends_at IS NULL AND NOT blocked AND (kind != 'pair' OR posting != x'') GROUP BY 1, 2
"""
_Due = tuple[int, Callable[[int], bool]]  # A conversation, and what makes its post.


class Messenger(BoardApp):
    owner = OWNER

    @classmethod
    def runs_on(cls, params: Params) -> bool:
        return fits_messenger(params)

    def __init__(self, home: Home) -> None:
        super().__init__(home)
        self._store, self._board = home.store, home.board
        self._notices = Notices(home.store)
        self._pairs = PairHandler(home, self._notices)
        self._reader, self._writer = GroupReader(home, self._notices), GroupWriter(home)
        self._is_starting = True
        self._arrived = self._last_epoch = 0  # The first and last of this stretch of presence.
        self._heard_out: set[int] = set()  # Contacts whose posts from before it have all come.
        self._held: set[int] = set()  # Tags whose posts wait to be posted again.
        self._turns, self._rounds = itertools.count(), itertools.count()
        self._served: dict[_Due, int] = {}  # The last turn of each.
        self._automatic_room = 0  # In the next bundle.

    def load(self) -> None:
        erasure.expire(self.home)
        self._pairs.begin_round()
        if self._is_starting:
            self._is_starting = False
            downloads.review(self.home)
            for party in self._store.parties("stored_bytes >= quota_bytes OR kind = 'thread'"):
                downloads.recount(self.home, party)
                self._store.save_conversation(party)

    def settled(self, tag: int, number: int, is_committed: bool) -> None:
        if not is_committed:
            self._writer.give_up(number)

    def restored(self) -> None:
        self._pairs.restored(self._store.epoch())
        self._writer.restored(self._store.epoch())

    def receive(self, tag: int, post: Delivered) -> None:
        epoch = epoch_of(self.home.manifest.params, post.stamp)
        if tag in (_REQUESTS, _HELLOS):
            self._pairs.receive_hello(post.body, epoch)
        elif tag > 0:
            self._pairs.receive(tag, post.body, epoch)
            if 0 < self._arrived <= epoch:
                self._heard_out.add(tag)
        for label in self.home.groups.labels("number = ?", -1 - tag):
            self._reader.receive(label, post.body, epoch)

    def ran_dry(self, tags: Collection[int], epoch: int) -> None:
        if not self._arrived or epoch > self._last_epoch + _ABSENCE_EPOCHS:
            self._arrived, self._heard_out = epoch, set()
        self._last_epoch = epoch
        self._heard_out.update(tags)
        self._reader.ran_dry(tags, epoch)

    def prepare(self, room: int) -> None:
        self._pairs.act_on_hellos()
        self._update_follows()
        self._pairs.note_commits()
        self._writer.note_commits(self._store.epoch())
        if self._board.is_rewinding():
            return
        self._held = {
            post["tag"]
            for post in self._board.unsettled()
            if post["repost_at"] and post["owner"] == OWNER
        }
        self._fill(room)

    # Posting

    def _fill(self, room: int) -> None:
        """What contacts can call for goes first, in all slots but one.

        So a receipt does not wait for a letter, whose time it would show, nor a letter for long.
        """
        slots = self.home.manifest.params.post_out
        if room == slots:
            self._automatic_room = slots - 1 or next(self._rounds) % 2
        while room and self._automatic_room and self._post_one(self._automatic()):
            room, self._automatic_room = room - 1, self._automatic_room - 1
        while room and any(self._post_one(self._letters(is_file)) for is_file in (False, True)):
            room -= 1
        if room and slots == 1:
            self._post_one(self._automatic())

    def _post_one(self, due: list[_Due]) -> bool:
        """Conversations take turns."""
        for number, post in sorted(due, key=lambda each: self._served.get(each, -1)):
            if number not in self._held and post(number):
                self._served[number, post] = next(self._turns)
                return True
        return False

    def _automatic(self) -> list[_Due]:
        controls = self._store.run(f"{_UNWRITTEN} HAVING min(is_control)")
        return [
            *((number, self._pairs.post_hello) for number in self._pairs.hellos_due()),
            *((number, self._pairs.post_receipt) for number in self._pairs.receipts_due()),
            *((number, self._post_text) for number, _ in controls),
        ]

    def _letters(self, is_file: bool) -> list[_Due]:
        rows = self._store.run(f"{_UNWRITTEN} HAVING NOT min(is_control) AND is_file = ?", is_file)
        return [(number, self._post_file if is_file else self._post_text) for number, _ in rows]

    def _post_text(self, number: int) -> bool:
        return self._post_piece(False, number)

    def _post_file(self, number: int) -> bool:
        return self._post_piece(True, number)

    def _post_piece(self, is_file: bool, number: int) -> bool:
        party = self._store.party(number)
        if isinstance(party, Pair):
            return self._pairs.post_piece(party, is_file)
        assert isinstance(party, GroupParty)
        return self._is_informed(party) and self._writer.post_piece(party, is_file, self._held)

    def _is_informed(self, group: GroupParty) -> bool:
        """A removal may be waiting with the owner, and this home may be an old copy."""
        if group.kind not in GROUP_KINDS:
            return True
        is_silent = not self._board.follows_of(OWNER).get(group.owner, (b"", False))[1]
        return bool(self._arrived) and (
            not group.owner or is_silent or group.owner in self._heard_out
        )

    # Following

    def _update_follows(self) -> None:
        """One that is not to be read for now is paused, and keeps its cursor."""
        board, wanted = self._board, {tag: (key, is_read) for tag, key, is_read in self._wanted()}
        present = board.follows_of(OWNER)
        for tag, (key, has_place) in present.items():
            if tag not in wanted or wanted[tag][0] != key:
                board.unfollow(OWNER, tag)
            elif has_place and not wanted[tag][1]:
                board.pause(OWNER, tag)
        for tag, (key, is_read) in wanted.items():
            known, has_place = present.get(tag, (b"", False))
            if is_read and known != key:
                board.follow(OWNER, tag, Follow(key))
            elif is_read and not has_place:
                board.resume(OWNER, tag)

    def _wanted(self) -> Iterator[tuple[int, bytes, bool]]:
        """Each tag with its reading key, and whether it is to be read now."""
        store, keys = self._store, self.home.keys
        yield _REQUESTS, keys.requests(store.address_renewals()).reading, True
        closed = {
            number for number, *_ in store.run("SELECT number FROM conversations WHERE blocked")
        }
        for party in store.parties("NOT blocked AND (stored_bytes >= quota_bytes OR kind = 'box')"):
            if not isinstance(party, GroupParty) or party.kind != "box":
                self._notices.over_quota(party)
                closed.add(party.number)
            elif tip_boxes.is_full(self.home, party):
                self._notices.full_box(party, tip_boxes.MOST_THREADS)
                closed.add(party.number)
        pairs = store.run(
            "SELECT number, reading FROM conversations WHERE kind = 'pair'"
        ).fetchall()
        yield _HELLOS, keys.hellos.reading, bool(pairs)
        for number, reading in pairs:
            if reading:
                yield number, reading, number not in closed
        yield from self._wanted_labels(closed)

    def _wanted_labels(self, closed: set[int]) -> Iterator[tuple[int, bytes, bool]]:
        """A group's generations are read one after another, which keeps its letters in order."""
        labels = self.home.groups.labels(
            "reading != x'' AND conversation IN "
            "(SELECT number FROM conversations WHERE standing != 'invited' "
            "AND (kind, standing) != ('announce', 'owner'))"
        )
        old = [label for label in labels if label.is_drained and label.conversation not in closed]
        old.sort(key=lambda label: (label.ended, label.number), reverse=True)
        lingering = {label.number for label in old[: most_old_labels(self.home.manifest.params)]}
        for label in labels:
            if label.is_drained:
                yield label.tag, label.reading, label.number in lingering
            else:
                yield label.tag, label.reading, label.conversation not in closed
                closed.add(label.conversation)
