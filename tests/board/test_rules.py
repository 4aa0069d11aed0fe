"""The board against a plain model of the rules in docs/board.md."""

import math
import os
import random
from collections import Counter
from dataclasses import dataclass

import pytest
from board_fleet import BoardFleet

from pyteems import Params, _core
from pyteems._formats import board
from pyteems._formats.topic import label_keys

EPOCHS = 36
TOPICS = 3


@dataclass
class Kept:
    topic: int
    body: bytes
    attributes: tuple
    epoch: int
    lifetime: int


class World:
    """The model takes only the stamps from the fleet, since those are drawn at random."""

    def __init__(self, fleet, rng):
        self.fleet, self.rng, self.params = fleet, rng, fleet.params
        self.keys = [label_keys(rng.randbytes(16), rng.randbytes(16)) for _ in range(TOPICS)]
        self.topics = {reading: topic for topic, (_, reading) in enumerate(self.keys)}
        self.cells = {}  # By client and cell.
        self.stamps = {}  # By body.
        self.cursors = {}  # By client and place.
        self.passed_over = Counter()  # By client and place: its epochs with a post left waiting.
        self.seen = Counter()
        self.serial = 0
        fleet.on_storing = self.learn_stamps

    def learn_stamps(self):
        servers = range(self.params.servers)
        logged = [each for server in servers for each in self.fleet.logged_stamps(server)]
        assert len({stamp for _, stamp in logged}) == len(logged)
        assert {board.epoch_of(self.params, stamp) for _, stamp in logged} <= {self.fleet.epoch}
        self.stamps.update(logged)

    def draw_follow(self):
        rng = self.rng
        ranges = list(board.UNFILTERED)
        if self.params.filter_depth and rng.random() < 0.7:
            least = rng.choice([0, 1, 2, board.LARGEST])
            ranges[rng.randrange(4)] = least, max(least, rng.choice([1, 2, board.LARGEST]))
        after_an_epoch = board.cursor_after(self.params, rng.randrange(self.fleet.epoch + 2))
        cursor = rng.choice([0, 0, 0, after_an_epoch, 2**64 - 1, *list(self.stamps.values())[-2:]])
        # A posting key is no reading key.
        key = rng.choice(self.keys)[rng.random() < 0.9]
        return board.Follow(key, cursor, tuple(ranges))

    def draw_post(self, client):
        rng, params = self.rng, self.params
        self.serial += 1
        topic = min(rng.randrange(TOPICS), rng.randrange(TOPICS))
        body = self.serial.to_bytes(4) + rng.randbytes(rng.choice([0, params.max_body - 4]))
        attributes = tuple(rng.choice([0, 1, 2, 3, board.LARGEST]) for _ in range(4))
        cell, lifetime = rng.randrange(params.post_keep + 1), rng.choice([0, 0, 1, 2, 5])
        right = rng.random() < 0.9
        if cell < params.post_keep:
            self.seen["overwritten"] += (client, cell) in self.cells
            self.cells[client, cell] = Kept(
                topic if right else -1, body, attributes, self.fleet.epoch + 1, lifetime
            )
        return board.Upload(cell, self.keys[topic][not right], body, attributes, lifetime)

    def live(self, follow):
        return [
            post
            for post in self.cells.values()
            if post.topic == self.topics.get(follow.key)
            and (not post.lifetime or self.fleet.epoch < post.epoch + post.lifetime)
        ]

    def run_epoch(self):
        fleet, rng, params = self.fleet, self.rng, self.params
        if fleet.epoch and rng.random() < 0.1:
            fleet.restart(fleet.epoch)
            self.seen["restarts"] += 1
        taking_part = []
        for member in fleet.members:
            first = not fleet.epoch
            if first or rng.random() < (0.05 if member.session else 0.6):
                if first or rng.random() < 0.2:
                    member.follows = [self.draw_follow() for _ in member.follows]
                    self.forget_waits(member.number, range(params.follows))
                fleet.attach(member, rng.choice([1, 1, 2, 3]))
                for place, follow in enumerate(member.follows):
                    self.cursors[member.number, place] = follow.cursor
            if fleet.is_due(member) and (first or rng.random() < 0.85):
                count = rng.choice([0, rng.randint(0, params.post_out), params.post_out])
                posts = [self.draw_post(member.number) for _ in range(count)]
                change = None
                if rng.random() < 0.15:
                    change = rng.randrange(params.follows), self.draw_follow()
                    self.forget_waits(member.number, [change[0]])
                    self.cursors[member.number, change[0]] = change[1].cursor
                member.send(posts, change)
                member.loses_mailbox = rng.random() < 0.05
                taking_part.append(member)
        fleet.step()
        return taking_part

    def forget_waits(self, client, places):
        for place in places:
            self.passed_over[client, place] = 0

    def check(self, member):
        """`self.cursors` has those of the session, which pass more than a client is told."""
        params, download, client = self.params, member.download, member.number
        all_waiting = 0
        for place, follow in enumerate(member.follows):
            cursor = self.cursors[client, place]
            later = sorted((self.stamps[post.body], post) for post in self.live(follow))
            later = [(stamp, post) for stamp, post in later if stamp > cursor]
            is_filtered = follow.ranges != board.UNFILTERED
            counted = later[: params.filter_depth] if is_filtered else later
            waiting = [(stamp, post) for stamp, post in counted if matches(post, follow)]
            got = [post for post in download.posts if post.follow == place]
            assert [(post.stamp, post.body, post.attributes) for post in got] == [
                (stamp, post.body, post.attributes) for stamp, post in waiting[: len(got)]
            ]
            if got:
                cursor = got[-1].stamp
            if counted and len(got) == len(waiting):
                cursor = counted[-1][0]
            self.cursors[client, place] = cursor
            assert follow.cursor <= cursor
            if not got and place in download.cursors:
                assert follow.cursor == cursor
                self.seen["reported"] += 1

            left_waiting = waiting and not got
            waited = self.passed_over[client, place] + 1 if left_waiting else 0
            assert waited < math.ceil(params.follows / params.post_in)
            self.passed_over[client, place] = waited
            self.seen["filtered out"] += len(counted) - len(waiting)
            all_waiting += len(waiting)
        assert len(download.posts) == min(params.post_in, all_waiting)
        self.seen["delivered"] += len(download.posts)


