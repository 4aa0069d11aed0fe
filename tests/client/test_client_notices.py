"""What a client tells its user, and how it goes on when one item is damaged or unwanted."""

import shutil

import numpy as np
import pytest

from pyteems._client.envelope import Envelope
from pyteems._errors import TeemsError


def notices(user):
    return [(notice.kind, notice.contact) for notice in user.notices()]


def send_file(user, name, content):
    with user.home.store.writing():
        user.home.store.add_letter(1, Envelope(content, name), outgoing=True)


def test_a_restored_home_and_its_new_keys_are_reported(fleet):
    alice, bob = fleet.friends()
    copy = bob.copy_home()
    fleet.run(4)
    bob.restore_home(copy)
    bob.go_online()
    fleet.run_until(alice.notices)
    assert notices(alice) == [("keys", "bob")]
    assert ("restored", None) in notices(bob)
    assert alice.notices(after=alice.notices()[0].id) == []


@pytest.mark.parametrize("fault", ["withheld", "damaged"])
def test_a_missing_parcel_is_reported_and_its_mail_comes_again(fleet, fault):
    alice, bob = fleet.friends()
    bob.go_offline()
    alice.send("bob", "hello")
    fleet.run_until(lambda: alice.states() == ["committed"])
    parcels = fleet.servers.parcels[bob.id]
    last = parcels.pop()
    if fault == "damaged":
        parcels.append(last[:-1] + bytes([last[-1] ^ 1]))
    bob.go_online()
    fleet.run_until(bob.inbox)
    assert notices(bob) == [("missing", None)]


def test_a_damaged_file_in_the_spool_costs_only_itself(fleet, monkeypatch):
    alice, bob = fleet.friends()
    with monkeypatch.context() as patch:
        patch.setattr(bob.exchange, "serve", lambda handler: None)
        alice.send("bob", "hello")
        fleet.run_until(lambda: alice.states() == ["committed"])
    bob.go_offline()
    bob.home.spool.waiting()[-1].write_bytes(b"torn")
    bob.go_online()
    fleet.run_until(bob.inbox)
    assert notices(bob) == [("missing", None)]


def test_a_home_needs_no_empty_folder(fleet):
    alice, bob = fleet.friends()
    bob.go_offline()
    shutil.rmtree(bob.home.folder / "spool")
    alice.send("bob", "hello")
    bob.go_online()
    fleet.run_until(bob.inbox)


def test_a_contact_fills_only_its_quota(make_fleet):
    fleet = make_fleet(msg_size=1024)
    alice, bob = fleet.friends()
    bob.set_quota("alice", np.int64(3000))
    texts = [str(number) * 900 for number in range(8)]
    for text in texts:
        alice.send("bob", text)
    fleet.run(60)
    assert bob.texts() == texts[:3]
    assert alice.states().count("delivered") == 3
    assert notices(bob) == [("quota", "alice")]
    bob.set_quota("alice", 2**20)
    fleet.run_until(lambda: bob.texts() == texts)


def test_a_download_that_is_moved_away_frees_its_quota(fleet):
    alice, bob = fleet.friends()
    bob.set_quota("alice", 1000)
    send_file(alice, "first", b"1")
    fleet.run_until(bob.inbox)
    send_file(alice, "second", b"2")
    fleet.run(20)
    (first,) = bob.inbox()
    first.path.unlink()
    bob.go_offline()
    bob.go_online()
    fleet.run_until(lambda: len(bob.inbox()) == 2)


def test_a_failed_download_keeps_the_user_online_and_is_tried_again(fleet):
    alice, bob = fleet.friends()
    obstacle = bob.home.folder / "downloads"
    obstacle.touch()
    send_file(alice, "photo", b"pixels")
    alice.send("bob", "later")
    fleet.run_until(lambda: len(bob.inbox()) == 2)
    assert (bob.inbox()[1].path, notices(bob)) == (None, [("download", "alice")])
    bob.go_offline()
    fleet.sync(bob, 1)
    obstacle.unlink()
    fleet.sync(bob, 1)
    assert bob.inbox()[1].path.read_bytes() == b"pixels"


def test_numpy_integers_do_as_ids(fleet):
    alice, bob = fleet.friends()
    first, second = (alice.send("bob", text) for text in "12")
    assert [letter.id for letter in alice.outbox(after=np.int64(first))] == [second]
    assert [letter.id for letter in alice.history("bob", last=np.uint8(1))] == [second]
    assert bob.inbox(after=np.int32(0)) == []


def test_a_closed_client_says_so(fleet):
    alice, _ = fleet.friends()
    alice.close()
    for use in (alice.inbox, alice.contacts, alice.notices, lambda: alice.send("bob", "hello")):
        with pytest.raises(TeemsError, match="this client is closed"):
            use()
