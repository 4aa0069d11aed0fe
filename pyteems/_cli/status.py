"""`teems status`."""

import json

import click

from pyteems._cli import printable
from pyteems._cli.serve import folder_option
from pyteems._machine import format_bytes
from pyteems._service.folder import Folder


@click.command()
@folder_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(folder: Folder, as_json: bool) -> None:
    """Show how a messenger's servers are doing. Exits with 3 unless epochs are being committed."""
    status = folder.status()
    lines = [
        f"{status['state']} at epoch {status['epoch']}, {status['epoch_ms']} ms an epoch,"
        f" backend {status['backend']}, {status['restarts']} restarts",
        *([f"problem: {status['problem']}"] if status["problem"] else []),
        f"{sum(server['enrolled'] for server in status['servers'])} of {status['capacity']} ids"
        f" taken, {'by invitation' if status['invite_only'] else 'open to anyone'}",
        *(
            f"server {number} at {server['address']} port {server['port']}:"
            f" {server['enrolled']} enrolled, {server['connected']} online,"
            f" {format_bytes(server['store_bytes'])} stored,"
            f" last epoch {1000 * server['epoch_seconds']:.0f} ms"
            for number, server in enumerate(status["servers"])
        ),
        f"metrics: {status['metrics']}",
    ]
    click.echo(json.dumps(status) if as_json else printable("\n".join(lines)))
    if status["state"] != "running":
        raise SystemExit(3)
