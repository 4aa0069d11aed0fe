"""`teems user` and the chat, on homes whose fleet runs in memory."""

import asyncio
import json
import socket
import sqlite3
import stat
from dataclasses import replace

import pytest
from commands import refusal, user
from textual.widgets import Input

from pyteems._client import enrolment
from pyteems._client.chat import Chat
from pyteems._client.home import online_lock
from pyteems._client.session import Delivery, Joined, Mailbox
from pyteems._client.session_handler import SessionHandler
from pyteems._formats.bundles import bundle_body

HOSTILE = "\x1b]0;owned\x07\x1b[2J[bold red]\x9b\u202e[/nonsense]\nalice: forged"


def test_a_letter_through_its_three_states(fleet):
    alice, bob = fleet.friends()
    bob.go_offline()
    assert user(alice.home.folder, "send", "BOB", HOSTILE).exit_code == 0
    states = [user(alice.home.folder, "outbox").stdout.split()[2]]
    fleet.run(12)
    states.append(user(alice.home.folder, "outbox").stdout.split()[2])
    fleet.sync(bob, 6)
    states.append(json.loads(user(alice.home.folder, "outbox", "--json").stdout)[0]["state"])
    assert states == ["queued", "committed", "delivered"]
    as_json, plain = (user(bob.home.folder, "inbox", *flag).stdout for flag in (["--json"], []))
    assert [(one["from"], one["text"]) for one in json.loads(as_json)] == [("alice", HOSTILE)]
    assert (as_json + plain).replace("\n", "").isprintable()
    assert plain.endswith("\n    alice: forged\n")
    assert user(bob.home.folder, "inbox", "--after", 1, "--json").stdout == "[]\n"
    assert user(bob.home.folder, "contacts").stdout.split() == ["alice", "connected", alice.address]


def test_a_quota_is_shown_and_set_and_its_notice_is_listed(fleet):
    alice, bob = fleet.friends()
    home = bob.home.folder
    assert user(home, "quota", "alice").stdout == "0 B of 256.0 MiB\n"
    for size, meant in [("1.5GiB", 3 << 29), ("500 mb", 5 * 10**8), ("2M", 2 << 20), ("1", 1)]:
        assert user(home, "quota", "alice", size).exit_code == 0
        assert bob.quota("alice") == (0, meant)
    for size in ("-1", "1,000", "1.000", "much", "9999999999T"):
        assert "size" in refusal(home, "quota", "alice", size)
    for text, done in [("fits", bob.inbox), ("waits", bob.notices)]:
        alice.send("bob", text)
        fleet.run_until(done)
    assert user(home, "quota", "alice", "1K").stdout == "260 B of 1.0 KiB\n"
    fleet.run_until(lambda: len(bob.inbox()) == 2)
    shown = user(home, "inbox")
    assert [line.split()[2] for line in shown.output.splitlines()] == [
        "alice:",
        "notice:",
        "alice:",
    ]
    assert "notice: alice has filled" in shown.stderr == user(home, "notices").stdout
    assert user(home, "inbox", "--after", 1).output == shown.output.split("\n", 1)[1]
    assert user(home, "inbox", "--after", 2).output == ""
    (notice,) = json.loads(user(home, "notices", "--json").stdout)
    assert (notice["kind"], notice["contact"]) == ("quota", "alice")
    assert user(home, "notices", "--after", notice["id"]).output == ""


def test_bad_input_is_refused_and_changes_nothing(make_fleet, tmp_path):
    fleet = make_fleet()
    alice, bob, carol = (fleet.user(name) for name in ("alice", "bob", "carol"))
    stranger = make_fleet(seed=1).user("stranger")
    home, large = alice.home.folder, tmp_path / "large"
    large.write_bytes(bytes(2**24 + 1))
    (tmp_path / "other.toml").write_text(stranger.servers.manifest.dumps())
    assert [user(home, "add", "bob", bob.address).exit_code for _ in range(2)] == [0, 0]
    for arguments, cause in [
        (["add", "carol", carol.address[:-2]], "mistyped"),
        (["add", "carol", stranger.address], "another fleet"),
        (["add", "carol", replace(carol.home.address, key=bytes(32))], "not a usable"),
        (["add", "me", alice.address], "your own"),
        (["add", "Bob", carol.address], "is taken"),
        (["add", "robert", bob.address], "already the contact 'bob'"),
        (["add", carol.address, "carol"], "before the address"),
        (["add", "\x1b[2J", carol.address], "printable"),
        (["send", "carol", "hi"], "no contact named"),
        (["send", "bob", "--file", large], "too large"),
        (["sync", "--epochs", 0], "epochs must be"),
        (["sync", "--manifest", tmp_path / "other.toml"], "another fleet"),
    ]:
        assert cause in refusal(home, *arguments)
    assert user(home, "send", "bob").exit_code == 2
    assert ([contact.name for contact in alice.contacts()], alice.outbox()) == (["bob"], [])


