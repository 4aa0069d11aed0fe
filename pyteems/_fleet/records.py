"""What an experiment measured. docs/running.md defines each figure."""

import statistics
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any

from pyteems import _engines
from pyteems._fleet.channel_settings import settings_in
from pyteems._fleet.spec import RunSpec
from pyteems._formats.histogram import format_histogram, parse_histogram, quantile
from pyteems._formats.network import Network

CSV_FIELDS = (
    *("N", "M", "T", "B", "E"),
    *("epoch_mean", "epoch_stddev", "epoch_max"),
    *("wn_mean", "wn_stddev", "wn_max"),
    *("bytes_mean", "bytes_stddev", "bytes_max"),
)
_LOAD_SETTINGS = ("epoch_ms", "load", "online", "session_epochs", "sockets")


@dataclass(frozen=True)
class Record:
    """One server in one measured epoch. Times are in seconds."""

    server: int
    epoch_number: int  # From 1.
    epoch: float
    wn: float
    bytes: int
    cpu: float
    peak_rss_bytes: int
    steps: dict[str, float]  # CPU time by step, which sums to `cpu`.
    path: dict[str, float]  # Critical-path CPU time by round, from the close to the release.
    ecalls: int | None = None  # Without those of helper threads. Results of 0.1.0 lack it.


@dataclass(frozen=True)
class RunResult:
    """One launch of a fleet. The counts are totals over the measured epochs."""

    spec: RunSpec
    records: list[Record]
    sent: int
    delivered: int
    dropped: int
    wrong: int
    backend: str
    simd: str
    crypto: str
    network: str  # "emulated", or else "loopback" for one host and "real" for several.
    cores_shared: bool
    size_class: str | None = None  # Of an SGX backend, as in TEEMS_SGX_LADDER.
    oblivious: bool = True  # False if the engine says that it hides nothing.
    # Results of 0.1.0 lack these.
    seconds: float | None = None  # That the measured epochs took, by the clock.
    latency_histogram: str = ""
    client_bytes: float | None = None
    queued: int | None = None
    stored: int | None = None
    waiting: int | None = None

    @property
    def rounds(self) -> int:
        """The exchanges between servers from the close to the release, in an epoch with most."""
        return max(map(_rounds_in, self.records))

    def summary(self) -> dict[str, Any]:
        """What `teems run --json` prints. It starts with CSV_FIELDS."""
        params, epochs = self.spec.params, self.spec.epochs
        return {
            "N": params.clients,
            "M": params.servers,
            "T": params.threads,
            "B": params.msg_size,
            "E": epochs,
            **self._pooled("epoch"),
            **self._pooled("wn"),
            **self._pooled("bytes"),
            "sent": self.sent,
            "delivered": self.delivered,
            "dropped": self.dropped,
            "wrong": self.wrong,
            "cpu_mean": sum(record.cpu for record in self.records) / epochs,
            "projected_mean": self._projected_seconds() / epochs,
            "peak_rss_bytes": self._peak_rss_bytes(),
            "backend": self.backend,
            "size_class": self.size_class,
            "simd": self.simd,
            "crypto": self.crypto,
            "attestation": "skipped",  # The simulated clients trust the keys that servers report.
            "channel": self.spec.channel,
            "engine": _engines.name_of(params.engine),
            "traffic": self.spec.traffic,
            "network": self.network,
            "cores_shared": self.cores_shared,
            "engine_sha256": _engines.sha256_of(params.engine) or None,
            "oblivious": self.oblivious,
            "rounds": self.rounds,
            **asdict(self.spec.emulated or Network()),
            **{name: getattr(self.spec, name) for name in _LOAD_SETTINGS},
            "backlog": params.backlog,
            **latency_figures([self]),
            "throughput": self.seconds and (self.delivered - (self.stored or 0)) / self.seconds,
            "period": self.seconds and self.seconds / epochs,
            "client_bytes": self.client_bytes,
            "queued": self.queued,
            "stored": self.stored,
            "waiting": self.waiting,
            **settings_in(params),
            **{f"step_{step}": seconds for step, seconds in self.step_seconds().items()},
        }

    def step_seconds(self) -> dict[str, float]:
        """The CPU time of each step in one epoch, over all servers."""
        totals: dict[str, float] = defaultdict(float)
        for record in self.records:
            for step, seconds in record.steps.items():
                totals[step] += seconds / self.spec.epochs
        return dict(totals)

    def _pooled(self, measure: str) -> dict[str, float]:
        values = [getattr(record, measure) for record in self.records]
        return {
            f"{measure}_mean": statistics.fmean(values),
            f"{measure}_stddev": statistics.stdev(values) if len(values) > 1 else 0.0,
            f"{measure}_max": max(values),
        }

    def _projected_seconds(self) -> float:
        slowest: dict[tuple[int, str], float] = defaultdict(float)
        for record in self.records:
            for name, seconds in record.path.items():
                key = (record.epoch_number, name)
                slowest[key] = max(slowest[key], seconds)
        epochs = defaultdict(list)
        for record in self.records:
            epochs[record.epoch_number].append(record)
        return sum(slowest.values()) + sum(map(self._emulated_seconds, epochs.values()))

    def _emulated_seconds(self, epoch: list[Record]) -> float:
        network = self.spec.emulated or Network()
        bits = 8 * max(record.bytes for record in epoch)
        sending = bits / (network.link_gbps * 1e9) if network.link_gbps else 0.0
        return _rounds_in(epoch[0]) * network.rtt_ms / 2000 + sending

    def _peak_rss_bytes(self) -> int:
        peaks: dict[int, int] = defaultdict(int)
        for record in self.records:
            peaks[record.server] = max(peaks[record.server], record.peak_rss_bytes)
        return sum(peaks.values())


def _rounds_in(record: Record) -> int:
    return len(record.path.keys() - {"release"})


def latency_figures(results: Iterable[RunResult]) -> dict[str, Any]:
    """Over all their messages. Each is None if no latency was measured."""
    counts = sum(
        (parse_histogram(result.latency_histogram) for result in results), Counter[float]()
    )
    return {
        "latency_p50": quantile(counts, 0.5),
        "latency_p99": quantile(counts, 0.99),
        "latency_histogram": format_histogram(counts) or None,
    }
