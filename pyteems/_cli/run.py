"""`teems run`."""

import json
from pathlib import Path
from typing import Any

import click

from pyteems._cli._options import (
    ENGINE_HELP,
    NUMBER,
    backend_option,
    channel_options,
    deployment_from,
    given,
    placement_options,
    setting_option,
)
from pyteems._cli._progress import shown_progress
from pyteems._fleet.report import describe
from pyteems._fleet.spec import SOCKETS, TRAFFIC, RunSpec
from pyteems._formats.params import CHANNELS


@click.command()
@click.option("--clients", type=NUMBER, required=True, help="N, the simulated clients.")
@click.option("--servers", type=NUMBER, required=True, help="M, the server processes.")
@setting_option("threads", 1, "T, the worker threads in each server.")
@setting_option("msg_size", 256, "B, the bytes in a message, with its header.")
@setting_option("epochs", 3, "E, the measured epochs.")
@setting_option("channel", "both", "What the fleet has; both is id and token.", CHANNELS)
@click.option("--engine", default="direct", show_default=True, metavar="ENGINE", help=ENGINE_HELP)
@setting_option("traffic", "uniform", "Who writes to whom.", TRAFFIC)
@setting_option("seed", 0, "Fixes the traffic, never a key.")
@setting_option("token_out", 1, "Token messages that a client sends each epoch.")
@setting_option("token_in", 1, "Token messages that a client can receive each epoch.")
@setting_option("id_out", 1, "ID messages that a client sends each epoch.")
@setting_option("id_in", 1, "ID messages that a client can receive each epoch.")
@setting_option("token_cycle", 1, "Epochs over which a token slot is shared.")
@channel_options
@setting_option("epoch_ms", 0, "Begin an epoch this often; 0 for one right after another.")
@setting_option(
    "load", None, "Messages a second from each online client.  [default: every slot is full]", float
)
@click.option(
    "--online", default=1.0, show_default=True, metavar="SHARE", help="Of the clients, at any time."
)
@setting_option("session_epochs", 10, "Epochs for which a client stays online.")
@setting_option(
    "backlog", 0, "Store mail for the absent, in backlogs of this depth, or log the board."
)
@setting_option("sockets", "shared", "Whether each client has a connection of its own.", SOCKETS)
@setting_option("rtt_ms", None, "Emulate this round trip between servers.", float)
@setting_option(
    "link_gbps", None, "Emulate this rate into each server from the others; 0 for no limit.", float
)
@setting_option(
    "client_rtt_ms", None, "Emulate this round trip between clients and their servers.", float
)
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
    spec = RunSpec.from_flat(**given(options))
    with shown_progress() as progress:
        result, _ = deployment.run(spec, logs, progress)
    click.echo(json.dumps(result.summary()) if as_json else describe(result))
