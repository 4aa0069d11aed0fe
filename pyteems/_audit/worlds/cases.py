"""Scripted attacks, each of which works against a client or enclave that lacks one defence."""

from collections.abc import Sequence
from dataclasses import replace

from pyteems._audit.verdicts import demand
from pyteems._audit.worlds.adversary import HostileContact, Intruder, make_contact
from pyteems._audit.worlds.messenger_cases import MESSENGER_CASES
from pyteems._audit.worlds.seizure import folded_anew, opened_parcel, opened_sessions
from pyteems._audit.worlds.user import User, introduce
from pyteems._audit.worlds.world import Scenario, World
from pyteems._client.lease import Lease
from pyteems._formats.bundles import terms
from pyteems._formats.params import Params

# The service's default slots.
_SERVICE = Params(
    10, 2, msg_size=1024, token_out=2, token_in=16, token_cycle=2, id_in=2, backlog=16
)
_TURNS = 32  # Epochs in which each lane of the service has had its turn.


def _hostile_pair(world: World, victim: User) -> list[HostileContact]:
    pair = [world.intruder(HostileContact) for _ in range(2)]
    for contact in pair:
        world.trust(victim, contact)
    return pair


def _probe_own_ids(world: World, ids: Sequence[int]) -> None:
    squatters = [world.intruder(Intruder, client) for client in ids]
    for _ in range(6 * _TURNS):
        for squatter in squatters:
            squatter.send(by_id=[squatter.probe(squatter.address)])
        world.run()


def rollback(world: World) -> None:
    """The operator rolls back, takes the ids of later users, and waits for Alice's hellos."""
    alice = world.user("alice")
    early = world.servers.snapshot()
    others = [world.user("bob"), world.user("carol")]
    introduce(alice, others[world.secret])
    for user in (alice, *others):
        world.connect(user)
    world.run(12)
    world.restart(early)
    world.run(20)
    alice.send(others[world.secret].name, "are you there?")
    if not world.connect(alice):
        world.connect(alice, accept_rollback=True)
    _probe_own_ids(world, [user.id for user in others])


def fork(world: World) -> None:
    """The same with no rollback: the others enrol on a fork that Alice never meets."""
    alice = world.user("alice")
    own, world.servers = world.servers, world.fork(world.servers.snapshot())
    others = [world.user("bob"), world.user("carol")]
    elsewhere, world.servers = world.servers, own
    world.stop(elsewhere)
    introduce(alice, others[world.secret])
    alice.go_online()
    _probe_own_ids(world, [user.id for user in others])


def restore(world: World) -> None:
    """Bob goes back to a copy of his home, and writes past what Alice has already had.

    After the shorter visit, not even the fleet knows of anything that the copy lacks.
    """
    alice, bob = world.friends()
    for epochs in (0, 40):
        bob.go_offline()
        world.run()
        world.run((terms(bob.conversation().held).phase - world.servers.epoch) % 2)
        copy, before = bob.copy_home(), alice.texts()
        bob.send("alice", "forgotten")
        world.sync(bob, epochs)
        world.run(2)
        demand(alice.texts() == [*before, "forgotten"], "the letter to be forgotten did not leave")
        bob.restore_home(copy)
        texts = ["a longer letter" * (4 + world.secret), *"12345"]
        for text in texts:
            bob.send("alice", text)
        bob.go_online()
        world.run(4 * _TURNS)
        demand(set(bob.states()) == {"delivered"}, "letters written after a restore are stuck")
        arrived = alice.texts() == [*before, "forgotten", *texts]
        demand(arrived, "letters shown as delivered never arrived")


def seizure(world: World) -> None:
    """The operator records all, then seizes Alice's home and tries every key left in its files."""
    alice, bob = world.friends()
    recorded, keys = [], {alice.home.identity.credentials.secret}
    for epoch in range(12):
        if world.secret and epoch < 4:
            bob.send("alice", "a letter")
            alice.send("bob", "a reply")
        world.run()
        recorded.append(world.servers.snapshot())
        keys.add(alice.home.continuity().chain_key)
    alice.go_offline()
    alice.close()
    files = b"".join(path.read_bytes() for path in alice.home.folder.rglob("*") if path.is_file())
    found = [key for key in keys if key in files]
    alice.restore_home(alice.copy_home())
    opened = [*opened_sessions(world.servers, alice.id, found)]
    for past in recorded[:6]:  # The last few epochs are under the key that the home still needs.
        for parcel in (past.parcels[alice.id][-1], *folded_anew(world, past, alice.home)):
            opened += opened_parcel(parcel, found)
    demand(not opened, f"the keys in a seized home opened {len(opened)} recorded frames")


def receipts(world: World) -> None:
    """Two contacts call for a receipt in every epoch, and watch for one that is missing."""
    alice, bob = world.friends()
    pair = _hostile_pair(world, alice)
    for contact in pair:
        contact.phase = terms(alice.conversation().held).phase
    make_contact(world, pair)
    for epoch in range(3 * _TURNS):
        if world.secret and epoch % 12 == 0 and epoch < 72:
            bob.send("alice", "a letter")
        for contact in pair:
            contact.send(by_token=[contact.packet(fresh_bytes=1)])
        world.run()


