"""What became of a trace's messages. docs/traces.md defines each figure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from pyteems._formats.histogram import format_histogram
from pyteems._traces.departures import NEVER
from pyteems._traces.spec import ReplaySpec
from pyteems._traces.times import MICROSECONDS
from pyteems._traces.trace import Integers, Trace

_QUANTILES = {"latency_p50": 0.5, "latency_p90": 0.9, "latency_p99": 0.99, "latency_max": 1.0}
_BUCKETS_PER_DOUBLING = 16
# Why a message never left, and why one that left never arrived.
_CAUSES = {
    **dict.fromkeys(("id", "token"), ("no token", "crowded out")),
    "board": ("not followed", "overwritten"),
    "tally": ("not listed", "not released"),
}


@dataclass(frozen=True, eq=False)
class Outcome:
    trace: Trace
    spec: ReplaySpec
    leaving: Integers  # Each message's epoch, or NEVER.
    arriving: Integers  # Likewise.

    @property
    def arrived(self) -> NDArray[np.bool_]:
        return np.not_equal(self.arriving, NEVER)

    def latencies(self) -> NDArray[np.float64]:
        """In seconds, to the end of the epoch of its arrival. NaN for one that was dropped."""
        epoch_us = float(self.spec.epoch_ms * 1000)
        waited_us = (self.arriving + 1) * epoch_us - self.trace.times_us
        return np.where(self.arrived, waited_us / MICROSECONDS, np.nan)

    def without_token(self) -> list[tuple[str, str]]:
        """Sender and receiver, in the order of their first messages."""
        trace, refused = self.trace, self.leaving == NEVER
        pairs = dict.fromkeys(zip(trace.senders[refused], trace.receivers[refused], strict=True))
        return [(trace.users[sender], trace.users[receiver]) for sender, receiver in pairs]

    def records(self) -> dict[str, Any]:
        """Columns with a value for each message."""
        trace, users = self.trace, np.array(self.trace.users, object)
        dropped = np.where(self.leaving == NEVER, *_CAUSES[self.spec.channel])
        return {
            "sender": users[trace.senders],
            "receiver": users[trace.receivers],
            "time": trace.times_us / MICROSECONDS,
            "outcome": np.where(self.arrived, "delivered", dropped),
            "latency": self.latencies(),
        }

    def summary(self) -> dict[str, Any]:
        latencies, epoch_seconds = self.latencies()[self.arrived], self.spec.epoch_ms / 1000
        # One edge is the epoch's length, where the waiting for a slot begins.
        buckets = np.ceil(np.log2(latencies / epoch_seconds) * _BUCKETS_PER_DOUBLING)
        steps, counts = np.unique(buckets, return_counts=True)
        edges = epoch_seconds * 2 ** (steps / _BUCKETS_PER_DOUBLING)
        active = np.setdiff1d(np.union1d(self.leaving, self.arriving), NEVER)
        return {
            "trace": self.trace.name,
            **self.spec.columns(),
            "epochs": int(active.max()) + 1,
            "epochs_run": len(active),
            "sent": len(self.leaving),
            "delivered": len(latencies),
            "dropped": len(self.leaving) - len(latencies),
            "pairs_without_token": len(self.without_token()),
            "latency_mean": float(latencies.mean()) if len(latencies) else None,
            **{
                name: float(np.quantile(latencies, share, method="inverted_cdf"))
                if len(latencies)
                else None
                for name, share in _QUANTILES.items()
            },
            "latency_histogram": format_histogram(dict(zip(edges, counts, strict=True))),
        }
