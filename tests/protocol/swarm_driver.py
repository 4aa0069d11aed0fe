"""Runs a swarm against a fleet in memory."""

from functools import partial
from types import SimpleNamespace

from pyteems import _core
from pyteems._formats.params import encode
from pyteems._memory_fleet import MemoryFleet


class SwarmRun:
    def __init__(self, params, pattern, backend, epochs, load=0):
        self._arrived_seconds = 0
        self.fleet = MemoryFleet(params, backend)
        homes = range(min(params.clients, params.servers))
        invitations = {home: self.fleet.invitation(home) for home in homes}
        self.swarm = _core.Swarm(
            encode(params), self.fleet.keys, invitations, _core.Workload(pattern, 7, epochs, load)
        )
        for home in homes:
            end = SimpleNamespace(
                feed=partial(self._feed, home), drain=partial(self.swarm.drain, home)
            )
            self.fleet.join(home, end)
        for _ in range(self.swarm.setup_epochs):
            assert self.epoch().wrong == 0

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.fleet.close()

    def _feed(self, home, data):
        return self.swarm.feed(home, data, self._arrived_seconds)

    def epoch(self, seconds=0, arrived_seconds=0):
        self._arrived_seconds = arrived_seconds
        self.swarm.begin_epoch(seconds)
        self.fleet.run_epoch()
        return self.swarm.counts()
