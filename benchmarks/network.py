"""Checks the emulated network against its settings. Exits with 1 if it is too far off."""

import sys

import pyteems

RTT_MS = 40
DELAY_TOLERANCE = 0.2
RATE_TOLERANCE = 0.1
# Slow enough that the computation, which partly overlaps the transfer, hardly counts.
RATES = ((0.01, 2**13), (0.1, 2**16))  # Gbps, and clients.


def run(clients: int, channel: str, **network: float) -> dict[str, float]:
    table = pyteems.run(clients=clients, servers=4, channel=channel, epochs=5, **network)
    return {name: float(table[name][0]) for name in ("epoch_mean", "rounds", "bytes_mean")}


def main() -> int:
    good = True
    for channel in ("id", "token"):
        near, far = run(1024, channel), run(1024, channel, rtt_ms=RTT_MS)
        added_ms = 1000 * (far["epoch_mean"] - near["epoch_mean"])
        expected_ms = far["rounds"] * RTT_MS / 2
        good &= abs(added_ms / expected_ms - 1) <= DELAY_TOLERANCE
        print(
            f"--rtt-ms {RTT_MS}, {channel}, {far['rounds']:.0f} rounds:"
            f" {added_ms:.0f} ms longer, for {expected_ms:.0f}"
        )
    for gbps, clients in RATES:
        free, limited = run(clients, "token"), run(clients, "token", link_gbps=gbps)
        gigabits, seconds = limited["bytes_mean"] * 8 / 1e9, limited["epoch_mean"]
        least, most = gigabits / seconds, gigabits / (seconds - free["epoch_mean"])
        good &= 1 - RATE_TOLERANCE <= least / gbps <= most / gbps <= 1 + RATE_TOLERANCE
        print(
            f"--link-gbps {gbps}: {least:.4f} Gbps over the whole epoch,"
            f" {most:.4f} over the time that the limit added"
        )
    return 0 if good else 1


if __name__ == "__main__":
    sys.exit(main())
