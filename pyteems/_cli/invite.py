"""`teems invite`."""

import click

from pyteems._cli.serve import folder_option
from pyteems._service.door import Door
from pyteems._service.folder import Folder


@click.command()
@folder_option
@click.option("--count", type=click.IntRange(1), default=1, help="How many, one on each line.")
@click.option("--client", type=int, help="Print the invitation for this id again instead.")
def command(folder: Folder, count: int, client: int | None) -> None:
    """Print an invitation for `teems user create --invitation`. It enrols one user, once."""
    door = Door(folder)
    for invitation in door.invite(count) if client is None else [door.invitation_for(client)]:
        click.echo(invitation)
