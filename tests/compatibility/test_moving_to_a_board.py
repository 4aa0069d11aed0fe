"""The release's token fleet and homes, with mail waiting, go to a board."""

from samples_support import ADDRESSES, CURRENT, carry_on, serving

from pyteems import Client
from pyteems._service.door import Door
from pyteems._service.folder import Folder
from tests.client.commands import output, user


def move(home, fleet, *options):
    manifest = fleet / "manifest.toml"
    return user(home, "move", "--manifest", manifest, "--insecure-no-attestation", *options)


def test_every_letter_arrives_once_and_the_contacts_go_on_talking(copy):
    old, new, alice, bob = (copy / name for name in ("fleet", "new", "alice", "bob"))
    with serving(CURRENT, old):  # Only Alice meets the upgraded fleet, and registers her key.
        output(alice, "sync", "--manifest", old / "manifest.toml", "--epochs", 5)
    with serving(CURRENT, new, "--board", "--succeeds", old):
        moved = move(alice, new)
        assert (moved.exit_code, moved.stdout[:6]) == (0, "teems2"), moved.stderr
        assert "pass it with --invitation" in move(bob, new).stderr
        (invitation,) = Door(Folder(new)).invite(1)
        assert move(bob, new, "--invitation", invitation).exit_code == 0
        carry_on(copy, CURRENT, CURRENT, "new")
    assert move(alice, new).stdout == moved.stdout
    assert "no successor" in move(alice, old).stderr
    with Client(alice) as one, Client(bob) as other:
        contact, request = one.contacts()
        assert (contact.name, contact.address, contact.state) == ("bob", other.address, "connected")
        assert (request.state, one.notices(), other.notices()) == ("waiting", [], [])
        assert one.address != ADDRESSES["alice"]
    assert not [*alice.glob("moving*"), *bob.glob("moving*")]
