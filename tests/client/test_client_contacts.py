"""Keeping the list of contacts, and deleting letters."""

import json
import time
from dataclasses import replace

import pytest
from commands import on_disk, output, refusal

from pyteems._audit.worlds.user import introduce
from pyteems._client.lease import Lease
from pyteems._errors import InputError
from pyteems._formats.durations import parse_duration


def exchange(fleet, alice, bob, tmp_path):
    (tmp_path / "covert plan").write_text("covert content")
    alice.send("bob", "covert text")
    alice.send_file("bob", tmp_path / "covert plan")
    bob.send("alice", "covert answer")
    fleet.run_until(lambda: set(alice.states() + bob.states()) == {"delivered"}, 400)


def test_a_request_carries_its_note(fleet):
    alice, bob = fleet.user("alice"), fleet.user("bob")
    for note in ("é" * 81, "two\nlines", "\udcff"):
        assert "one line" in refusal(alice.home.folder, "add", "bob", bob.address, "--note", note)
    output(alice.home.folder, "add", "bob", bob.address, "--note", "é" * 80)
    fleet.sync(alice, 8)
    fleet.sync(bob, 1)
    assert [(one.state, one.note) for one in bob.contacts()] == [("waiting", "é" * 80)]
    assert output(bob.home.folder, "contacts").endswith(f"note: {'é' * 80}\n")
    bob.add("alice", alice.address)
    assert bob.contacts()[0].state == "connected", "the note must not displace the hello"


def test_a_request_can_be_removed(fleet):
    alice, bob = fleet.user("alice"), fleet.user("bob")
    bob.block(alice.address)
    output(bob.home.folder, "remove", alice.address)
    assert bob.contacts() == []
    assert "no contact or request" in refusal(bob.home.folder, "remove", alice.address)


def test_a_renamed_contact_keeps_its_letters(fleet, tmp_path):
    alice, bob = fleet.friends()
    bob.add("carol", fleet.user("carol").address)
    exchange(fleet, alice, bob, tmp_path)
    assert "is taken" in refusal(bob.home.folder, "rename", "alice", "Carol")
    output(bob.home.folder, "rename", "alice", "Alice")
    output(bob.home.folder, "rename", "ALICE", "Ms Jones")
    assert [letter.contact for letter in bob.history("ms jones")] == ["Ms Jones"] * 3


def test_a_removed_contact_leaves_no_trace_and_can_be_added_again(make_fleet, tmp_path):
    fleet = make_fleet(lease=Lease(1000, 16))
    alice, bob = fleet.friends()
    exchange(fleet, alice, bob, tmp_path)
    traces = b"covert", b"alice", alice.home.address.key
    assert all(trace in on_disk(bob.home.folder) for trace in traces)
    bob.send("alice", "covert, and in flight")
    fleet.run(2)
    output(bob.home.folder, "remove", "alice")
    fleet.run(4)
    assert (bob.contacts(), bob.inbox(), bob.outbox()) == ([], [], [])
    assert not any(trace in on_disk(bob.home.folder) for trace in traces)
    bob.add("alice", alice.address)
    assert bob.send("alice", "again") == 5
    alice.send("bob", "welcome back")
    fleet.run_until(lambda: bob.texts() == ["welcome back"] and "again" in alice.texts())


def test_a_new_address_keeps_the_letters_and_loses_the_mark(fleet, tmp_path):
    alice, bob = fleet.friends()
    exchange(fleet, alice, bob, tmp_path)
    bob.verify("alice", alice.safety_number("bob"))
    alice.go_offline()
    bob.send("alice", "undelivered")
    fleet.run(2)
    anew = fleet.user("anew")
    assert "readdress" in refusal(bob.home.folder, "add", "alice", anew.address)
    output(bob.home.folder, "readdress", "alice", anew.address)
    anew.add("bob", bob.address)
    anew.go_online()
    fleet.run_until(lambda: anew.texts() == ["undelivered"])
    assert [(one.name, one.address, one.verified) for one in bob.contacts()] == [
        ("alice", anew.address, False)
    ]
    assert bob.inbox()[1].path.read_text() == "covert content"


def test_a_safety_number_matches_only_with_nobody_in_between(fleet):
    alice, bob = fleet.friends()
    number = output(alice.home.folder, "verify", "bob").split()
    assert [len(group) for group in number] == [5] * 12
    assert "60 digits" in refusal(bob.home.folder, "verify", "alice", *number[1:])
    assert output(bob.home.folder, "verify", "alice", *number) == "verified\n"
    assert json.loads(output(bob.home.folder, "contacts", "--json"))[0]["verified"] is True
    output(bob.home.folder, "verify", "alice", "--clear")
    bob.readdress("alice", str(replace(alice.home.address, key=fleet.user("m").home.address.key)))
    assert "not your safety number" in refusal(bob.home.folder, "verify", "alice", *number)
    assert not bob.contacts()[0].verified


def test_a_deleted_conversation_is_off_the_disk_and_goes_on(fleet, tmp_path):
    alice, bob = fleet.friends()
    exchange(fleet, alice, bob, tmp_path)
    bob.send("alice", "still sent")
    output(bob.home.folder, "delete", "alice")
    assert (bob.history("alice"), bob.quota("alice")[0]) == ([], 0)
    assert b"covert" not in on_disk(bob.home.folder)
    alice.send("bob", "later")
    fleet.run_until(lambda: bob.inbox(after=4) and "still sent" in alice.texts())


def test_a_deleted_letter_that_is_sent_again_stays_deleted(fleet):
    alice, bob = fleet.friends()
    alice.send("bob", "once")
    copy = alice.copy_home()
    fleet.run_until(lambda: alice.states() == ["delivered"])
    bob.delete("alice")
    alice.restore_home(copy)
    alice.go_online()
    fleet.run_until(lambda: alice.states() == ["delivered"])
    assert bob.inbox() == []


@pytest.mark.parametrize("is_online", [False, True])
def test_letters_disappear_on_both_sides(fleet, tmp_path, monkeypatch, is_online):
    def wait(seconds):
        later = time.time() + seconds
        monkeypatch.setattr(time, "time", lambda: later)

    alice, bob = fleet.user("alice"), fleet.user("bob")
    introduce(alice, bob)
    alice.send("bob", "from before")
    assert output(alice.home.folder, "expire", "bob", "2h").endswith("after 2 hours\n")
    alice.send("bob", "covert, and waiting")
    wait(3 * 3600)
    alice.go_online()
    bob.go_online()
    exchange(fleet, alice, bob, tmp_path)
    wait(3600)
    assert len(alice.history("bob")) == len(bob.history("alice")) == 5
    wait(3601)
    if is_online:
        fleet.run()
        assert b"covert" not in on_disk(alice.home.folder)
    assert [letter.text for letter in alice.history("bob")] == ["from before"]
    assert {letter.text for letter in bob.history("alice")} == {"from before", "covert answer"}
    assert not list((bob.home.folder / "downloads").iterdir())
    assert output(alice.home.folder, "expire", "bob", "OFF") == "new letters are kept\n"


def test_spans_of_time():
    spans = {"30s": 30, "10 min": 600, "1.5H": 5400, "2 hrs": 7200, "7 Days": 604800, "1w": 604800}
    assert {text: parse_duration(text) for text in spans} == spans
    for text in ("", "5", "-1d", "1 month", "5ms", "1,5h", "d"):
        with pytest.raises(InputError, match="no span of time"):
            parse_duration(text)
