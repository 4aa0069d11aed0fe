"""`teems serve`."""

import signal
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from pyteems import _engines
from pyteems._backend import BACKENDS
from pyteems._cli import printable
from pyteems._cli._options import NUMBER, Command, launcher_from, placement_options
from pyteems._errors import InputError
from pyteems._fleet.local import LocalLauncher
from pyteems._service.folder import Folder
from pyteems._service.service import serve
from pyteems._service.settings import BOARD_PARAMS, DEFAULT_EPOCH_MS, DEFAULT_PARAMS
from pyteems._service.tally_files import read_tally

folder_option = click.option(
    "--dir",
    "folder",
    type=click.Path(file_okay=False, path_type=Path),
    callback=lambda _context, _option, path: Folder(path),
    required=True,
    help="The fleet's folder.",
)


def _parameter(name: str, text: str) -> Callable[[Command], Command]:
    default = getattr(DEFAULT_PARAMS, name) or getattr(BOARD_PARAMS, name)
    return click.option(
        f"--{name.replace('_', '-')}", type=NUMBER, help=f"{text}  [default: {default}]"
    )


@click.command()
@folder_option
@click.option(
    "--board",
    is_flag=True,
    default=None,
    help="Carry posts on a board, in place of the token and ID channels.",
)
@click.option(
    "--succeeds",
    type=click.Path(file_okay=False, path_type=Path),
    metavar="OLD",
    help="Take over the members of the fleet in this folder.",
)
@click.option(
    "--tally",
    type=click.Path(path_type=Path),
    callback=lambda _context, _option, path: path and read_tally(path),
    metavar="FILE",
    help="Add the tally of this TOML file. Its releases go to tally.csv in the folder.",
)
@_parameter("servers", "Server processes.")
@_parameter("clients", "Capacity: how many users can enrol.")
@click.option("--epoch-ms", type=NUMBER, help=f"The clock's period.  [default: {DEFAULT_EPOCH_MS}]")
@click.option(
    "--invite-only/--open-door",
    default=None,
    help="Whether enrolment needs `teems invite`.  [default: open-door]",
)
@click.option("--backend", type=click.Choice(BACKENDS), help="[default: native]")
@click.option(
    "--enclave",
    type=click.Path(path_type=Path),
    metavar="FILE",
    multiple=True,
    help="The signed enclave that made this fleet, if its folder keeps none.",
)
@placement_options
@click.option("--address", help="This machine's address for clients.  [default: 127.0.0.1]")
@click.option("--port", type=NUMBER, help="Server 0's; the others follow.  [default: free ones]")
@click.option("--metrics-address", help="Of the Prometheus endpoint.  [default: 127.0.0.1]")
@click.option("--metrics-port", type=NUMBER, help="[default: a free one, which is remembered]")
@_parameter("threads", "Worker threads in each server.")
@_parameter("msg_size", "Bytes in a message.")
@_parameter("token_out", "Messages that a user sends to contacts each epoch.")
@_parameter("token_in", "Times the cycle, the contacts that a user can have.")
@_parameter("token_cycle", "Epochs between two messages to one contact.")
@_parameter("id_out", "Contact requests that a user sends each epoch.")
@_parameter("id_in", "Contact requests that a user receives each epoch.")
@_parameter("backlog", "Messages from each contact that can wait.")
@_parameter("post_out", "With --board, posts that a user uploads each epoch.")
@_parameter("post_in", "With --board, posts that a user downloads each epoch.")
@_parameter("post_keep", "With --board, posts that the fleet keeps for each user.")
@_parameter("follows", "With --board, topics that a user can follow at once.")
@_parameter("filter_depth", "With --board, posts that a filter passes over each epoch.")
@click.option("--engine", type=_engines.for_service, metavar="NAME", help="[default: direct]")
def command(
    folder: Folder, enclave: tuple[Path, ...], succeeds: Path | None, **options: Any
) -> None:
    """Create the fleet in a folder, or reopen it, and run epochs until stopped.

    The folder remembers every setting but --hosts. Hosts, addresses, ports, the clock and the door
    can be changed at a later start.
    """
    launcher = launcher_from(options)
    if (options["address"] or options["port"]) and not isinstance(launcher, LocalLauncher):
        raise InputError("with --hosts, give addresses and ports in the hosts file")
    given = {name: value for name, value in options.items() if value is not None}
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        serve(folder, launcher, _say, given, enclave, Folder(succeeds) if succeeds else None)
    _say("Stopped.")


def _say(text: str) -> None:
    with suppress(OSError):  # The service outlives a log that is full or closed.
        click.echo(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {printable(text)}", err=True)
