"""What a client does for any application on the board."""

import time
from dataclasses import replace

import pytest
from commands import refusal

from pyteems._audit.worlds.stepped_fleet import SMALL_BOARD
from pyteems._client import board_handler
from pyteems._client.board_app import BoardApp
from pyteems._formats.board import Follow, Upload
from pyteems._formats.topic import label_keys

LABELS = [label_keys(bytes([n]) * 16, bytes([n]) * 16) for n in range(3)]


@pytest.fixture
def got(monkeypatch):
    """The tags and bodies that arrive, at anyone."""
    posts = []

    class Reader(BoardApp):
        owner = "test"

        def receive(self, tag, post):
            posts.append((tag, post.body.decode()))

    monkeypatch.setattr(board_handler, "APPS", [Reader])
    return posts


@pytest.fixture
def fleet(make_fleet):
    return make_fleet(replace(SMALL_BOARD, post_keep=4))


def follow(user, label):
    with user._store.writing():
        user._home.board.follow("test", label, Follow(LABELS[label][1]))


def post(user, label, text, **options):
    with user._store.writing():
        upload = Upload(0, LABELS[label][0], text.encode())
        return user._home.board.post("test", label, upload, **options)


def state(user, number):
    with user._store.reading():
        return user._home.board.state(number)


def test_posts_arrive_once_across_visits_changes_and_crashes(fleet, got):
    writer, reader = fleet.user("writer"), fleet.user("reader")
    follow(reader, 0)
    numbers = [post(writer, label, "first") for label in (0, 1)]
    fleet.sync(writer, 2)
    assert [state(writer, number) for number in numbers] == ["committed"] * 2
    reader.go_online()
    fleet.run(2)
    with reader._store.writing():
        reader.home.board.unfollow("test", 0)
    follow(reader, 1)  # In the same place.
    post(writer, 0, "unfollowed")
    writer.go_online()
    fleet.run(4)
    fleet.restart()
    fleet.sync(reader, 3)
    assert got == [(0, "first"), (1, "first")]


def test_a_damaged_mailbox_in_the_spool_is_fetched_again(fleet, got, monkeypatch):
    writer, reader = fleet.user("writer"), fleet.user("reader")
    follow(reader, 0)
    post(writer, 0, "hello")
    fleet.sync(writer, 2)
    reader.go_online()
    with monkeypatch.context() as patch:
        patch.setattr(reader.home.spool, "read", lambda _: None)
        fleet.run()
    fleet.run(3)
    assert got == [(0, "hello")]


@pytest.mark.usefixtures("got")
def test_the_oldest_post_that_is_not_pinned_gives_way(fleet):
    writer = fleet.user("writer")
    numbers = [post(writer, 0, "", pinned=pinned) for pinned in (True, False, False, True)]
    assert post(writer, 0, "nothing has left yet") is None
    fleet.sync(writer, 3)
    post(writer, 0, "")
    assert [state(writer, number) for number in numbers] == ["committed", None, *["committed"] * 2]


@pytest.mark.parametrize("how", ["lose_link", "go_offline"])
def test_a_post_for_once_is_sent_again_only_if_it_is_known_not_to_have_appeared(fleet, got, how):
    writer = fleet.user("writer")
    follow(writer, 0)
    late = post(writer, 0, "late", once=True)
    writer.loses_bundle = lambda: len(writer.bundles) == 1
    writer.go_online()
    fleet.run(4)
    prepared = post(writer, 0, "prepared", once=True)
    fleet.run()
    writer.leave()
    fleet.run()
    fleet.sync(writer, 2)
    doubtful = post(writer, 0, "doubtful", once=True)
    writer.loses_bundle = lambda: True
    writer.go_online()
    getattr(writer, how)()
    writer.loses_bundle = lambda: False
    fleet.sync(writer, 4)
    assert got == [(0, "late"), (0, "prepared")]
    states = [state(writer, number) for number in (late, prepared, doubtful)]
    assert states == ["committed", "committed", "unconfirmed"]


def test_a_rollback_repeats_only_what_it_lost_and_at_most_hourly(fleet, got, monkeypatch):
    user = fleet.user("user")
    follow(user, 0)
    post(user, 0, "shared")
    fleet.sync(user, 3)
    before = fleet.servers.snapshot()
    fleet.restart()
    post(user, 0, "lost")
    once = post(user, 1, "lost for good", once=True)
    for expected in (["shared", "lost"], ["lost"], []):
        user.go_online(accept_rollback=True)
        fleet.run(8)
        assert [text for _, text in got] == expected
        got.clear()
        fleet.restart(before)
    assert state(user, once) == "unconfirmed"
    later = time.time() + 3601
    user.go_online(accept_rollback=True)
    monkeypatch.setattr(time, "time", lambda: later)
    fleet.run(8)
    assert got == [(0, "lost")]


def test_a_paced_client_takes_part_in_every_fifth_epoch(fleet, got):
    user = fleet.user("user")
    follow(user, 0)
    user.go_online(pace=5)
    post(user, 0, "hello")
    fleet.run(20)
    assert (len(user.bundles), got) == (5, [(0, "hello")])


def test_a_pace_needs_a_board(make_fleet):
    assert "needs a board" in refusal(make_fleet().user("alice").home.folder, "sync", "--pace", 2)
