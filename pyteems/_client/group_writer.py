"""Posts the letters to groups and tip boxes. The caller holds the transaction.

An anonymous letter has a key and a stream of its own, and its posts have the letter's id as their
serial. They are sent once, take clean cells and keep them until they expire: a reader sees a post
vanish, and would link it to the post that appears in the same epoch.
"""

import os
import sqlite3
from dataclasses import replace

from pyteems._client import membership
from pyteems._client.board_keys import KEY_BYTES, Signer
from pyteems._client.board_limits import OWNER, piece_bytes, shared_cells
from pyteems._client.group import GroupParty, Label
from pyteems._client.group_posts import GROUP_KINDS, GroupPost, seal_post, seal_tip, signed
from pyteems._client.group_reader import RUN_BITS, letter_id
from pyteems._client.home import Home
from pyteems._client.letter_store import Outbound
from pyteems._client.notices import Notices
from pyteems._formats.board import Upload

ANONYMOUS_EPOCHS = 2**21
_SLACK_EPOCHS = 2**19  # A post that is unconfirmed may have appeared later than this home knows.
_UNSETTLED = f"state IN ('queued', 'offered') AND owner = '{OWNER}'"
ANONYMOUS = "conversation IN (SELECT number FROM conversations WHERE kind NOT IN {})".format(
    ("token", "pair", "plain", "announce")
)


class GroupWriter:
    def __init__(self, home: Home) -> None:
        self._home = home
        self._store, self._board, self._groups = home.store, home.board, home.groups
        self._params = home.manifest.params

    def note_commits(self, epoch: int) -> None:
        self._store.finish(
            "label NOT NULL AND ends_at NOT NULL AND NOT EXISTS (SELECT 1 FROM posts "
            f"INDEXED BY posts_by_state WHERE {_UNSETTLED} AND tag = -1 - label "
            "AND CASE WHEN once THEN serial = letter ELSE serial < ends_at END)",
            fate="committed",
        )
        if (expired := epoch - ANONYMOUS_EPOCHS - _SLACK_EPOCHS) > 0:
            self._board.release_expired(
                "owner = ? AND once AND epoch BETWEEN 1 AND ?", OWNER, expired
            )

    def give_up(self, number: int) -> None:
        """On the letter of an anonymous post that may or may not be on the board."""
        for post in self._board.posts("number = ?", number):
            self._board.set_state(number, "unconfirmed", max(self._store.epoch(), 1))
            query = (
                "UPDATE letters SET fate = 'unconfirmed' WHERE number = ? AND fate = 'committed'"
            )
            self._store.run(query, post["serial"])
            self._store.finish("letter = ?", post["serial"], fate="unconfirmed")

    def restored(self, epoch: int) -> None:
        """The newer home has used these serials and cells, and may have sent these letters."""
        self._board.release_all(f"{_UNSETTLED} AND tag < 0")
        self._store.finish(ANONYMOUS, fate="unconfirmed")
        self._store.run("UPDATE labels SET written = ?", min(epoch, 2**31 - 1) << RUN_BITS)
        for group in self._store.groups():
            self._store.rewind_sending(group.number)
            if group.standing == "owner" and group.kind in GROUP_KINDS:
                membership.renew(self._home, group, epoch=epoch)
                Notices(self._store).restored_group(group)

    def post_piece(self, group: GroupParty, is_file: bool, held: set[int]) -> bool:
        store, size = self._store, piece_bytes(self._params, group.kind)
        outbound = store.next_piece(group.number, is_file, size)
        assert outbound is not None
        row = store.run("SELECT * FROM undelivered WHERE letter = ?", outbound.letter).fetchone()
        labels = self._groups.labels_of(group.number)
        label = next((each for each in labels if each.number == row["label"]), labels[-1])
        can_pin = shared_cells(store, self._board, self._params, is_file) > 0
        has_cell = (
            can_pin and self._board.clean_cells() if group.is_anonymous else self._board.has_cell()
        )
        if label.tag in held or not has_cell or self._would_overtake(group, label, row):
            return False
        store.run("UPDATE undelivered SET label = ? WHERE letter = ?", label.number, row["letter"])
        if group.is_anonymous:
            self._post_anonymously(group, label, outbound, row["seed"], row["taken"] // size)
        else:
            self._post_signed(group, label, outbound, can_pin and outbound.piece.is_control)
        store.piece_written(outbound, max(label.written, 1))
        return True

    def _would_overtake(self, group: GroupParty, label: Label, row: sqlite3.Row) -> bool:
        """Only stamps order the letters of two streams, so the earlier must be committed first."""
        return bool(
            self._store.run(
                "SELECT 1 FROM undelivered WHERE conversation = ? AND ends_at NOT NULL "
                "AND is_file = ? AND (? OR label != ?)",
                *(group.number, row["is_file"], group.is_anonymous, label.number),
            ).fetchall()
        )

    def _post_signed(self, group: GroupParty, label: Label, outbound: Outbound, pins: bool) -> None:
        query = f"SELECT min(serial) FROM posts INDEXED BY posts_by_state WHERE {_UNSETTLED}"
        (lowest,) = self._store.run(f"{query} AND tag = ?", label.tag).fetchone()
        floor, signer = label.written if lowest is None else lowest, self._home.keys.signer
        post = GroupPost(signer.verify_key, label.written, floor, bytes(outbound.piece))
        body = seal_post(label.secret, signed(post, signer, group.context, label.generation))
        upload = Upload(0, label.posting, body)
        self._board.post(OWNER, label.tag, upload, pinned=pins, serial=label.written)
        label.written += 1
        self._groups.save_label(label)

    def _post_anonymously(
        self, group: GroupParty, label: Label, outbound: Outbound, seed: bytes | None, serial: int
    ) -> None:
        signer = Signer(seed or self._draw_seed(group, label, outbound))
        frame = bytes(replace(outbound.piece, lifetime=0))  # The user's own setting would mark it.
        post = GroupPost(signer.verify_key, serial, 0, frame)
        data = signed(post, signer, group.context, label.generation)
        if group.kind == "tip":
            body = seal_tip(label.box_key, label.secret, data)
        else:
            body = seal_post(label.secret, data)
        upload = Upload(0, label.posting, body, lifetime=ANONYMOUS_EPOCHS)
        self._board.post(OWNER, label.tag, upload, pinned=True, once=True, serial=outbound.letter)

    def _draw_seed(self, group: GroupParty, label: Label, outbound: Outbound) -> bytes:
        seed = os.urandom(KEY_BYTES)
        self._store.run("UPDATE undelivered SET seed = ? WHERE letter = ?", seed, outbound.letter)
        if group.kind == "anonymous":  # Its posts come back, and are no news.
            writer = Signer(seed).verify_key
            self._groups.save_stream(self._groups.stream(label, writer)[0], 2**62, 0)
            self._store.remember_id(group.number, letter_id(writer, outbound.uid))
            self._store.trim_ids(group.number)
        return seed
