"""`teems evict`."""

import click

from pyteems._cli.serve import folder_option
from pyteems._formats.invitation import Invitation
from pyteems._formats.params import has_board
from pyteems._service.door import Door
from pyteems._service.folder import Folder

_MOST_ID_DIGITS = 10


@click.command()
@folder_option
@click.argument("users", nargs=-1, required=True, metavar="ID|INVITATION...")
def command(folder: Folder, users: tuple[str, ...]) -> None:
    """Shut users out at once, void their invitations, and free their ids.

    Name each by its id, or by the invitation that it was given.
    """
    door = Door(folder)
    clients = door.evict(*map(_user, users))
    when = "is shut out" if door.await_evictions() else "is shut out from the fleet's next epoch on"
    why_retired = (
        "Its server has no spare cells left"
        if has_board(door.settings.params)
        else "Its contacts may still hold tokens for it"
    )
    for client, is_free in clients.items():
        rest = (
            "The next `teems invite` gives the id out again."
            if is_free
            else f"{why_retired}, so only a successor can give the id out again."
        )
        click.echo(f"The holder of id {client} {when}, and its invitation is void. {rest}")
    if not door.settings.invite_only:
        click.echo("warning: anyone can enrol again; serve with --invite-only", err=True)


def _user(text: str) -> int | Invitation:
    is_id = text.strip().isdecimal() and len(text.strip()) <= _MOST_ID_DIGITS
    return int(text) if is_id else Invitation.parse(text)