def repeats(world: World) -> None:
    """A contact has one letter repeated and written anew, and watches how long that takes."""
    alice, bob = world.friends()
    mallory = world.intruder(HostileContact)
    world.trust(alice, mallory)
    make_contact(world, [mallory])
    mallory.withholds_receipts = True
    alice.send(mallory.name, "a letter")
    world.run_until(lambda: mallory.pieces)
    for epoch in range(40):
        if world.secret:
            alice.send(bob.name, "a letter")
        if epoch == 20:
            mallory.begin(1)
        mallory.send(by_token=[mallory.packet()])
        world.run()


def hellos(world: World) -> None:
    """Someone whom Alice has added never answers, and notes when she asks again."""
    alice, *others = (world.user(name) for name in ("alice", "bob", "carol", "dave"))
    world.trust(alice, world.intruder(HostileContact))
    world.sync(alice, 2 * _TURNS)
    for other in others * world.secret:
        alice.add(other.name, other.address)
    for epochs in (_TURNS + 8, _TURNS + 2, _TURNS + 2):
        world.sync(alice, epochs)
        world.run(_TURNS)


def verdicts(world: World) -> None:
    """A contact spoils Bob's token, offers a good one by hello, and sees if that was admitted."""
    bob, *callers = (world.user(name) for name in ("bob", "carol", "dave", "erin", "frank"))
    mallory = world.intruder(HostileContact)
    world.trust(bob, mallory)
    for user in (bob, *callers):
        user.go_online()
    make_contact(world, [mallory])
    for epoch in range(48):
        if world.secret and epoch % 9 == 0 and callers:
            callers.pop().add("bob", bob.address)
        if epoch % 2 == 0:
            spoilt = mallory.spoilt_token(0)
            mallory.send(mallory.grant())
        else:
            mallory.send(mallory.grant(), [mallory.packet(1, token=spoilt)], [mallory.hello()])
        world.run()


def renewals(world: World) -> None:
    """A contact reads the epochs of its tokens, when it is added and after Alice's absence."""
    alice, *others = (world.user(name) for name in ("alice", "bob", "carol", "dave", "erin"))
    mallory = world.intruder(HostileContact)
    for other in others * world.secret:
        alice.add(other.name, other.address)
    world.sync(alice, 2 * _TURNS)
    world.trust(alice, mallory)
    alice.go_online()
    make_contact(world, [mallory])
    alice.go_offline()
    world.run(Lease().renewal)
    world.sync(alice, 3 * _TURNS)


def lanes(world: World) -> None:
    """The operator has a contact's renewals refused, to see which other lanes are free.

    It hides a grant from Alice, who then asks for one that would end an epoch sooner.
    """
    alice, *others = (world.user(name) for name in ("alice", "bob", "carol"))
    mallory = world.intruder(HostileContact)
    world.trust(alice, mallory)
    alice.go_online()
    make_contact(world, [mallory])
    for other in others * world.secret:
        alice.add(other.name, other.address)
    for _ in range(20):
        for _ in range(2):
            alice.go_offline()
            world.run()
            world.servers.parcels[alice.id].clear()
            alice.go_online()
        world.run()
    for _ in range(12):
        mallory.send(by_token=[mallory.packet(fresh_bytes=1)])
        world.run()


def copies(world: World) -> None:
    """Alice restores her home, and a contact times the new keys that all her contacts are due."""
    alice, *others = (world.user(name) for name in ("alice", "bob", "carol", "dave"))
    mallory = world.intruder(HostileContact)
    world.trust(alice, mallory)
    for user in (alice, *others):
        user.go_online()
    make_contact(world, [mallory])
    for other in others * world.secret:
        introduce(alice, other)
    world.run(20)
    for epoch in range(40):
        if epoch == 16:
            go_back = world.back_up(alice)
        if epoch == 24:
            go_back()
            alice.go_online()
        mallory.send(by_token=[mallory.packet(fresh_bytes=1)])
        world.run()


CASES = {
    "rollback": Scenario(rollback, _SERVICE),
    "fork": Scenario(fork, _SERVICE),
    "restore": Scenario(restore, _SERVICE),
    "seizure": Scenario(seizure, _SERVICE),
    "receipts": Scenario(receipts, _SERVICE),
    "repeats": Scenario(repeats, replace(_SERVICE, token_out=1, token_in=4, token_cycle=1)),
    "hellos": Scenario(hellos, _SERVICE),
    # Every epoch is the contact's turn, so that each verdict would show.
    "verdicts": Scenario(verdicts, replace(_SERVICE, token_in=2, token_cycle=1, id_in=1)),
    "renewals": Scenario(renewals, _SERVICE),
    "lanes": Scenario(lanes, replace(_SERVICE, token_in=2), Lease(renewal=4)),
    "copies": Scenario(copies, replace(_SERVICE, token_out=1, token_in=8, token_cycle=1)),
    **MESSENGER_CASES,
}
