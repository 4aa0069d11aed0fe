"""Two worlds on the tally: in one the users report, and in the other they do not.

The operator forks, rushes and reopens windows, withholds bundles and mailboxes, and replays what it
has recorded. The tally is exact and each report has a key of its own, so a release names the
reports that are in it. None may be in two, and all else must be the same in both worlds.
"""

import contextlib
from collections import Counter
from dataclasses import replace
from functools import partial
from unittest import mock

from pyteems import _core
from pyteems._audit.verdicts import CheckFailedError, demand
from pyteems._audit.worlds.servers import Servers
from pyteems._audit.worlds.stepped_fleet import SMALL, SMALL_BOARD
from pyteems._audit.worlds.user import User
from pyteems._audit.worlds.world import Scenario, World, WorldsDifferError, compare
from pyteems._client.planning import Outcome
from pyteems._client.reports import Reporter
from pyteems._errors import TeemsError
from pyteems._formats import wire
from pyteems._formats.params import Tally
from pyteems._formats.tally import read_release, tally_of

CAMPAIGNS = 9
_MOVES = 40
_USERS = 3
_BUDGET = 12  # Reports, at the tally's epsilon of 1.
_FLEETS = (SMALL, SMALL_BOARD, replace(SMALL, token_out=0, token_in=0, id_out=0, id_in=0))


class _Campaign:
    def __init__(self, world: World) -> None:
        self.world, self.moves = world, world.shared_draws
        self.users = [world.user(f"user{number}") for number in range(_USERS)]
        self.snapshots = [world.servers.snapshot()]
        self.forks = [world.servers]
        self.releases: dict[tuple[Servers, int], bytes] = {}
        for user in self.users:
            user.set_budget(epsilon=_BUDGET, delta=1)
            user.loses_bundle = lambda: self.moves.random() < 0.15

    def play(self) -> Counter[bytes]:
        """Returns in how many releases each report was."""
        for move in range(_MOVES):
            user = self.moves.choice(self.users)
            if self.world.secret:
                with contextlib.suppress(TeemsError):  # The budget is spent.
                    user.report(f"{user.id} {move}", insecure_exact=True)
            self.moves.choice([self.lead, self.lead, self.cut, self.fork, self.replay])(user)
            for _ in range(self.moves.choice([0, 1, 1, 4])):
                self.run_epoch()
        tally = tally_of(self.world.params)
        rows = (row for each in self.releases.values() for row in read_release(tally, each).rows)
        return sum((Counter({row.key: row.count}) for row in rows), Counter[bytes]())

    def run_epoch(self) -> None:
        self.world.run()
        self.snapshots.append(self.moves.choice(self.forks).snapshot())
        for servers in self.forks:
            release, *others = (enclave.tally() for enclave in servers.enclaves)
            demand(not any(others), "a server other than the first has a release")
            if release:
                epoch = read_release(tally_of(servers.params), release).epoch
                first = self.releases.setdefault((servers, epoch), release)
                demand(first == release, "one window gave two releases")

    def cut(self, user: User) -> None:
        """Its bundle may be in, and it will never hear so."""
        if user.session:
            self.moves.choice([user.lose_link, user.leave, user.go_offline])()

    def lead(self, user: User) -> None:
        """To any fork. The user accepts every rollback."""
        self.cut(user)
        user.servers = self.moves.choice(self.forks)
        user.go_online(accept_rollback=True)

    def fork(self, user: User) -> None:
        self.world.servers = self.world.fork(self.moves.choice(self.snapshots))
        self.forks.append(self.world.servers)
        if len(self.forks) > 2:
            self.world.stop(self.forks.pop(0))
        self.lead(user)

    def replay(self, user: User) -> None:
        """A bundle that any fork has seen, on the user's present link."""
        recorded = [
            data
            for servers in self.world.started
            for client, up, data in servers.recording
            if (client, up) == (user.id, True) and data[1:2] == bytes([wire.Kind.bundles])
        ]
        if user.session:
            frame = bytearray(self.moves.choice(recorded[-4:]))
            wire.BATCH.pack_into(frame, wire.FRAME.size, user.servers.epoch, 0, 1)
            with contextlib.suppress(_core.LinkError):
                user.servers.feed(user.id, bytes(frame))


def _play(released: list[int], world: World) -> None:
    counts = _Campaign(world).play()
    if twice := [key.decode() for key, count in counts.items() if count > 1]:
        raise WorldsDifferError(f"the report '{twice[0]}' was counted more than once")
    by_user = Counter(key.split()[0] for key in counts)
    demand(max(by_user.values(), default=0) <= _BUDGET, "a user went past its budget")
    released.append(len(counts))


def play(seed: int) -> int:
    """Raises with the first thing that goes wrong. Returns how many reports were released."""
    tally = Tally(window=1 + seed % 2 * 2, bound=0, rows=_USERS, insecure_exact=True)
    params = replace(_FLEETS[seed % len(_FLEETS)], servers=1 + seed % 4 // 2, tally=tally)
    released: list[int] = []
    compare(Scenario(partial(_play, released), params), seed)
    return sum(released)


def check() -> str:
    released = 0
    for seed in range(CAMPAIGNS):
        try:
            released += play(seed)
        except CheckFailedError as error:
            raise CheckFailedError(f"campaign {seed} failed\n{error}") from None
    demand(released, "no report was released, so nothing was tried")
    return f"each of {released} reports in {CAMPAIGNS} campaigns was released once, and unseen"


def control() -> str:
    settle = Reporter.left

    def settle_if_included(reporter: Reporter, outcome: Outcome) -> None:
        if outcome.included:
            settle(reporter, outcome)

    def queue_offered(reporter: Reporter) -> None:
        if not reporter._offered:
            reporter.home.store.run("UPDATE reports SET state = 'queued' WHERE state = 'offered'")

    habits = {
        "repeating after a lost mailbox": ("left", settle_if_included),
        "repeating after a crash": ("load", queue_offered),
    }
    for habit, (name, method) in habits.items():
        with mock.patch.object(Reporter, name, method), contextlib.suppress(WorldsDifferError):
            for seed in range(CAMPAIGNS):
                play(seed)
            raise CheckFailedError(f"the planted leak '{habit}' was not caught")
    return f"caught the planted leaks {', '.join(habits)}"
