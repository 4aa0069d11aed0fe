"""Compares `cpu_mean` across three SSH hosts with that of the same run on one.

The hosts are the tests' network namespaces, so it needs root and what `make test` installs.
The two runs take turns, and the best of each counts.
"""

import argparse
import json
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
sys.path[:0] = [str(ROOT), str(ROOT / "tests/remote")]

from ssh_testbed import SshTestbed, why_no_testbed  # noqa: E402

TARGET = 1.2


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--clients", default="2^18")
    parser.add_argument("--servers", default="4")
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if reason := why_no_testbed():
        sys.exit(reason)
    run = ("run", "--json", "--clients", options.clients, "--servers", options.servers)
    placements = {"local": (), "three hosts": ("--hosts", "a,b,c")}
    seconds: dict[str, list[float]] = {name: [] for name in placements}
    testbed = SshTestbed()
    try:
        testbed.teems("fleet", "install", "--hosts", "a,b,c")
        for _ in range(options.rounds):
            for name, placement in placements.items():
                result = json.loads(testbed.teems(*run, *placement).stdout)
                seconds[name].append(result["cpu_mean"])
    finally:
        testbed.close()
    print("N = {N}, M = {M}, {backend} backend, {simd}, {crypto}".format_map(result))
    for name, each in seconds.items():
        print(f"{name:<12} cpu_mean {min(each):.3f} s, of {' '.join(f'{s:.3f}' for s in each)}")
    ratio = min(seconds["three hosts"]) / min(seconds["local"])
    print(f"ratio {ratio:.2f}; the target is at most {TARGET}")
    sys.exit(ratio > TARGET)


if __name__ == "__main__":
    main()