def test_homes_that_cannot_be_used(fleet, tmp_path):
    assert "holds no user" in refusal(tmp_path / "nobody", "inbox")
    assert not (tmp_path / "nobody").exists()
    (tmp_path / "user.sqlite3").write_text("not a database, " * 100)
    assert "not a database" in refusal(tmp_path, "inbox")
    home = fleet.user("alice").home.folder
    with online_lock(home):
        assert "already online" in refusal(home, "sync", "--epochs", 1)
    database = sqlite3.connect(home / "user.sqlite3")
    database.execute("PRAGMA user_version = 99")
    database.close()
    assert "newer version" in refusal(home, "inbox")


def test_a_home_is_private(fleet, tmp_path):
    alice, bob = fleet.friends()
    (tmp_path / "note").write_text("a file")
    alice.send_file("bob", tmp_path / "note")
    fleet.run_until(bob.inbox)
    paths = [bob.home.folder, *bob.home.folder.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}


@pytest.mark.parametrize(("listens", "cause"), [(False, "refused"), (True, "stalled")])
def test_no_command_hangs_on_a_dead_fleet(fleet, tmp_path, monkeypatch, listens, cause):
    monkeypatch.setattr(enrolment, "_PAUSE_SECONDS", 0)
    home, manifest = fleet.user("alice").home.folder, tmp_path / "manifest.toml"
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))
        if listens:
            dead.listen()
        server = replace(fleet.servers.manifest.servers[0], port=dead.getsockname()[1])
        manifest.write_text(replace(fleet.servers.manifest, servers=(server,)).dumps())
        create = ["create", "--manifest", manifest, "--insecure-no-attestation"]
        assert cause in refusal(tmp_path / "new", *create, "--timeout", 0.3 if listens else 60)
        assert cause in refusal(home, "sync", "--manifest", manifest, "--timeout", 1)
    assert "holds no user" in refusal(tmp_path / "new", "address")
    assert "already holds a user" in refusal(home, *create)
    assert "--insecure-no-attestation" in refusal(tmp_path / "new", *create[:-1])


def test_bundles_leave_and_mail_is_saved_while_the_mail_handler_is_stuck(fleet):
    alice, _ = fleet.friends()
    alice.send("bob", "waiting")
    start, bundles = alice.epoch, []
    session_handler = SessionHandler(
        alice.exchange, alice.home.spool, alice.home.continuity(), None
    )
    events = [Joined(None, start + 1)]
    events += [Mailbox(Delivery(start + n, b"mail"), True, 0, b"") for n in (1, 2, 3)]
    with alice.home.store.writing():
        for event in events:
            session_handler.handle(event, lambda saved, body: bundles.append((saved - start, body)))
    assert bundles == [(saved, bundle_body(fleet.params)) for saved in (0, 0, 1, 2)]
    assert len(alice.home.spool.waiting()) == 3


def test_the_chat_accepts_sends_and_shows_text_as_text(fleet, tmp_path):
    alice, bob = fleet.user("alice"), fleet.user("bob")
    alice.add("bob", bob.address)
    alice.send("bob", HOSTILE)
    alice.go_online()
    bob.go_online()
    fleet.run_until(bob.contacts)
    (tmp_path / "note").write_text("a file")

    async def session():
        app = Chat(bob)
        async with app.run_test() as pilot:

            async def enter(line):
                app.query_one(Input).value = line
                await pilot.press("enter")

            await enter("too early")
            assert app.query_one(Input).value == "too early"
            await enter("/accept [b]alice")
            fleet.run_until(bob.inbox)
            for line in ("hi", "//slash", f"/file {tmp_path / 'note'}", "/[/x]", "/block"):
                await enter(line)
            assert bob.contacts()[0].state == "blocked"
            await enter("/unblock")
            await pilot.press("down", "pageup", "f1")
            return str(app.query_one("#page").content)

    page = asyncio.run(session())
    assert r"[b]alice \x1b]0;owned\x07\x1b[2J[bold red]\x9b\u202e[/nonsense]" in page
    assert "you hi  queued" in page
    fleet.run_until(lambda: alice.texts() == ["hi", "/slash", ""])
