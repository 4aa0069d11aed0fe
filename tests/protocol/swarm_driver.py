"""Runs a swarm against a fleet in memory."""

from functools import partial
from types import SimpleNamespace

from pyteems import _core
from pyteems._formats.params import encode
from pyteems._memory_fleet import MemoryFleet


class SwarmRun:
    def __init__(self, params, pattern, backend, epochs):
        self.fleet = MemoryFleet(params, backend)
        homes = range(min(params.clients, params.servers))
        invitations = {home: self.fleet.invitation(home) for home in homes}
        self.swarm = _core.Swarm(encode(params), self.fleet.keys, invitations, pattern, 7, epochs)
        for home in homes:
            end = SimpleNamespace(
                feed=partial(self.swarm.feed, home), drain=partial(self.swarm.drain, home)
            )
            self.fleet.join(home, end)
        for _ in range(self.swarm.setup_epochs):
            assert self.epoch().wrong == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.fleet.close()

    def epoch(self):
        self.swarm.begin_epoch()
        self.fleet.run_epoch()
        return self.swarm.tally()
