"""Groups and tip boxes."""

import json
import random
from dataclasses import replace

import pytest
from board_users import acquainted, grouped, heard, join, kinds
from commands import output, refusal

from pyteems import Group
from pyteems._audit.worlds.stepped_fleet import SMALL_BOARD
from pyteems._client import group_writer, tip_boxes
from pyteems._client.envelope import Envelope
from pyteems._client.group_posts import GroupPost, open_post, seal_post, signed
from pyteems._client.pieces import Piece, Track
from pyteems._formats.board import Upload


@pytest.fixture
def fleet(make_fleet):
    return make_fleet(SMALL_BOARD)


def labels(user):
    with user._store.reading():
        return user.home.groups.labels("1")


def posts(user):
    with user._store.reading():
        return user.home.board.posts("tag < 0")


def forge(user, label, writer, serial, text):
    """Posts as an altered client would, with all the keys that this one has."""
    with user._store.writing():
        piece = Piece(bytes(Envelope.of_text(text)), Track.texts, is_first=True)
        post, (group,) = GroupPost(writer, serial, serial, bytes(piece)), user._store.groups()
        data = signed(post, user.home.keys.signer, group.context, label.generation)
        user.home.board.post("test", 0, Upload(0, label.posting, seal_post(label.secret, data)))


def test_members_talk_under_the_names_that_each_knows(fleet):
    alice, bob, carol = grouped(fleet, "alice", "bob", "carol")
    assert alice.groups() == [Group("team", "plain", "owner", None, ("bob", "carol"), True)]
    assert bob.groups() == [Group("team", "plain", "member", "alice", ("alice", "~carol"), True)]
    alice.send("team", "welcome")
    assert fleet.run_until(lambda: bob.texts() and carol.texts()) <= 3
    content = random.Random(0).randbytes(10_000)
    bob._queue("team", Envelope(content, "notes.bin"))
    fleet.run(2)
    bob.send("team", "thanks")
    fleet.run(10)
    assert heard(alice) == [("bob", "thanks"), ("bob", "notes.bin")]
    assert heard(carol) == [("alice", "welcome"), ("~bob", "thanks"), ("~bob", "notes.bin")]
    assert (carol.read_file(carol.inbox()[2].id), bob.states()) == (content, ["committed"] * 2)
    assert {each["group"] for each in json.loads(output(bob.home.folder, "inbox", "--json"))} == {
        "team"
    }
    assert output(bob.home.folder, "inbox").endswith("[team] alice: welcome\n")
    assert len(bob.history("team")) == 3


def test_a_member_reads_nothing_from_before_it_joined_or_after_it_was_removed(fleet):
    alice, bob, carol = acquainted(fleet, "alice", "bob", "carol")
    alice.create_group("team")
    join(fleet, alice, bob)
    alice.send("team", "before")
    join(fleet, alice, carol)
    alice.send("team", "between")
    fleet.run(6)
    stolen = [label.secret for label in labels(carol)]
    bob.go_offline()
    alice.remove_member("team", "carol")
    alice.send("team", "after")
    fleet.run(8)
    bob.send("team", "written while away")
    bob.go_online()
    fleet.run(16)
    assert (bob.texts(), alice.texts()) == (["before", "between", "after"], ["written while away"])
    assert (carol.texts(), carol.groups()[0].state) == (["between"], "removed")
    opened = [open_post(key, post["body"]) for key in stolen for post in posts(alice) + posts(bob)]
    found = {
        word for word in (b"before", b"between", b"after", b"away") if word in b"".join(opened)
    }
    assert found == {b"between"}
    assert "no longer in" in refusal(carol.home.folder, "send", "team", "hello")
    join(fleet, alice, carol)
    carol.send("team", "back")
    fleet.run_until(lambda: "back" in bob.texts())


def test_nobody_writes_as_another_or_once_removed(fleet):
    alice, bob, carol = grouped(fleet, "alice", "bob", "carol")
    label, own = labels(carol)[-1], carol.home.keys.signer.verify_key
    forge(carol, label, own, 0, "as herself")
    for victim in (alice, bob):
        forge(carol, label, victim.home.keys.signer.verify_key, 9, "as another")
    fleet.run(6)
    alice.remove_member("team", "carol")
    fleet.run(8)
    forge(carol, label, own, 1, "removed")
    fleet.run(8)
    assert (heard(alice), heard(bob)) == ([("carol", "as herself")], [("~carol", "as herself")])


def test_an_absent_member_gets_all_generations_in_order(make_fleet):
    fleet = make_fleet(SMALL_BOARD, post_keep=128)
    alice, bob, carol, dave = grouped(fleet, "alice", "bob", "carol", "dave")
    carol.go_offline()
    texts = iter(map(str, range(100)))
    for change in (alice.remove_member, alice.add_members, alice.remove_member):
        for _ in range(5):
            bob.send("team", next(texts))
        fleet.run(5)
        change("team", "dave")
        fleet.run(6)
    bob.send("team", next(texts))
    fleet.run(6)
    for user in (alice, bob, dave):
        user.go_offline()
    fleet.sync(carol, 30)
    assert (carol.texts(), kinds(carol)) == ([*map(str, range(16))], ["group"])


