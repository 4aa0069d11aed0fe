"""What the benchmark runs. Each case gives figures by name, in seconds, bytes or calls."""

import os
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from pyteems import _core, oblivious
from pyteems._bench.bare_sockets import time_bare_servers
from pyteems._fleet.experiment import run_experiment
from pyteems._fleet.spec import RunSpec

Figures = dict[str, float]


class Case(Protocol):
    def measure(self, log_rows: int, backend: str) -> Figures: ...


@dataclass(frozen=True)
class Yardstick:
    """A bitonic sort that moves whole rows at each comparison."""

    def measure(self, log_rows: int, backend: str) -> Figures:
        return {"sort": _core.oblivious.time_textbook_sort(log_rows)}


@dataclass(frozen=True)
class PlainCopy:
    def measure(self, log_rows: int, backend: str) -> Figures:
        return {"cpu": _core.oblivious.time_copy(log_rows)}


@dataclass(frozen=True)
class Primitive:
    """One call of `pyteems.oblivious` on one thread, which is always native."""

    name: str
    width: int = 256
    extra_rows: int = 0

    def measure(self, log_rows: int, backend: str) -> Figures:
        count, rng = 2**log_rows + self.extra_rows, np.random.default_rng(0)
        rows = np.ones((count, self.width), np.uint8)
        keys = rng.integers(2**64, size=count, dtype=np.uint64)
        keep = keys % 2 == 0
        positions = np.flatnonzero(keep)
        calls: dict[str, Callable[[], object]] = {
            "sort": lambda: oblivious.sort(keys, rows),
            "shuffle": lambda: oblivious.shuffle(rows),
            "compact": lambda: oblivious.compact(rows, keep),
            "expand": lambda: oblivious.expand(rows, positions),
        }
        started = time.thread_time()
        calls[self.name]()
        return {"cpu": time.thread_time() - started}


@dataclass(frozen=True)
class Epochs:
    """One launch of `teems run` with uniform traffic, for one epoch after the warm-up."""

    channel: str
    servers: int = 4
    threads: int = 1
    engine: str = "direct"
    scale: float = 1  # Of the number of clients.
    extra_clients: int = 0
    simd: str = ""
    sockets: str = "shared"
    msg_size: int = 256
    settings: tuple[tuple[str, int], ...] = ()  # The channel's own.

    def spec(self, log_rows: int, backend: str) -> RunSpec:
        return RunSpec.from_flat(
            clients=max(int(2**log_rows * self.scale), 1) + self.extra_clients,
            servers=self.servers,
            threads=self.threads,
            channel=self.channel,
            engine=self.engine,
            sockets=self.sockets,
            epochs=1,
            backend=backend,
            msg_size=self.msg_size,
            **dict(self.settings),
        )

    def measure(self, log_rows: int, backend: str) -> Figures:
        with _forced_simd(self.simd):
            result = run_experiment(self.spec(log_rows, backend))
        steps: Counter[str] = Counter()
        for record in result.records:
            steps.update(record.steps)
        summary = result.summary()
        wanted = ("cpu_mean", "epoch_mean", "bytes_max", "peak_rss_bytes", "rounds")
        ecalls = sum(record.ecalls or 0 for record in result.records)
        return {name: summary[name] for name in wanted} | dict(steps) | {"ecalls": ecalls}


@dataclass(frozen=True)
class BareSockets:
    """Moves the bundles and mailboxes of those epochs, and does nothing else."""

    like: Epochs

    def measure(self, log_rows: int, backend: str) -> Figures:
        return {"cpu": time_bare_servers(self.like.spec(log_rows, backend).params)}


@contextmanager
def _forced_simd(simd: str) -> Iterator[None]:
    before = os.environ.get("TEEMS_SIMD", "")
    os.environ["TEEMS_SIMD"] = simd or before
    try:
        yield
    finally:
        os.environ["TEEMS_SIMD"] = before
