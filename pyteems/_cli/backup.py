"""`teems backup`."""

from pathlib import Path

import click

from pyteems._cli import printable
from pyteems._cli.serve import folder_option
from pyteems._service.backup import back_up
from pyteems._service.folder import Folder


@click.command()
@folder_option
@click.argument("target", type=click.Path(path_type=Path))
def command(folder: Folder, target: Path) -> None:
    """Copy a fleet, running or not, to the new folder TARGET, with all servers at one epoch.

    The copy holds the fleet's keys. To restore it, stop the fleet and serve the copy.
    """
    epoch = back_up(folder, target)
    click.echo(printable(f"{target} holds the fleet as it was after epoch {epoch}."))
