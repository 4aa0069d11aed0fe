"""What a home keeps when it goes to a successor."""

import asyncio
import contextlib

import pytest
from board_users import grouped, heard, kinds
from served import Served, wait_for

from pyteems import Client, TeemsError
from pyteems._audit.worlds.stepped_fleet import SMALL_BOARD
from pyteems._audit.worlds.user import introduce
from pyteems._client import moving
from pyteems._client.envelope import Envelope
from pyteems._client.exchange import empty_spool
from pyteems._service.door import Door
from pyteems._service.folder import Folder


def move(fleet, *users):
    """As `Client.move` does once it has enrolled."""
    for user in users:
        user.go_offline()
        enrolled = fleet.user(user.name)
        empty_spool(user.home)
        with user._store.writing():
            moving._take_over(user.home, enrolled.home)
        user._reopen()
        user.servers, user.id = enrolled.servers, enrolled.id
        fleet.members.append(user)


def online(fleet, *users):
    for user in users:
        user.go_online()
    fleet.run(40)


@pytest.mark.parametrize("changes", [{}, {"post_keep": 16, "follows": 8, "servers": 2}])
def test_groups_tips_and_undelivered_letters_come_along(make_fleet, changes):
    old, new = make_fleet(SMALL_BOARD), make_fleet(SMALL_BOARD, seed=1, **changes)
    alice, bob, carol = users = grouped(old, "alice", "bob", "carol")
    carol.open_tip_box("desk", alice.create_tip_box("tips"))
    carol.send("desk", "a tip")
    alice.verify("bob", bob.safety_number("alice"))
    alice.send("team", "read")
    old.run(8)
    carol.go_offline()
    bob.send("team", "unread")
    alice.send("carol", "undelivered")
    alice._queue("bob", Envelope(bytes(12_000), "half sent"))
    old.run(4)
    addresses = [user.address for user in users]
    move(new, *users)
    assert [(c.state, c.verified) for c in alice.contacts()] == [
        ("reconnecting", x) for x in (1, 0)
    ]
    alice.send("tips-1", "an answer")
    carol.send("team", "new")
    online(new, *users)
    assert sorted(carol.texts()) == ["an answer", "read", "undelivered", "unread"]
    assert sorted(heard(bob)) == [("alice", "half sent"), ("alice", "read"), ("~carol", "new")]
    assert alice.texts() == ["a tip", "unread", "new"]
    assert ([user.address for user in users], kinds(alice), kinds(bob)) == (
        addresses,
        [],
        ["group"],
    )


def test_from_the_token_channel_requests_and_blocks_come_along_also_in_two_steps(make_fleet):
    old = make_fleet()
    alice, bob, carol, dave = users = [old.user(name) for name in ("alice", "bob", "carol", "dave")]
    introduce(alice, bob)
    for stranger in (carol, dave):
        stranger.add("alice", alice.address)
        stranger.send("alice", f"from {stranger.name}")
    online(old, *users)
    alice.block(dave.address)
    alice.send("bob", "queued")
    move(make_fleet(SMALL_BOARD, seed=1), alice, carol)
    move(new := make_fleet(SMALL_BOARD, seed=2), *users)
    states = {contact.state: contact.address for contact in alice.contacts()}
    assert sorted(states) == ["blocked", "reconnecting", "waiting"]
    alice.add("carol", states["waiting"])
    dave.readdress("alice", alice.address)
    online(new, *users)
    assert (alice.texts(), bob.texts()) == (["from carol"], ["queued"])
    assert [contact.address for contact in alice.contacts()[:2]] == [bob.address, carol.address]
    assert alice.contacts()[2].state == "blocked"


def test_an_encrypted_home_moves_at_its_second_attempt_and_an_evicted_one_does_not(
    tmp_path, monkeypatch
):
    options = {"servers": 1, "clients": 4, "epoch_ms": 30, "post_keep": 16, "follows": 8}
    old, trust = (
        Served(tmp_path / "old", "--board", "--invite-only", **options),
        {"insecure_no_attestation": True},
    )
    with contextlib.ExitStack() as stack:
        with old:
            door = Door(Folder(old.folder))
            invitations = door.invite(2)
            ann, thief = (
                stack.enter_context(
                    asyncio.run(
                        Client.create(
                            tmp_path / str(each.client),
                            old.manifest,
                            invitation=str(each),
                            passphrase=passphrase,
                            **trust,
                        )
                    )
                )
                for each, passphrase in zip(invitations, ("long enough", None), strict=True)
            )
            asyncio.run(thief.sync(3, pace=2))
            door.evict(invitations[1].client)
        new = stack.enter_context(Served(tmp_path / "new", "--board", succeeds=old.folder))
        wait_for(lambda: "Serving" in new.log.read_text(), "the successor")
        with pytest.raises(TeemsError, match="attest"):
            asyncio.run(ann.move(new.manifest))
        with pytest.raises(TeemsError, match="no unused invitation"):
            asyncio.run(thief.move(new.manifest, **trust))
        with monkeypatch.context() as patch:
            patch.setattr(moving, "_move_groups", None)
            with pytest.raises(TypeError):
                asyncio.run(ann.move(new.manifest, **trust))
        assert ann._home.manifest.digest == thief._home.manifest.digest
        asyncio.run(ann.move(new.manifest, **trust))
        asyncio.run(ann.sync(2, timeout=60))
        assert ann._home.identity.credentials.client == invitations[0].client
