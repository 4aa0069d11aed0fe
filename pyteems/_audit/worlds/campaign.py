"""A random attack. One seed fixes the fleet, who is online when, and all the adversary does."""

import random
from collections.abc import Callable, Sequence

from pyteems._audit.worlds.adversary import HostileContact, Intruder, make_contact
from pyteems._audit.worlds.servers import Servers
from pyteems._audit.worlds.user import User
from pyteems._audit.worlds.world import Scenario, World, extends
from pyteems._client.lease import Lease
from pyteems._errors import InputError
from pyteems._formats.bundles import Outgoing, terms
from pyteems._formats.params import Params

CAMPAIGNS = 16  # In an audit.
_EPOCHS = 48
_LONG_LIFETIME = 1000
_AMPLE_SLOTS = 5  # The turn's, and one for each contact.


def campaign(seed: int) -> Scenario:
    """Fleets are small, so that turns come often and slots are scarce."""
    draws = random.Random(f"fleet {seed}")
    token_in, token_cycle = draws.choice([(4, 1), (5, 1), (2, 2), (3, 2), (2, 3)])
    params = Params(
        clients=9,
        servers=draws.choice([1, 1, 2, 3]),
        msg_size=512,
        token_out=draws.choice([1, 2, 2, _AMPLE_SLOTS]),
        token_in=token_in,
        token_cycle=token_cycle,
        id_in=draws.choice([1, 2]),
        backlog=draws.choice([2, 4]),
    )
    lease = Lease(
        lifetime=draws.choice([30, _LONG_LIFETIME, _LONG_LIFETIME]), renewal=draws.choice([6, 12])
    )
    return Scenario(lambda world: _Campaign(world).play(), params, lease)


