"""The ingest of a fleet that has been restarted as often as it can remember, and of a fresh one."""

import time
from contextlib import closing
from dataclasses import dataclass
from functools import cache, partial
from statistics import median

from pyteems import _core
from pyteems._bench.cases import Figures
from pyteems._errors import TeemsError
from pyteems._formats.params import Params, encode, plan_of
from pyteems._memory_fleet import MemoryFleet

# Small, since every restart runs an epoch. Only a fleet with a backlog seals its state.
_PARAMS = Params(clients=2048, servers=1, backlog=1)
_LINK = _PARAMS.servers
_EPOCHS = 32


@dataclass(frozen=True)
class Restarts:
    """One for every 1,024 rows. Both figures are the seconds for 2^log_rows bundles."""

    def measure(self, log_rows: int, backend: str) -> Figures:
        states = _states_after(2**log_rows // 1024, backend)
        with (
            closing(MemoryFleet(_PARAMS, backend)) as fresh,
            closing(MemoryFleet(_PARAMS, backend, states)) as aged,
        ):
            fleets = {"fresh": (fresh, _enrol(fresh)), "aged": (aged, _enrol(aged))}
            turns = [{name: _ingest(*fleets[name]) for name in fleets} for _ in range(_EPOCHS)]
        scale = 2**log_rows / _PARAMS.clients
        return {name: median(turn[name] for turn in turns) * scale for name in fleets}


@cache
def _states_after(restarts: int, backend: str) -> list[bytes]:
    states: list[bytes] = []

    def store(fleet: MemoryFleet) -> None:
        states[:] = [fleet.enclaves[0].seal_state()]

    for _ in range(restarts):
        with closing(MemoryFleet(_PARAMS, backend, states)) as fleet:
            fleet.run_epoch(partial(store, fleet))
    return states


def _enrol(fleet: MemoryFleet) -> _core.ManualClients:
    clients = _core.ManualClients(encode(_PARAMS), fleet.keys, 0, fleet.invitation(0))
    fleet.join(0, clients)
    return clients


def _ingest(fleet: MemoryFleet, clients: _core.ManualClients) -> float:
    """The CPU time of the ECALL that takes an epoch's bundles. Padding costs what a token does."""
    frames = memoryview(bytearray(_PARAMS.clients * plan_of(_PARAMS).max_client_frame_bytes))
    clients.begin_epoch()
    size = clients.drain(frames)
    started = time.thread_time()
    fleet.enclaves[0].feed(_LINK, frames[:size])
    seconds = time.thread_time() - started
    if fleet.enclaves[0].progress().bundles != _PARAMS.clients:
        raise TeemsError("the benchmark's server did not take every bundle")
    fleet.run_epoch()
    return seconds
