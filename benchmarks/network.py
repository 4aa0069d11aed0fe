"""Checks the emulated network against its settings. Exits with 1 if it is too far off."""

import sys
from typing import NamedTuple

import pyteems

RTT_MS = 40
DELAY_TOLERANCE = 0.2
RATE_TOLERANCE = 0.1


class Epoch(NamedTuple):
    seconds: float  # The best of five, since other work on the machine only adds.
    gigabits: float  # Into one server.
    rounds: int


def measure(clients: int, channel: str, **network: float) -> Epoch:
    records = pyteems.run(
        clients=clients, servers=4, channel=channel, epochs=5, records=True, **network
    )
    seconds = records.groupby("epoch_number")["epoch"].mean().min()
    return Epoch(seconds, records["bytes"].mean() * 8 / 1e9, records["rounds"][0])


def check(what: str, measured: float, expected: float, tolerance: float) -> bool:
    good = abs(measured / expected - 1) <= tolerance
    print(f"{'ok  ' if good else 'FAIL'} {what}: {measured:.3g}, for {expected:.3g}")
    return good


def delay(channel: str) -> bool:
    near, far = measure(1024, channel), measure(1024, channel, rtt_ms=RTT_MS)
    what = f"ms that --rtt-ms {RTT_MS} adds to the {far.rounds} rounds of the {channel} channel"
    added_ms = 1000 * (far.seconds - near.seconds)
    return check(what, added_ms, far.rounds * RTT_MS / 2, DELAY_TOLERANCE)


def slow_link(gbps: float) -> bool:
    epoch = measure(2**13, "token", link_gbps=gbps)
    return check("Gbps over a whole epoch", epoch.gigabits / epoch.seconds, gbps, RATE_TOLERANCE)


def fast_link(gbps: float) -> bool:
    """The computation counts here, and cancels out against an epoch at half the rate."""
    full, half = (measure(2**16, "token", link_gbps=rate) for rate in (gbps, gbps / 2))
    carried = full.gigabits / (half.seconds - full.seconds)
    return check("Gbps without the computation", carried, gbps, RATE_TOLERANCE)


if __name__ == "__main__":
    sys.exit(not all([delay("id"), delay("token"), slow_link(0.01), fast_link(0.1)]))
