"""Two contacts on a board."""

import random
import time
from dataclasses import replace

import pytest
from board_users import acquainted, kinds
from commands import output, refusal

from pyteems import Contact
from pyteems._audit.worlds.stepped_fleet import SMALL_BOARD
from pyteems._audit.worlds.user import introduce
from pyteems._client.address import parse_address
from pyteems._client.board_limits import piece_bytes
from pyteems._client.envelope import Envelope
from pyteems._formats.board import Delivered, Download, places_passed


@pytest.fixture
def fleet(make_fleet):
    return make_fleet(SMALL_BOARD)


def send_file(user, name, size):
    content = random.Random(size).randbytes(size)
    return user._queue(name, Envelope(content, "file.bin")), content


def test_strangers_who_are_never_online_together_meet_and_talk(fleet):
    alice, bob = fleet.user("alice"), fleet.user("bob")
    alice.add("bob", bob.address, note="It is Alice")
    alice.send("bob", "hello")
    fleet.sync(alice, 2)
    fleet.sync(bob, 2)
    assert bob.contacts() == [Contact(None, alice.address, "waiting", note="It is Alice")]
    assert not any(bob.bundles[-1])
    bob.add("alice", alice.address)
    bob.send("alice", "who is it?")
    fleet.sync(bob, 2)
    fleet.sync(alice, 5)
    assert (alice.texts(), alice.states()) == (["who is it?"], ["committed"])
    fleet.sync(bob, 4)
    fleet.sync(alice, 2)
    assert (bob.texts(), alice.states(), bob.states()) == (["hello"], *[["delivered"]] * 2)


@pytest.mark.parametrize("seed", range(3))
def test_letters_arrive_once_and_in_order_whatever_is_lost(make_fleet, seed):
    rng, fleet = random.Random(seed), make_fleet(SMALL_BOARD, seed=seed, servers=1 + seed % 2)
    users = alice, bob = fleet.user("alice"), fleet.user("bob")
    introduce(alice, bob)
    sent = {alice: [], bob: []}
    for step in range(60):
        one, other = rng.sample(users, 2)
        one.loses_bundle = lambda: rng.random() < 0.3
        sent[other].append(f"{step} " + "x" * rng.choice([0, 0, 3000]))
        one.send(other.name, sent[other][-1])
        if rng.random() < 0.3:
            one.go_offline() if one.session else one.go_online()
        if rng.random() < 0.05:
            fleet.restart()
        fleet.run(rng.randrange(3))
    for user in users:
        user.go_offline()
        user.go_online()
    fleet.run_until(lambda: set(alice.states() + bob.states()) == {"delivered"})
    assert {user: user.texts() for user in users} == sent
    assert kinds(alice) == kinds(bob) == []


def test_a_text_overtakes_a_file_which_can_be_cancelled(fleet):
    alice, bob = acquainted(fleet, "alice", "bob")
    first, _ = send_file(alice, "bob", 100_000)
    _, content = send_file(alice, "bob", 20_000)
    fleet.run(5)
    alice.send("bob", "urgent")
    assert fleet.run_until(bob.texts) <= 3
    assert [transfer.contact for transfer in bob.transfers()] == ["alice"]
    alice.cancel(first)
    assert fleet.run_until(lambda: len(bob.inbox()) == 2) <= 20_000 / 2 / 770 + 5
    assert (bob.read_file(bob.inbox()[1].id), bob.transfers()) == (content, [])


def test_what_fits_waits_for_an_absent_reader_who_blocks_nobody_else(fleet):
    alice, bob, carol = acquainted(fleet, "alice", "bob", "carol")
    bob.go_offline()
    sizes = 15_000, 100_000
    files = [send_file(alice, "bob", size)[1] for size in sizes]
    fleet.run(30)
    alice.send("bob", "behind a file that fills the cells")
    alice.send("carol", "long " * 1000)
    fleet.run_until(carol.texts)
    assert alice.states()[:3] == ["committed", "queued", "committed"]
    alice.go_offline()
    fleet.sync(bob, 20)
    assert [letter.size for letter in bob.inbox()] == [15_000, 34]
    alice.go_online()
    bob.go_online()
    fleet.run_until(lambda: len(bob.inbox()) == 3)
    assert [bob.read_file(letter.id) for letter in bob.inbox() if letter.file_name] == files


