"""A client stays on one history, and on the newest version that has worked."""

import pytest

from pyteems._client.refusals import Refusal, RefusedError


def refusal_of(join):
    with pytest.raises(RefusedError) as refused:
        join()
    return refused.value.reason


def rolled_back(fleet, epochs_since):
    """Two friends, and a fleet that has forgotten their last visit."""
    alice, bob = fleet.friends()
    before = fleet.servers.snapshot()
    fleet.run(6)
    fleet.restart(before)
    fleet.run(epochs_since)
    return alice, bob


@pytest.mark.parametrize("epochs_since", [0, 6, 30])
def test_a_rollback_halts_the_client_however_far_the_fleet_has_run(fleet, epochs_since):
    alice, _ = rolled_back(fleet, epochs_since)
    bundles = len(alice.bundles)
    with pytest.raises(RefusedError, match=r"rolled back or forked.*--accept-rollback"):
        alice.go_online()
    assert len(alice.bundles) == bundles


def test_a_halted_client_does_not_even_connect(fleet):
    alice, _ = fleet.friends()
    honest, before = fleet.servers, fleet.servers.snapshot()
    fleet.run(2)
    alice.go_offline()
    alice.servers = fleet.fork(before)
    assert refusal_of(alice.go_online) is Refusal.other_history
    alice.servers, frames = honest, len(honest.recording)
    assert refusal_of(alice.go_online) is Refusal.other_history
    assert len(honest.recording) == frames
    alice.go_online(accept_rollback=True)
    assert not alice.notices(), "back on its own history, it has nothing to forget"


def test_a_running_client_halts_too(fleet):
    alice, _ = rolled_back(fleet, 10)
    assert refusal_of(alice.reconnect) is Refusal.other_history


@pytest.mark.parametrize("epochs_since", [0, 30])
def test_an_accepted_rollback_loses_no_letter(fleet, epochs_since):
    alice, bob = fleet.friends()
    before = fleet.servers.snapshot()
    alice.send("bob", "delivered")
    fleet.run_until(lambda: alice.states() == ["delivered"])
    bob.go_offline()
    alice.send("bob", "committed")
    fleet.run_until(lambda: alice.states()[1] == "committed")
    fleet.restart(before)
    fleet.run(epochs_since)
    alice.send("bob", "queued")
    for user in (alice, bob):
        user.go_online(accept_rollback=True)
        assert [notice.kind for notice in user.notices()] == ["rollback"]
    fleet.run_until(lambda: set(alice.states()) == {"delivered"})
    assert bob.texts() == ["delivered", "committed", "queued"]


def test_consent_holds_for_one_rollback(fleet):
    alice, _ = rolled_back(fleet, 0)
    before = fleet.servers.snapshot()
    alice.go_online(accept_rollback=True)
    fleet.run(3)
    fleet.restart()
    fleet.sync(alice, 3)
    fleet.restart(before)
    assert refusal_of(alice.go_online) is Refusal.other_history


@pytest.mark.parametrize("has_stored", [False, True])
def test_a_crash_is_no_rollback(fleet, has_stored):
    alice, bob = fleet.friends()
    for number in range(4):
        alice.send("bob", str(number))
        if has_stored:
            fleet.servers.compute()  # The mailboxes never leave.
        fleet.restart()
        for user in (alice, bob)[: 1 + number % 2]:
            user.go_online()
        fleet.run(number)
    fleet.run_until(lambda: bob.texts() == list("0123"))
    assert alice.notices() == bob.notices() == []


def test_the_copy_that_was_replaced_is_told_so(fleet):
    alice = fleet.user("alice")
    alice.go_online()
    fleet.run()
    first = alice.session_handler
    alice.go_offline()
    fleet.sync(alice, 1)
    alice.session_handler = first
    with pytest.raises(RefusedError, match="another copy of this home"):
        alice.reconnect()
