"""Turns the posts under a group's labels into letters. The caller holds the transaction."""

import contextlib
import hashlib
from collections.abc import Collection
from dataclasses import replace

from pyteems._client import reception, tip_boxes
from pyteems._client.board_keys import fingerprint
from pyteems._client.board_limits import OWNER
from pyteems._client.group import JUST_NOW, GroupParty, Label
from pyteems._client.group_posts import (
    SOMEBODY,
    GroupPost,
    open_post,
    open_tip,
    read_roster,
    verified,
)
from pyteems._client.home import Home
from pyteems._client.letter_store import Arrival
from pyteems._client.names import tamed
from pyteems._client.notices import Notices
from pyteems._client.pieces import Piece
from pyteems._formats.board import Follow

RUN_BITS = 32  # A writer whose home was restored goes on in a higher run of serials.
_LINGERING_EPOCHS = 4096  # For letters that were begun before a generation ended.
# An anonymous group cannot tell one who was removed from a member who has not heard of it yet.
_ANONYMOUS_GRACE_EPOCHS = 256


def letter_id(writer: bytes, uid: bytes) -> bytes:
    """So that no member can suppress another's letter by using its id first."""
    return hashlib.sha256(writer + uid).digest()[: len(uid)]


class GroupReader:
    def __init__(self, home: Home, notices: Notices) -> None:
        self._home = home
        self._store, self._groups = home.store, home.groups
        self._notices = notices

    def receive(self, label: Label, body: bytes, epoch: int) -> None:
        (group,) = self._store.groups("number = ?", label.conversation)
        if 0 < label.ended <= epoch and not label.is_drained:
            label.is_drained = True
            self._groups.save_label(label)
        if group.kind == "box":
            self._receive_tip(group, label, body)
            return
        secret = tip_boxes.answers_secret(label) if group.kind == "tip" else label.secret
        post = verified(open_post(secret, body), group.context, label.generation)
        if post and (alias := self._alias(group, label, post.writer, epoch)):
            self._take(group, label, post, alias)

    def ran_dry(self, tags: Collection[int], epoch: int) -> None:
        """The generation before the newest stays, since the owner may not have told everyone."""
        for column in ("began", "ended"):
            self._store.run(f"UPDATE labels SET {column} = ? WHERE {column} = ?", epoch, JUST_NOW)
        for label in self._groups.labels(
            "ended AND (NOT is_drained OR ended < ?)", epoch - _LINGERING_EPOCHS
        ):
            if label.tag not in tags:
                continue
            later = [
                each
                for each in self._groups.labels_of(label.conversation)
                if each.number > label.number
            ]
            if not label.is_drained:
                label.is_drained = True
                self._groups.save_label(label)
            elif all(each.ended for each in later[:1]) and not self._groups.is_in_use(label):
                self._groups.drop_label(label)

    def _receive_tip(self, box: GroupParty, label: Label, body: bytes) -> None:
        secret, data = open_tip(label.secret, body)
        if post := verified(data, fingerprint(secret), 0):
            thread = tip_boxes.thread_of(self._home, box, secret)
            if thread.is_active and not thread.blocked:
                self._take(thread, self._groups.labels_of(thread.number)[-1], post, "anonymous")

    def _alias(self, group: GroupParty, label: Label, writer: bytes, epoch: int) -> str | None:
        """What the group calls a writer, or None if this post does not count."""
        if group.is_anonymous:
            is_late = self._has_left(label, SOMEBODY, epoch - _ANONYMOUS_GRACE_EPOCHS)
            return None if is_late else "holder" if group.kind == "tip" else "anonymous"
        if writer == self._home.keys.signer.verify_key:
            return None
        if writer == group.verify_key:
            return "owner"
        if group.kind == "plain" and not label.roster and not label.needs_rereading:
            label.needs_rereading = True
            self._groups.save_label(label)
        name = read_roster(label.roster).get(fingerprint(writer))
        return (
            None
            if name is None or self._has_left(label, fingerprint(writer), epoch)
            else tamed(name)
        )

    def _has_left(self, label: Label, who: bytes, epoch: int) -> bool:
        condition = "conversation = ? AND number > ? AND departed = ? AND began BETWEEN 1 AND ?"
        return bool(
            self._groups.labels(condition, label.conversation, label.number, who, epoch - 1)
        )

    def _take(self, group: GroupParty, label: Label, post: GroupPost, alias: str) -> None:
        store, cells = self._store, self._home.manifest.params.post_keep
        stream, due, floor = self._groups.stream(label, post.writer)
        if post.serial < due or (group.is_anonymous and post.serial >= cells):
            return
        if post.serial >> RUN_BITS > due >> RUN_BITS:
            self._groups.drop_stream(label, stream)
            stream, _, floor = self._groups.stream(label, post.writer)
            due = post.serial >> RUN_BITS << RUN_BITS
        floor = max(floor, post.floor)
        store.keep_early(group.number, stream, post.serial, post.frame, cells)
        while early := store.take_early(group.number, stream, max(due, floor)):
            if early[0] > due:
                store.drop_pieces(group.number, stream)
                self._notices.gap(group)
            due = early[0] + 1
            with contextlib.suppress(ValueError):  # A writer can spoil only its own letters.
                if arrival := store.add_piece(group.number, Piece.from_frame(early[1]), stream):
                    self._keep(group, label, arrival, post.writer, alias)
        self._groups.save_stream(stream, due, floor)

    def _keep(
        self, group: GroupParty, label: Label, arrival: Arrival, writer: bytes, alias: str
    ) -> None:
        envelope = arrival.envelope
        if arrival.is_control:
            if group.kind == "plain" and writer == group.verify_key and not label.roster:
                self._take_roster(label, envelope.content)
            return
        contacts = [] if group.is_anonymous else self._store.pairs("verify_key = ?", writer)
        if any(contact.blocked for contact in contacts):
            return
        arrival = arrival._replace(envelope=replace(envelope, uid=letter_id(writer, envelope.uid)))
        if letter := reception.keep(self._home, self._notices, group, arrival):
            self._store.set_writer(letter, contacts[0].number if contacts else 0, alias)
            self._store.save_conversation(group)

    def _take_roster(self, label: Label, roster: bytes) -> None:
        label.roster = roster
        self._groups.save_label(label)
        if label.needs_rereading:
            self._home.board.follow(OWNER, label.tag, Follow(label.reading))