class _Campaign:
    """The victim has one or two hostile contacts. Two more users enrol after all of those."""

    def __init__(self, world: World) -> None:
        self._world = world
        self._draws = world.shared_draws
        self._victim = world.user("alice")
        self._contacts = [world.intruder(HostileContact) for _ in range(self._draws.randint(1, 2))]
        self._strangers = [world.intruder(Intruder)]
        self._snapshots = [world.servers.snapshot()]
        self._users = [self._victim, world.user("bob"), world.user("carol")]
        self._enrolled = world.servers.snapshot()
        self._forks: list[Servers] = []
        # A contact may read one verdict after an accepted rollback, and once its token has lapsed.
        self._hellos_are_ignored = world.lease.lifetime == _LONG_LIFETIME

    def play(self) -> None:
        world, draws = self._world, self._draws
        self._open()
        self._backup = world.back_up(self._victim)
        # Each campaign leaves out some of the moves, so that the rest can do more.
        moves = [move for move in self._operators_moves() if draws.random() < 0.4]
        tricks = [trick for trick in _TRICKS if draws.random() < 0.4]
        loss = draws.choice([0, 0, 0.2])
        for user in self._users:
            user.loses_bundle = lambda: draws.random() < loss
        chattiness = world.secret_draws.choice([0.4, 0.9] if world.secret else [0, 0, 0.3])
        for _ in range(_EPOCHS):
            if world.secret_draws.random() < chattiness:
                self._live()
            if moves and draws.random() < 0.15:
                draws.choice(moves)()
            self._reconnect()
            self._attack(tricks)
            self._snapshots.append(world.servers.snapshot())
            world.run()

    def _open(self) -> None:
        """The same in both worlds: a letter's delay may show what else its writer is sending."""
        world, victim = self._world, self._victim
        for contact in self._contacts:
            world.trust(victim, contact)
            contact.phase = self._draws.randrange(world.params.token_cycle)
        world.connect(victim)
        make_contact(world, self._contacts)
        self._letter_waits = self._draws.random() < 0.5
        if self._letter_waits:
            contact = self._contacts[0]
            contact.withholds_receipts = self._draws.random() < 0.7
            victim.send(contact.name, "a letter to a hostile contact")
            world.run_until(lambda: contact.pieces)

    def _live(self) -> None:
        """The secrets: who adds, writes to and blocks whom."""
        draws = self._world.secret_draws
        one, other = draws.sample([self._victim, draws.choice(self._users[1:])], 2)
        try:
            if draws.random() < 0.05:
                one.block(other.name)
                return
            one.add(other.name, other.address)
            if draws.random() < 0.7:
                other.add(one.name, one.address)
            one.send(other.name, "x" * draws.choice([1, 200, 1500]))
        except InputError:  # Such as blocking a stranger by name.
            pass

    def _reconnect(self) -> None:
        world, draws = self._world, self._draws
        for user in self._users:
            wanted, agrees = draws.random() < 0.4, draws.random() < 0.6
            tries = wanted and not user.session and self._knows(user.servers, user)
            if tries and not world.connect(user) and agrees:
                world.connect(user, accept_rollback=True)
                self._hellos_are_ignored &= user is not self._victim
        for intruder in (*self._contacts, self._strangers[0]):
            if intruder.servers is not self._victim.servers:
                intruder.go_offline()
                intruder.servers = self._victim.servers
            if not intruder.session:
                intruder.go_online()

    def _knows(self, servers: Servers, user: User) -> bool:
        return user is self._victim or extends(servers.history, self._enrolled.history)

    def _attack(self, tricks: Sequence["_Trick"]) -> None:
        draws = self._draws
        for contact in self._contacts:
            trick = draws.choice(tricks) if tricks and draws.random() < 0.3 else _ask_for_receipt
            last = contact.servers.epoch + 4 if _lapse in tricks and draws.random() < 0.5 else None
            by_id = [contact.hello()] if self._hellos_are_ignored and draws.random() < 0.5 else []
            contact.send(contact.grant(last), [trick(contact, draws)], by_id)
        for stranger in self._strangers:
            target = draws.choice([stranger.address, self._victim.home.address])
            target = target if stranger is self._strangers[0] else stranger.address
            if stranger.session:
                stranger.send(by_id=[stranger.probe(target)])

    def _operators_moves(self) -> list[Callable[[], None]]:
        return [
            self._cut_off,
            self._lose_parcels,
            self._world.restart,
            self._roll_back,
            self._take_ids,
            self._fork,
            self._write_to_contact,
            self._restore_home,
        ]

    def _cut_off(self) -> None:
        self._draws.choice(self._users).go_offline()

    def _lose_parcels(self) -> None:
        user = self._draws.choice(self._users)
        user.go_offline()
        self._world.run()
        user.servers.parcels[user.id].clear()

    def _roll_back(self) -> None:
        self._world.restart(self._draws.choice(self._snapshots[-8:]))
        self._world.run(self._draws.choice([0, 9]))

    def _take_ids(self) -> None:
        world = self._world
        world.restart(self._snapshots[0])
        self._strangers += [world.intruder(Intruder, user.id) for user in self._users[1:]]

    def _fork(self) -> None:
        """Leads one user to a copy of the fleet, or ends that copy."""
        if self._forks:
            self._world.stop(self._forks.pop())
            return
        self._forks.append(self._world.fork(self._world.servers.snapshot()))
        user = self._draws.choice(self._users)
        user.go_offline()
        user.servers = self._forks[0]

    def _restore_home(self) -> None:
        """Not with a letter to a hostile contact waiting, which would take free slots again."""
        if not self._letter_waits or self._world.params.token_out == _AMPLE_SLOTS:
            self._backup()

    def _write_to_contact(self) -> None:
        """Only where no letter ever waits for another."""
        if self._world.params.token_out == _AMPLE_SLOTS:
            self._victim.send(self._draws.choice(self._contacts).name, "more")


_Trick = Callable[[HostileContact, random.Random], Outgoing]


def _ask_for_receipt(contact: HostileContact, _: random.Random) -> Outgoing:
    return contact.packet(fresh_bytes=1)


def _misreport(contact: HostileContact, draws: random.Random) -> Outgoing:
    lies = [("received", 0), ("seen", 0), ("seen", 2**40), ("start_crc", None), ("generation", 0)]
    field, value = draws.choice(lies)
    return contact.packet(1, **{field: value})


def _contradict(contact: HostileContact, draws: random.Random) -> Outgoing:
    return contact.packet(**{draws.choice(["received", "acked", "start", "start_crc"]): 10**6})


def _begin_anew(contact: HostileContact, _: random.Random) -> Outgoing:
    contact.begin(contact.generation + 1)
    return contact.packet()


def _spoil_token(contact: HostileContact, draws: random.Random) -> Outgoing:
    last = draws.choice([0, contact.servers.epoch + 3, terms(contact.granted).last + 1])
    return contact.packet(1, token=contact.spoilt_token(last))


def _lapse(contact: HostileContact, _: random.Random) -> Outgoing:
    return contact.packet()


_TRICKS = [_misreport, _contradict, _begin_anew, _spoil_token, _lapse]
