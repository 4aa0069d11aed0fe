"""Calibrates the planner at up to 2^18 clients, and holds its CPU and bytes against larger runs.

Needs an idle machine, and 10 GiB for 2^22 clients on both channels.
"""

import argparse
import sys
import tempfile

import pyteems

TARGET = 0.25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--channels", nargs="+", default=["token", "id"])
    parser.add_argument("--log-clients", nargs="+", type=int, default=[20, 22])
    parser.add_argument("--servers", type=int, default=4)
    options = parser.parse_args()
    errors = []
    for channel in options.channels:
        fleet = {"servers": options.servers, "threads": 1, "channel": channel}
        as_in_a_run = {**fleet, "sockets": "shared", "backlog": 0}
        with tempfile.TemporaryDirectory() as folder:
            pyteems.plan(2**18, out=folder, **as_in_a_run)
            for log in options.log_clients:
                planned = pyteems.plan(2**log, results=folder, **as_in_a_run)
                run = pyteems.run(clients=2**log, **fleet).iloc[0]
                for name, measured in (("cpu", run["cpu"]), ("bytes", run["bytes_max"])):
                    errors.append(planned[name] / measured - 1)
                    print(
                        f"{channel:<6}N=2^{log} {name:<6}planned {planned[name]:<12.4g}"
                        f"measured {measured:<12.4g}{errors[-1]:+.1%}",
                        flush=True,
                    )
    print(f"{run['machine']}, {run['backend']} backend; the target is within {TARGET:.0%}")
    sys.exit(bool(max(map(abs, errors)) > TARGET))


if __name__ == "__main__":
    main()
