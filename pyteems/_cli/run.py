"""`teems run`."""

import json
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pyteems import _core
from pyteems._cli._options import (
    ENGINE_HELP,
    NUMBER,
    Command,
    backend_option,
    deployment_from,
    placement_options,
)
from pyteems._cli._progress import shown_progress
from pyteems._fleet.report import describe
from pyteems._fleet.spec import SOCKETS, RunSpec
from pyteems._formats.params import CHANNELS


def _number(flag: str, default: int, text: str) -> Callable[[Command], Command]:
    return click.option(flag, type=NUMBER, default=default, show_default=True, help=text)


def _fraction(flag: str, text: str) -> Callable[[Command], Command]:
    return click.option(flag, type=float, metavar="NUMBER", help=text)


def _choice(
    flag: str, choices: tuple[str, ...], default: str, text: str
) -> Callable[[Command], Command]:
    kind = click.Choice(choices, case_sensitive=False)
    return click.option(flag, type=kind, default=default, show_default=True, help=text)


@click.command()
@click.option("--clients", type=NUMBER, required=True, help="N, the simulated clients.")
@click.option("--servers", type=NUMBER, required=True, help="M, the server processes.")
@_number("--threads", 1, "T, the worker threads in each server.")
@_number("--msg-size", 256, "B, the bytes in a message, with its header.")
@_number("--epochs", 3, "E, the measured epochs.")
@_choice("--channel", CHANNELS, "both", "Sets the other channel's slots to 0.")
@click.option("--engine", default="direct", show_default=True, metavar="ENGINE", help=ENGINE_HELP)
@_choice("--traffic", _core.TRAFFIC, "uniform", "Who writes to whom.")
@_number("--seed", 0, "Fixes the traffic, never a key.")
@_number("--token-out", 1, "Token messages that a client sends each epoch.")
@_number("--token-in", 1, "Token messages that a client can receive each epoch.")
@_number("--id-out", 1, "ID messages that a client sends each epoch.")
@_number("--id-in", 1, "ID messages that a client can receive each epoch.")
@_number("--token-cycle", 1, "Epochs over which a token slot is shared.")
@_number("--epoch-ms", 0, "Begin an epoch this often; 0 for one right after another.")
@_fraction("--load", "Messages a second from each online client.  [default: every slot is full]")
@click.option(
    "--online", default=1.0, show_default=True, metavar="SHARE", help="Of the clients, at any time."
)
@_number("--session-epochs", 10, "Epochs for which a client stays online.")
@_number("--backlog", 0, "Store mail for the absent, in backlogs of this depth.")
@_choice("--sockets", SOCKETS, "shared", "Whether each client has a connection of its own.")
@_fraction("--rtt-ms", "Emulate this round trip between servers.")
@_fraction("--link-gbps", "Emulate this rate into each server from the others; 0 for no limit.")
@_fraction("--client-rtt-ms", "Emulate this round trip between clients and their servers.")
@backend_option
@placement_options
@click.option(
    "--logs",
    type=click.Path(file_okay=False, path_type=Path),
    help="Keep the logs in this folder. Otherwise they are kept only after a failure.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(logs: Path | None, as_json: bool, **options: Any) -> None:
    """Run one experiment and check every delivery.

    A number may be written as a power: --clients 2^20.
    """
    deployment = deployment_from(options)
    spec = RunSpec.from_flat(**options)
    with shown_progress() as progress:
        result, _ = deployment.run(spec, logs, progress)
    click.echo(json.dumps(result.summary()) if as_json else describe(result))