def test_without_receipts_nothing_answers_and_old_letters_give_way(fleet):
    alice, bob = acquainted(fleet, "alice", "bob")
    assert output(bob.home.folder, "receipts", "alice", "off") == "receipts are off\n"
    fleet.run(6)
    bob.bundles.clear()
    alice.send("bob", "first")
    fleet.run(6)
    assert (bob.texts(), alice.states()) == (["first"], ["committed"])
    assert not any(map(any, bob.bundles))
    with pytest.raises(ValueError, match="must fit in your free cells"):
        send_file(alice, "bob", 30_000)
    bob.go_offline()
    for number in range(40):
        alice.send("bob", str(number))
    fleet.run(24)
    fleet.sync(bob, 20)
    kept = bob.texts()[1:]
    assert (kept, kinds(bob)) == ([str(number) for number in range(40)][-len(kept) :], ["gap"])
    assert 24 <= len(kept) < 32
    bob.set_receipts("alice", True)
    bob.go_online()
    fleet.run(6)
    alice.send("bob", "last")
    fleet.run_until(lambda: alice.states()[-1] == "delivered")


def test_without_receipts_a_contact_gets_one_hello_an_hour(fleet, monkeypatch):
    alice, bob = acquainted(fleet, "alice", "bob")
    bob.set_receipts("alice", False)
    for expected in ("connected", "requested"):
        alice.remove("bob")
        alice.add("bob", bob.address)
        fleet.run(14)
        assert alice.contacts()[0].state == expected
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    fleet.run_until(lambda: alice.contacts()[0].state == "connected")


def test_a_blocked_or_full_contacts_letters_wait_with_it(fleet):
    alice, bob = acquainted(fleet, "alice", "bob")
    for stop, go_on in (
        (lambda: bob.block("alice"), lambda: bob.unblock("alice")),
        (lambda: bob.set_quota("alice", 1), lambda: bob.set_quota("alice", 10**6)),
    ):
        stop()
        alice.send("bob", "waits")
        fleet.run(8)
        assert alice.states()[-1] == "committed"
        go_on()
        fleet.run_until(lambda: alice.states()[-1] == "delivered")
    assert (bob.texts(), kinds(bob)) == (["waits"] * 2, ["quota"])


def test_a_removed_contact_can_be_added_again_and_a_dropped_request_accepted(fleet):
    alice, bob = acquainted(fleet, "alice", "bob")
    alice.send("bob", "before")
    fleet.run(8)
    for turn in range(3):
        bob.remove("alice")
        alice.send("bob", f"meanwhile {turn}")
        fleet.run(turn)
        bob.add("alice", alice.address)
        fleet.run_until(bob.texts)
        assert bob.texts() == [f"meanwhile {turn}"]
        fleet.run(6)
    carol = fleet.user("carol")
    carol.add("bob", bob.address)
    carol.go_online()
    fleet.run(4)
    bob.remove(carol.address)
    bob.add("carol", carol.address)
    bob.send("carol", "after all")
    fleet.run_until(carol.texts)


def test_a_renewed_address_loses_strangers_and_keeps_contacts(fleet):
    alice, bob = acquainted(fleet, "alice", "bob")
    carol, old, copy = fleet.user("carol"), alice.address, bob.copy_home()
    assert output(alice.home.folder, "address", "--renew").strip() == alice.address != old
    fleet.run(4)
    carol.add("alice", old)
    fleet.sync(carol, 4)
    assert len(alice.contacts()) == 1
    carol.readdress("alice", alice.address)
    fleet.sync(carol, 4)
    assert alice.contacts()[1] == Contact(None, carol.address, "waiting")
    bob.restore_home(copy)
    bob.send("alice", "under new keys")
    bob.go_online()
    fleet.run_until(alice.texts)
    assert (kinds(alice), kinds(bob)[0]) == (["keys"], "restored")