def test_a_post_that_comes_before_the_roster_is_read_again(fleet):
    alice, bob, carol = acquainted(fleet, "alice", "bob", "carol")
    alice.create_group("team")
    alice.add_members("team", "bob", "carol")
    with alice._store.writing():
        alice._store.run("UPDATE conversations SET blocked = 1 WHERE name = 'team'")
    fleet.run(6)
    for member in (bob, carol):
        member.accept_group("team")
    bob.send("team", "early")
    fleet.run(8)
    assert carol.texts() == []
    alice.unblock("team")
    fleet.run_until(lambda: carol.texts() == alice.texts() == ["early"])


def test_a_reader_is_told_of_a_gap_and_a_file_that_cannot_fit_is_refused(fleet, tmp_path):
    alice, bob = grouped(fleet, "alice", "bob")
    (tmp_path / "large").write_bytes(bytes(30_000))
    assert "must fit" in refusal(alice.home.folder, "send", "team", "--file", tmp_path / "large")
    bob.go_offline()
    for number in range(50):
        alice.send("team", str(number))
    fleet.run(28)
    fleet.sync(bob, 20)
    kept = bob.texts()
    assert (kept, kinds(bob)) == ([*map(str, range(50 - len(kept), 50))], ["group", "gap"])
    assert len(kept) >= 24


def test_leaving_tells_the_owner_and_an_owners_leaving_ends_the_group(fleet):
    alice, bob, carol = grouped(fleet, "alice", "bob", "carol")
    output(bob.home.folder, "group leave", "team")
    fleet.run_until(lambda: carol.groups()[0].members == ("alice",))
    assert (alice.groups()[0].members, labels(bob)) == (("carol",), [])
    alice.remove("team")
    fleet.run_until(lambda: carol.groups()[0].state == "removed")
    assert alice.groups() == []


def test_a_removed_contact_is_out_of_the_group_and_a_taken_name_is_numbered(fleet):
    alice, bob, carol = acquainted(fleet, "alice", "bob", "carol")
    bob.create_group("Team")
    alice.create_group("team")
    alice.add_members("team", "bob", "carol")
    fleet.run(6)
    assert [group.name for group in bob.groups()] == ["Team", "team-2"]
    bob.accept_group("team-2")
    alice.remove("carol")
    alice.send("team", "without her")
    carol.accept_group("team")
    fleet.run(14)
    assert (bob.texts(), carol.texts()) == (["without her"], [])


def test_restored_homes_go_on_in_a_group(fleet):
    alice, bob, carol = users = grouped(fleet, "alice", "bob", "carol")
    for user in (bob, alice):
        copy = user.copy_home()
        user.send("team", f"{user.name} forgets")
        if user is bob:
            alice.remove_member("team", "carol")
            join(fleet, alice, carol)
        fleet.run(8)
        user.restore_home(copy)
        user.send("team", f"{user.name} is back")
        user.go_online()
        fleet.run(24)
    carol.send("team", "hello")
    fleet.run(6)
    assert all("hello" in user.texts() for user in users[:2])
    assert carol.texts()[-3:] == ["bob is back", "alice forgets", "alice is back"]


def test_only_the_owner_announces_and_knows_the_members(fleet):
    alice, bob, _ = grouped(fleet, "alice", "bob", "carol", kind="announce")
    alice.send("team", "news")
    fleet.run_until(bob.texts)
    assert bob.groups() == [Group("team", "announce", "member", "alice", (), False)]
    assert (heard(bob), labels(bob)[-1].posting) == ([("alice", "news")], b"")
    assert "only its owner" in refusal(bob.home.folder, "send", "team", "reply")


def test_anonymous_letters_share_no_key_and_keep_their_order_and_cells(fleet, monkeypatch):
    alice, bob, carol = grouped(fleet, "alice", "bob", "carol", kind="anonymous")
    texts = ["one", "two " * 400, "three"]
    for text in texts:
        bob.send("team", text)
    fleet.run(12)
    assert heard(alice) == heard(carol) == [("~anonymous", text) for text in texts]
    assert (bob.texts(), carol.groups()[0].members) == ([], ())
    anonymous = posts(bob)
    keys = {open_post(labels(bob)[-1].secret, post["body"])[64:96] for post in anonymous}
    assert len(keys - {bob.home.keys.signer.verify_key}) == 3
    bob._queue("alice", Envelope(bytes(60_000), "file"))
    fleet.run_until(lambda: len(alice.inbox()) == 4)
    assert [post["number"] for post in posts(bob)] == [post["number"] for post in anonymous]
    monkeypatch.setattr(group_writer, "ANONYMOUS_EPOCHS", 1 - group_writer._SLACK_EPOCHS)
    fleet.run()
    assert posts(bob) == []


