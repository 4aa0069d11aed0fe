"""Homes that go back to an old copy lose no letter silently."""

import os
import random

import pytest

from pyteems._audit.verdicts import CheckFailedError
from pyteems._audit.worlds.stepped_fleet import SMALL_BOARD
from pyteems._audit.worlds.user import introduce
from pyteems._client.pair_posts import Chunk
from pyteems._client.session_handler import SessionHandler
from pyteems._client.stream import Stream

SEEDS = int(os.environ.get("RESTORES", "12"))


class Pair:
    """Two users, and what each has ever received, in any of its homes."""

    def __init__(self, fleet, rng):
        self.fleet, self.rng = fleet, rng
        self.users = [fleet.user("alice"), fleet.user("bob")]
        introduce(*self.users)
        self.copies = {user: [user.copy_home()] for user in self.users}
        self.received = {user: set() for user in self.users}
        self.since_restore = {user: [] for user in self.users}
        self.letters = 0

    def other(self, user):
        return self.users[user is self.users[0]]

    def write(self, user):
        # Few lengths, so that a new letter often ends just where a forgotten one did.
        self.letters += 1
        text = f"{self.letters:03}" + "x" * self.rng.choice([0, 0, 40, 300])
        user.send(self.other(user).name, text)
        self.since_restore[user].append(text)

    def copy(self, user):
        self.copies[user].append(user.copy_home())

    def restore(self, *users):
        for user in users:
            copies = self.copies[user]
            user.restore_home(self.rng.choice(copies) if self.rng.random() < 0.25 else copies[-1])
        self.since_restore = {user: [] for user in self.users}
        for user in users:
            for _ in range(self.rng.randrange(6)):
                self.write(user)
        if self.rng.random() < 0.2:
            self.write(self.other(users[0]))

    def toggle(self, user):
        user.go_offline() if user.session else user.go_online()
        self.check()

    def run(self, epochs):
        for _ in range(epochs):
            self.fleet.run()
            self.check()

    def check(self):
        for user in self.users:
            texts = user.texts()
            assert len(set(texts)) == len(texts)
            self.received[user].update(texts)
        for user in self.users:
            delivered = {letter.text for letter in user.outbox() if letter.state == "delivered"}
            assert delivered <= self.received[self.other(user)], "delivered but never received"

    def settle(self):
        for user in self.users:
            if not user.session:
                self.toggle(user)
        self.run(4)
        self.fleet.run_until(self.is_all_delivered, limit=400)
        for user, sent in self.since_restore.items():
            assert [text for text in self.other(user).texts() if text in sent] == sent

    def is_all_delivered(self):
        self.check()
        return all(set(user.states()) <= {"delivered"} for user in self.users)


def restore_at_random(make_fleet, seed, transport):
    rng = random.Random(seed)
    if transport == "board":
        pair = Pair(make_fleet(SMALL_BOARD, seed=seed), rng)
    else:
        pair = Pair(make_fleet(seed=seed, token_cycle=rng.choice([1, 2])), rng)
    for _ in range(3):
        # Where only one side has written since the copy, no offset gives the restore away.
        writers = rng.sample(pair.users, rng.choice([1, 1, 1, 2]))
        copy_at = {user: rng.randrange(6) for user in pair.users}
        for moment in range(6):
            for user in pair.users:
                if moment == copy_at[user]:
                    pair.copy(user)
                if rng.random() < (0.1 if user.session else 0.6):
                    pair.toggle(user)
            if rng.random() < 0.6:
                pair.write(rng.choice(writers))
            pair.run(rng.choice([0, 1, 2, 5]))
        if rng.random() < 0.5:
            pair.settle()
        pair.restore(*rng.choice([writers, writers, pair.users, [rng.choice(pair.users)]]))
        if rng.random() < 0.8:
            pair.settle()
    pair.settle()


@pytest.mark.parametrize("transport", ["token", "board"])
@pytest.mark.parametrize("seed", range(SEEDS))
def test_delivered_means_received_and_later_letters_arrive(make_fleet, seed, transport):
    restore_at_random(make_fleet, seed, transport)


@pytest.mark.parametrize(
    ("transport", "sign"),
    [("token", "delivered but never received"), ("board", "never received|not reached")],
)
def test_it_catches_a_client_that_compares_only_offsets(make_fleet, monkeypatch, transport, sign):
    monkeypatch.setattr(Stream, "_crcs_agree", lambda *_: True)
    monkeypatch.setattr(Chunk, "end_crc", 0)
    monkeypatch.setattr(SessionHandler, "_is_old_copy", lambda *_: False)
    with pytest.raises((AssertionError, CheckFailedError), match=sign):  # noqa: PT012
        for seed in range(12):
            restore_at_random(make_fleet, seed, transport)