def test_a_rollback_loses_and_repeats_no_letter(fleet):
    alice, bob = acquainted(fleet, "alice", "bob")
    before = fleet.servers.snapshot()
    alice.send("bob", "read")
    fleet.run_until(bob.texts)
    bob.go_offline()
    alice.send("bob", "unread")
    fleet.run(4)
    fleet.restart(before)
    alice.send("bob", "later")
    for user in (alice, bob):
        user.go_online(accept_rollback=True)
    fleet.run_until(lambda: set(alice.states()) == {"delivered"})
    assert bob.texts() == ["read", "unread", "later"]


def test_a_cell_that_one_contact_has_read_is_not_used_for_another(fleet):
    alice, bob, carol = acquainted(fleet, "alice", "bob", "carol")
    cells = {bob: set(), carol: set()}
    for reader in (bob, carol, bob, carol):
        alice.send(reader.name, "hello")
        fleet.run(2)
        with alice._store.reading():
            cells[reader] |= {post["cell"] for post in alice.home.board.posts("serial NOT NULL")}
        fleet.run_until(lambda: set(alice.states()) == {"delivered"})
    assert [len(used) for used in (*cells.values(), cells[bob] | cells[carol])] == [1, 1, 2]


@pytest.mark.parametrize("msg_size", [512, 1024, 8192])
def test_the_longest_note_and_piece_fit_in_a_post(make_fleet, msg_size):
    fleet = make_fleet(SMALL_BOARD, msg_size=msg_size)
    alice, bob = fleet.user("alice"), fleet.user("bob")
    alice.add("bob", bob.address, note="n" * 160)
    bob.add("alice", alice.address)
    alice.send("bob", text := "x" * 3 * piece_bytes(fleet.params, "pair"))
    alice.go_online()
    bob.go_online()
    fleet.run_until(lambda: bob.texts() == [text])


def test_what_cannot_be_a_contact_is_refused_with_its_cause(make_fleet):
    board, token = make_fleet(SMALL_BOARD, follows=8, clients=8), make_fleet()
    alice, other = board.user("alice"), token.user("other")
    address = parse_address(alice.address)
    for home, text, cause in (
        (alice, alice.address, "your own"),
        (alice, other.address, "which has no board"),
        (other, alice.address, "which has a board"),
        (alice, replace(address, key=bytes(32)), "not a usable"),
        (alice, alice.address[:-1], "114 characters instead of 115"),
        (alice, alice.address.replace("teems2", "teems3"), "newer version"),
        (
            make_fleet(SMALL_BOARD, seed=1, msg_size=256).user("u"),
            alice.address,
            "msg_size of at least",
        ),
    ):
        assert cause in refusal(home.home.folder, "add", "x", text)
    for number in range(5):
        alice.add(str(number), board.user(f"user{number}").address)
    assert "room for 5 contacts" in refusal(alice.home.folder, "group create", "team")
    assert "needs a fleet with a board" in refusal(other.home.folder, "address", "--renew")


@pytest.mark.parametrize(
    ("served", "turns", "passed"),
    [([3], (0, 4), set(range(12))), ([9, 2], (7, 3), {7, 8, 10, 11, 0, 1}), ([0, 1], (0, 2), set()),
     ([5, 5], (1, 6), set(range(12)) - {5})],
)  # fmt: skip
def test_a_follow_that_the_turn_has_passed_had_nothing_waiting(served, turns, passed):
    download = Download([Delivered(place, 1, (), b"") for place in served], turns[1], {})
    assert places_passed(SMALL_BOARD, download, turns[0]) == passed


def test_with_one_slot_letters_and_receipts_take_turns(make_fleet):
    fleet = make_fleet(SMALL_BOARD, post_out=1)
    alice, bob, carol = acquainted(fleet, "alice", "bob", "carol")
    for _ in range(20):
        alice.send("bob", "out")
        carol.send("alice", "in")
    fleet.run(16)
    assert (bob.texts()[:5], carol.states()[:5]) == (["out"] * 5, ["delivered"] * 5)