def test_an_anonymous_letter_in_doubt_is_not_sent_again(fleet):
    alice, bob = grouped(fleet, "alice", "bob", kind="anonymous")
    before = fleet.servers.snapshot()
    bob.send("team", "rolled back")
    alice.go_offline()
    fleet.run(4)
    fleet.restart(before)
    bob.go_online(accept_rollback=True)
    fleet.run(4)
    bob.send("team", "withheld")
    bob.loses_bundle = lambda: True
    fleet.run(2)
    bob.lose_link()
    bob.loses_bundle = lambda: False
    bob.send("team", "sent")
    fleet.sync(bob, 8)
    fleet.sync(alice, 6)
    assert (bob.states(), alice.texts()) == (["unconfirmed", "unconfirmed", "committed"], ["sent"])


def test_anyone_can_write_to_a_tip_box_leave_and_be_answered(fleet, monkeypatch):
    desk, *sources = (fleet.user(name) for name in ("desk", "one", "two", "three"))
    box = output(desk.home.folder, "tipbox create", "tips").strip()
    for source in sources[:2]:
        output(source.home.folder, "tipbox open", "paper", f"Write to <{box}>!")
        source.send("paper", f"from {source.name}")
        source._queue("paper", Envelope(b"proof" * 500, "proof.txt"))
        fleet.sync(source, 5)
    monkeypatch.setattr(tip_boxes, "MOST_THREADS", 2)
    fleet.sync(desk, 8)
    assert (desk.inbox()[0].group, desk.texts()[0]) == ("tips-1", "from one")
    assert (desk.contacts(), desk.groups()[0].address, kinds(desk)) == ([], box, ["quota"])
    assert len(desk.inbox()) < 4
    desk.remove("tips-1")
    desk.send("tips-2", "tell me more")
    fleet.sync(desk, 8)
    assert sorted(heard(desk)) == [("~anonymous", "from two"), ("~anonymous", "proof.txt")]
    for source in sources:
        fleet.sync(source, 3)
    assert [heard(source) for source in sources] == [[], [("~holder", "tell me more")], []]
    assert "one of its threads" in refusal(desk.home.folder, "send", "tips", "hello")


def test_bad_words_from_a_contact_or_a_member_stop_nothing(fleet):
    alice, bob = grouped(fleet, "alice", "bob")
    rng, label = random.Random(0), labels(alice)[-1]
    with alice._store.writing():
        (pair,), (group,) = alice._store.pairs(), alice._store.groups()
        for size in (1, 137, 138, 300):
            junk = bytes([rng.randrange(4)]) + rng.randbytes(23) + b"\0\0" + rng.randbytes(size)
            alice._store.add_letter(pair.number, Envelope(junk), True, is_control=True)
        for key in (label.posting, pair.posting, pair.hellos):
            alice.home.board.post("test", 0, Upload(0, key, b"\1" + rng.randbytes(500)))
        signer = bob.home.keys.signer
        for serial, frame in enumerate((b"", b"\2", b"\3" + rng.randbytes(50), b"\0rest")):
            post = GroupPost(signer.verify_key, serial, 0, frame)
            body = seal_post(label.secret, signed(post, signer, group.context, label.generation))
            alice.home.board.post("test", 0, Upload(0, label.posting, body))
    alice.send("team", "still here")
    fleet.run(12)
    assert (bob.texts(), alice.texts()) == (["still here"], [])
    assert all(group.name.isprintable() for group in bob.groups())


def test_group_commands_name_what_is_wrong(fleet, make_fleet):
    alice, bob = grouped(fleet, "alice", "bob")
    alice.add("carol", fleet.user("carol").address)
    for user, words, cause in (
        (alice, ("group create", "bob"), "is taken"),
        (alice, ("group create", " "), "1 to 40"),
        (alice, ("group add", "team", "carol"), "has not connected"),
        (alice, ("group add", "team", "team"), "not a contact"),
        (alice, ("group add", "bob", "bob"), "no group named"),
        (alice, ("group remove", "team", "carol"), "is not in"),
        (alice, ("add", "team", fleet.user("dave").address), "taken by a group"),
        (alice, ("verify", "team"), "not a contact"),
        (alice, ("tipbox open", "x", bob.address), "not a tip box"),
        (bob, ("group remove", "team", "alice"), "only the owner"),
        (make_fleet().user("u"), ("group create", "team"), "needs a fleet with a board"),
    ):
        assert cause in refusal(user.home.folder, *words)
    assert output(bob.home.folder, "group list").split() == ["team", "plain", "member", "alice"]
    listed = json.loads(output(alice.home.folder, "group list", "--json"))
    assert replace(Group(**listed[0]), members=("bob",)) == alice.groups()[0]


def test_an_anonymous_letter_overwrites_nothing_that_a_member_could_read(fleet):
    alice, bob = grouped(fleet, "alice", "bob")
    bob.open_tip_box("desk", alice.create_tip_box("tips"))
    for number in range(40):
        bob.send("team", str(number))
    fleet.run(24)
    signed_posts = [post["number"] for post in posts(bob)]
    for _ in range(4):
        bob.send("desk", "a tip")
    fleet.run(14)
    assert [post["number"] for post in posts(bob) if not post["once"]] == signed_posts
    assert alice.texts().count("a tip") == 4
    assert "must fit" in refusal(bob.home.folder, "send", "desk", "one more")
