"""`teems plan`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pyteems._backend import BACKENDS
from pyteems._cli._options import ENGINE_HELP, NUMBER, Command
from pyteems._fleet.spec import SOCKETS
from pyteems._formats.params import CHANNELS
from pyteems._planner.api import CALIBRATION_CLIENTS, CORE_PRICE, plan
from pyteems._planner.report import describe
from pyteems._study.results import PAPER_GBPS


def _option(flag: str, kind: Any, default: object, text: str) -> Callable[[Command], Command]:
    kind = click.Choice(kind, case_sensitive=False) if isinstance(kind, tuple) else kind
    return click.option(flag, type=kind, default=default, show_default=True, help=text)


@click.command()
@click.option("--clients", type=NUMBER, required=True, help="N, the users, all online.")
@_option("--epoch-ms", NUMBER, 1000, "The period to keep.")
@_option("--servers", NUMBER, None, "Model this many, in place of the fewest cores that do.")
@_option("--threads", NUMBER, None, "The same for the threads in each server.")
@_option("--sockets", SOCKETS, "per-client", "A connection for each client, or one for a server's.")
@_option("--backlog", NUMBER, 1, "Depth of the stored mail. 0 stores nothing.")
@_option("--rtt-ms", float, 0, "Round trip between servers.")
@_option("--client-rtt-ms", float, 0, "Round trip to the clients.")
@_option("--link-gbps", float, PAPER_GBPS, "Each server's link, in each direction. 0 for no limit.")
@_option("--core-price", float, CORE_PRICE, "Of a core for an hour, in any currency.")
@_option("--gb-price", float, 0, "Of a gigabyte to or from the clients.")
@_option("--results", str, None, "Calibrate from this folder of a sweep, or its summary.csv.")
@_option("--out", Path, None, "Keep this machine's calibration in a folder, for --results.")
@_option("--calibration-clients", NUMBER, CALIBRATION_CLIENTS, "The most to run on this machine.")
@_option("--channel", CHANNELS, None, "This and the next default to the results', or as in `run`.")
@click.option("--engine", metavar="ENGINE", help=ENGINE_HELP)
@_option("--backend", BACKENDS, None, "Where the calibration runs.")
@_option("--msg-size", NUMBER, None, "B, the bytes in a message, with its header.")
@_option("--token-out", NUMBER, None, "Token messages that a client sends each epoch.")
@_option("--token-in", NUMBER, None, "Token messages that a client can receive each epoch.")
@_option("--id-out", NUMBER, None, "ID messages that a client sends each epoch.")
@_option("--id-in", NUMBER, None, "ID messages that a client can receive each epoch.")
@_option("--token-cycle", NUMBER, None, "Epochs over which a token slot is shared.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool, **options: Any) -> None:
    """Model the servers, memory, traffic, disk and money that some clients need.

    Without --results, it first calibrates by four short runs: keep the machine idle.
    """
    answer = plan(**{name: value for name, value in options.items() if value is not None})
    click.echo(json.dumps(answer) if as_json else describe(answer))
