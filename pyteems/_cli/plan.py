"""`teems plan`."""

import json
from pathlib import Path
from typing import Any

import click

from pyteems._backend import BACKENDS
from pyteems._cli._options import ENGINE_HELP, NUMBER, channel_options, given, setting_option
from pyteems._fleet.spec import SOCKETS
from pyteems._formats.params import CHANNELS
from pyteems._planner.api import CALIBRATION_CLIENTS, CORE_PRICE, plan
from pyteems._planner.report import describe
from pyteems._study.results import PAPER_GBPS


@click.command()
@click.option("--clients", type=NUMBER, required=True, help="N, the users, all online.")
@setting_option("epoch_ms", 1000, "The period to keep.")
@setting_option("servers", None, "Model this many, in place of the fewest cores that do.")
@setting_option("threads", None, "The same for the threads in each server.")
@setting_option(
    "sockets", "per-client", "A connection for each client, or one for a server's.", SOCKETS
)
@setting_option("backlog", 1, "Depth of the stored mail. 0 stores nothing.")
@setting_option("rtt_ms", 0, "Round trip between servers.", float)
@setting_option("client_rtt_ms", 0, "Round trip to the clients.", float)
@setting_option(
    "link_gbps", PAPER_GBPS, "Each server's link, in each direction. 0 for no limit.", float
)
@setting_option("core_price", CORE_PRICE, "Of a core for an hour, in any currency.", float)
@setting_option("gb_price", 0, "Of a gigabyte to or from the clients.", float)
@setting_option("results", None, "Calibrate from this folder of a sweep, or its summary.csv.", str)
@setting_option("out", None, "Keep this machine's calibration in a folder, for --results.", Path)
@setting_option("calibration_clients", CALIBRATION_CLIENTS, "The most to run on this machine.")
@setting_option(
    "channel", None, "This and the next default to the results', or as in `run`.", CHANNELS
)
@click.option("--engine", metavar="ENGINE", help=ENGINE_HELP)
@setting_option("backend", None, "Where the calibration runs.", BACKENDS)
@setting_option("msg_size", None, "B, the bytes in a message, with its header.")
@setting_option("token_out", None, "Token messages that a client sends each epoch.")
@setting_option("token_in", None, "Token messages that a client can receive each epoch.")
@setting_option("id_out", None, "ID messages that a client sends each epoch.")
@setting_option("id_in", None, "ID messages that a client can receive each epoch.")
@setting_option("token_cycle", None, "Epochs over which a token slot is shared.")
@channel_options
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool, **options: Any) -> None:
    """Model the servers, memory, traffic, disk and money that some clients need.

    Without --results, it first calibrates by four short runs: keep the machine idle.
    """
    answer = plan(**given(options))
    click.echo(json.dumps(answer) if as_json else describe(answer))
