"""`teems status`."""

import json
from typing import Any

import click

from pyteems._cli import printable
from pyteems._cli.serve import folder_option
from pyteems._formats.text import counted
from pyteems._machine import format_bytes
from pyteems._service.folder import Folder


@click.command()
@folder_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(folder: Folder, as_json: bool) -> None:
    """Show how a messenger's servers are doing. Exits with 3 unless epochs are being committed."""
    status = folder.status()
    enrolled = sum(server["enrolled"] for server in status["servers"])
    taken = f"{enrolled} of {status['capacity']}" if status["servers"] else status["capacity"]
    lines = [
        f"{status['state']} at epoch {status['epoch']}, {status['epoch_ms']} ms an epoch,"
        f" backend {status['backend']}, {status['restarts']} restarts",
        *([f"problem: {status['problem']}"] if status["problem"] else []),
        f"{taken} ids{' taken' if status['servers'] else ''},"
        f" {'by invitation' if status['invite_only'] else 'open to anyone'}",
        *(_server_line(number, server) for number, server in enumerate(status["servers"])),
        f"metrics: {status['metrics']}",
    ]
    click.echo(json.dumps(status) if as_json else printable("\n".join(lines)))
    if status["state"] != "running":
        raise SystemExit(3)


def _server_line(number: int, server: dict[str, Any]) -> str:
    facts = [
        f"{server['enrolled']} enrolled",
        f"{server['connected']} online",
        f"{format_bytes(server['store_bytes'])} stored",
        f"last epoch {1000 * server['epoch_seconds']:.0f} ms",
    ]
    if server["set_aside"]:
        facts.append(f"{counted(server['set_aside'], 'parcel')} set aside")
    if server["turned_away"]:
        facts.append(f"{counted(server['turned_away'], 'connection')} turned away (ulimit -n)")
    return f"server {number} at {server['address']} port {server['port']}: {', '.join(facts)}"
