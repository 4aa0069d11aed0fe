"""One world: a stepped fleet, the operator's powers over it, and all that the adversary sees."""

import contextlib
import itertools
import logging
import random
import secrets
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar
from unittest import mock

from pyteems._audit.verdicts import CheckFailedError, demand
from pyteems._audit.worlds.adversary import HostileContact, Intruder
from pyteems._audit.worlds.servers import Servers
from pyteems._audit.worlds.stepped_fleet import SteppedFleet, without_flushing
from pyteems._audit.worlds.user import User
from pyteems._client.lease import Lease
from pyteems._errors import TeemsError
from pyteems._formats.params import Params

_AnyIntruder = TypeVar("_AnyIntruder", bound=Intruder)


class WorldsDifferError(CheckFailedError):
    """The adversary has learnt something."""


class World(SteppedFleet):
    """Only what honest users do among themselves may depend on `secret`, which is 0 or 1."""

    def __init__(self, folder: Path, scenario: "Scenario", seed: int, secret: int) -> None:
        super().__init__(folder, scenario.params, scenario.lease, seed)
        self.secret = secret
        self.shared_draws = random.Random(f"shared {seed}")
        self.secret_draws = random.Random(f"secret {seed} {secret}")
        self.intruders: list[Intruder] = []
        self.downloads: dict[str, list[object]] = {}  # Of the adversary's users on a board.
        lanes = self.params.token_in * self.params.token_cycle
        self._hostile_lanes = self.shared_draws.sample(range(lanes), min(lanes, 2))
        self._next_lane: int | None = None
        self._met: dict[User, Servers] = {}
        self._halted: set[User] = set()

    def user(self, name: str) -> User:
        user = super().user(name)
        self._met[user] = self.servers
        return user

    def connect(self, user: User, accept_rollback: bool = False) -> bool:
        """Whether it went online, as it must on its own history and must not on another."""
        past, present = self._met[user].history, user.servers.history
        known, bundles = past[: user.epoch], len(user.bundles)
        try:
            user.go_online(accept_rollback)
        except TeemsError as error:
            may_halt = not accept_rollback and (user in self._halted or not extends(present, past))
            demand(may_halt, f"{user.name} halted for no reason: {error}")
            demand(len(user.bundles) == bundles, f"{user.name} sent a bundle before it halted")
            self._halted.add(user)
            return False
        may_follow = accept_rollback or (user not in self._halted and extends(present, known))
        demand(may_follow, f"{user.name} followed another history unasked")
        self._halted.discard(user)
        self._met[user] = user.servers
        return True

    def back_up(self, user: User) -> Callable[[], None]:
        """Copies the user's home, and returns what restores that copy."""
        copy, met, was_halted = user.copy_home(), self._met[user], user in self._halted

        def restore() -> None:
            user.restore_home(copy)
            self._met[user] = met
            (self._halted.add if was_halted else self._halted.discard)(user)

        return restore

    def intruder(self, kind: type[_AnyIntruder], client: int | None = None) -> _AnyIntruder:
        """Enrols a client of the adversary, by default with the next id, and takes it online."""
        joined = self.enrol(len(self.members) if client is None else client)
        intruder = kind(self.servers, joined.credentials, self.shared_draws.randbytes(32))
        intruder.go_online()
        self.members.append(intruder)
        self.intruders.append(intruder)
        return intruder

    def trust(self, victim: User, contact: HostileContact) -> None:
        """The victim adds a client of the adversary. There may be two in a world."""
        contact.befriend(victim.home.address)
        self._next_lane = self._hostile_lanes[self._hostile_contacts().index(contact)]
        victim.add(contact.name, str(contact.address))
        self._next_lane = None

    def _hostile_contacts(self) -> list[HostileContact]:
        return [one for one in self.intruders if isinstance(one, HostileContact)]

    def draw_lane(self, free: Sequence[int]) -> int:
        """Uniform in each world, but coupled so that the adversary has the same lanes in both.

        Equal views then show that the real draw gives equal distributions.
        """
        if self._next_lane is None:
            unreserved = [lane for lane in free if lane not in self._hostile_lanes]
            return self.secret_draws.choice(unreserved or free)
        demand(self._next_lane in free, "a free lane was left out of the draw")
        return self._next_lane

    def view(self) -> dict[str, Sequence[object]]:
        view: dict[str, Sequence[object]] = {}
        for number, intruder in enumerate(self.intruders):
            view[f"the mail of intruder {number}"] = intruder.sightings
            view[f"the notices of intruder {number}"] = intruder.notices
        view |= {f"the mail of intruder {name}": posts for name, posts in self.downloads.items()}
        for number, servers in enumerate(self.started):
            sizes = [(client, up, len(data)) for client, up, data in servers.recording]
            view[f"the clients' frames in start {number}"] = sizes
            view[f"the servers' frames in start {number}"] = servers.frames
            view[f"the released values in start {number}"] = servers.released
        return view


def extends(history: Sequence[object], past: Sequence[object]) -> bool:
    return history[: len(past)] == past


@dataclass(frozen=True)
class Scenario:
    play: Callable[[World], None]
    params: Params
    lease: Lease | None = None


@contextlib.contextmanager
def played(scenario: Scenario, seed: int, secret: int) -> Iterator[World]:
    """Patches the whole process while it lasts."""
    with (
        tempfile.TemporaryDirectory(prefix="teems-world-") as folder,
        without_flushing(),
        contextlib.closing(World(Path(folder), scenario, seed, secret)) as world,
        mock.patch.object(secrets, "choice", world.draw_lane),
        mock.patch.object(logging.getLogger("pyteems.client"), "disabled", True),
    ):
        scenario.play(world)
        yield world


def compare(scenario: Scenario, seed: int = 0) -> None:
    """Raises with the first thing that tells the two worlds apart, or that goes wrong in one."""
    views = []
    for secret in (0, 1):
        with played(scenario, seed, secret) as world:
            views.append(world.view())
    demand_equal(views)


def demand_equal(views: Sequence[dict[str, Sequence[object]]]) -> None:
    """Raises with the first thing in which the two differ."""
    for source in views[0] | views[1]:
        for one, other in itertools.zip_longest(*(view.get(source, ()) for view in views)):
            if one != other:
                raise WorldsDifferError(f"{source}: {one} in one world, and {other} in the other")
