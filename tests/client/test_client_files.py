"""Large files, and texts that overtake them."""

import json
import random

import pytest
from commands import output, refusal

from pyteems._client import conversation
from pyteems._client.envelope import MAX_FILE_BYTES, Envelope
from pyteems._client.pieces import PIECE_BYTES, Piece, Track


@pytest.fixture
def fleet(make_fleet):
    return make_fleet(msg_size=2048, backlog=8)


def send_file(user, name, size):
    path = user.home.folder.parent / name
    path.write_bytes(random.Random(name).randbytes(size))
    user.send_file("bob", path)
    return path.read_bytes()


def arrived(user):
    return [letter.file_name or letter.text for letter in user.inbox()]


def test_texts_overtake_files_and_each_keep_their_order(fleet):
    alice, bob = fleet.friends()
    contents = [send_file(alice, "large", 60_000), send_file(alice, "small", 1)]
    fleet.run(12)
    alice.send("bob", "long " * 1000)
    alice.send("bob", "short")
    assert fleet.run_until(lambda: len(bob.inbox()) == 2) <= 16
    fleet.run_until(lambda: set(alice.states()) == {"delivered"})
    assert arrived(bob) == ["long " * 1000, "short", "large", "small"]
    assert [letter.path.read_bytes() for letter in bob.inbox()[2:]] == contents


def test_the_largest_file_passes_through_the_store_in_pieces(fleet):
    alice, bob = fleet.friends()
    content, sender, receiver = send_file(alice, "f", MAX_FILE_BYTES), alice._store, bob._store
    with sender.writing(), receiver.writing():
        while outbound := sender.next_piece(1, True, PIECE_BYTES - 1):
            sender.piece_written(outbound, 1)
            arrival = receiver.add_piece(1, Piece.from_frame(bytes(outbound.piece)))
    assert arrival.envelope.content == content


def test_both_sides_see_progress_and_the_time_left(fleet):
    alice, bob = fleet.friends()
    alice.session_handler.pace.period_ms = bob.session_handler.pace.period_ms = 1000
    send_file(alice, "photo", 100_000)
    fleet.run(40)
    (leaving,), (arriving,) = alice.transfers(), bob.transfers()
    assert (leaving.id, arriving.id, arriving.file_name) == (1, None, "photo")
    assert 20_000 < arriving.done <= leaving.done < leaving.size == arriving.size == 100_000
    assert output(alice.home.folder, "transfers").startswith("id 1  to bob: photo, 97.7 KiB, ")
    assert json.loads(output(bob.home.folder, "transfers", "--json"))[0]["done"] == arriving.done
    assert fleet.run_until(bob.inbox) == pytest.approx(arriving.seconds_left, rel=0.15)
    assert alice.transfers() == bob.transfers() == []


@pytest.mark.parametrize("epochs", [0, 12])
def test_a_cancelled_file_leaves_nothing_and_the_next_arrives(fleet, epochs):
    alice, bob = fleet.friends()
    send_file(alice, "mistake", 60_000)
    fleet.run(epochs)
    assert len(bob.transfers()) == bool(epochs)
    output(alice.home.folder, "cancel", 1)
    fleet.run(16)
    assert alice.transfers() == bob.transfers() == []
    send_file(alice, "meant", 5000)
    fleet.run_until(lambda: alice.states() == ["cancelled", "delivered"])
    assert arrived(bob) == ["meant"]
    assert "already left" in refusal(alice.home.folder, "cancel", 2)
    assert "not yours" in refusal(bob.home.folder, "cancel", 1)
    assert "no letter 9" in refusal(bob.home.folder, "cancel", 9)


@pytest.fixture
def unannounced(monkeypatch):
    """Every client looks like one of version 1."""
    monkeypatch.setattr(conversation, "announcing_cell", lambda cell, _: cell)


@pytest.mark.usefixtures("unannounced")
def test_a_contact_of_version_1_gets_only_what_it_can_read(fleet, monkeypatch, tmp_path):
    monkeypatch.setattr(Piece, "from_frame", None)
    alice, bob = fleet.friends()
    send_file(alice, "file", 30_000)
    alice.send("bob", "text")
    fleet.run(2)
    assert "too old" in refusal(alice.home.folder, "cancel", 1)
    fleet.run_until(lambda: len(bob.inbox()) == 2)
    assert arrived(bob) == ["file", "text"]
    (tmp_path / "large").write_bytes(bytes(2**20 + 1))
    assert "upgrade" in refusal(alice.home.folder, "send", "bob", "--file", tmp_path / "large")


def test_a_large_file_waits_until_the_contact_upgrades(fleet, monkeypatch):
    alice, bob = fleet.user("alice"), fleet.user("bob")
    alice.add("bob", bob.address)
    bob.add("alice", alice.address)
    send_file(alice, "large", 2**20 + 1)
    send_file(alice, "small", 1)
    alice.send("bob", "text")
    with monkeypatch.context() as patch:
        patch.setattr(conversation, "announcing_cell", lambda cell, _: cell)
        alice.go_online()
        bob.go_online()
        fleet.run(30)
    assert (arrived(bob), bob.transfers()) == (["text"], [])
    assert [notice.kind for notice in alice.notices()] == ["outdated"]
    bob.send("alice", "upgraded")
    fleet.run_until(bob.transfers)


def test_a_letter_that_began_unframed_ends_whole_and_in_order(fleet, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(conversation, "announcing_cell", lambda cell, _: cell)
        alice, bob = fleet.friends()
        alice.send("bob", "long " * 12_000)
        content = send_file(alice, "file", 5000)
        alice.send("bob", "short")
        fleet.run(6)
    fleet.run_until(lambda: set(alice.states()) == {"delivered"})
    assert arrived(bob) == ["long " * 12_000, "short", "file"]
    assert (bob.read_file(3), bob.conversation().generation) == (content, 0)


@pytest.mark.parametrize(
    "data", [b"short", bytes(Envelope(bytes(500)))[:40], b"\xff" * 100], ids=len
)
def test_a_piece_that_cannot_start_a_letter_is_malformed(fleet, data):
    store = fleet.user("alice").home.store
    with store.writing(), pytest.raises(ValueError, match=r"envelope|size"):
        store.add_piece(1, Piece(data, Track.texts, is_first=True))