def matches(post, follow):
    return all(
        least <= value <= greatest
        for value, (least, greatest) in zip(post.attributes, follow.ranges, strict=True)
    )


def run_world(params, folder, seed):
    with BoardFleet(params, folder) as fleet:
        world = World(fleet, random.Random(seed))
        for _ in range(EPOCHS):
            taking_part = world.run_epoch()
            for member in fleet.members:
                if member in taking_part and member.session:
                    world.check(member)
                elif member.download:
                    assert member.download == ([], 0, {})
    return world.seen


def draw_params(rng):
    slots = rng.choice([0, 0, 1])
    return Params(
        clients=rng.choice([1, 2, 5, 7, 12]),
        servers=rng.choice([1, 2, 3, 5]),
        threads=rng.choice([1, 1, 3]),
        msg_size=rng.choice([64, 80, 272]),
        **dict.fromkeys(("token_out", "token_in", "id_out", "id_in"), slots),
        backlog=1,
        post_out=rng.choice([1, 2, 3]),
        post_in=rng.choice([1, 2, 3, 5]),
        post_keep=rng.choice([1, 3, 8, 37]),
        follows=rng.choice([1, 2, 5, 9]),
        filter_depth=rng.choice([0, 0, 1, 2, 7]),
    )


@pytest.mark.parametrize("simd", _core.available_simd())
def test_the_board_keeps_its_rules(simd, tmp_path_factory, monkeypatch, eager_checkpoints):
    monkeypatch.setenv("TEEMS_SIMD", simd)
    seen = Counter()
    for number in range(int(os.environ.get("TEEMS_BOARD_WORLDS", "10"))):
        seed = f"{simd} {number}"
        params = draw_params(random.Random(seed))
        print(seed, params)
        seen += run_world(params, tmp_path_factory.mktemp("board"), seed)
    assert seen.keys() == {"delivered", "filtered out", "overwritten", "reported", "restarts"}
