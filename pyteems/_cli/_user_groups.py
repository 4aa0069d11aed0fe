"""The commands of `teems user` for groups and tip boxes."""

import json
from dataclasses import asdict

import click

from pyteems._cli._user_options import client_command, json_option
from pyteems._client import wording
from pyteems._client.client import Client
from pyteems._client.records import GroupKind


@click.group()
def group() -> None:
    """Make, join and leave groups, on a board. `send` writes to one by its name."""


@client_command
@click.argument("name")
@click.option("--anonymous", is_flag=True, help="Members see neither each other nor who writes.")
@click.option("--announce", is_flag=True, help="Only you write, and only you see the members.")
def create(client: Client, name: str, anonymous: bool, announce: bool) -> None:
    """Make a group, which you own."""
    if anonymous and announce:
        raise click.UsageError("Give --anonymous or --announce, not both.")
    kind: GroupKind = "anonymous" if anonymous else "announce" if announce else "plain"
    client.create_group(name, kind=kind)


@client_command
@click.argument("name")
@click.argument("contacts", metavar="CONTACT...", nargs=-1, required=True)
def add(client: Client, name: str, contacts: tuple[str, ...]) -> None:
    """Invite contacts to your group. Its members see your names for them."""
    client.add_members(name, *contacts)


@client_command
@click.argument("name")
def accept(client: Client, name: str) -> None:
    """Join a group to which you were invited."""
    client.accept_group(name)


@client_command
@click.argument("name")
@click.argument("contact")
def remove(client: Client, name: str, contact: str) -> None:
    """Remove a member from your group."""
    client.remove_member(name, contact)


@client_command
@click.argument("name")
def leave(client: Client, name: str) -> None:
    """Leave or decline a group, or end your own. Its letters stay."""
    client.leave_group(name)


@client_command
@json_option
def show(client: Client, as_json: bool) -> None:
    """Show groups, invitations, tip boxes and their threads."""
    groups = client.groups()
    if as_json:
        click.echo(json.dumps([asdict(each) for each in groups], indent=2))
        return
    width = max((len(each.name) for each in groups), default=0)
    for each in groups:
        line = f"{each.name:{width}}  {each.kind:9}  {each.state:7}  {wording.company(each)}"
        click.echo(line.rstrip())


@click.group()
def tipbox() -> None:
    """Take tips from anyone on the board, or give one, anonymously."""


@client_command
@click.argument("name")
def create_box(client: Client, name: str) -> None:
    """Make a tip box, and print the string to publish.

    Each writer appears as a thread, NAME-1 and so on, which `send` answers.
    """
    click.echo(client.create_tip_box(name))


@client_command
@click.argument("name")
@click.argument("box")
def open_box(client: Client, name: str, box: str) -> None:
    """Begin a thread with someone's tip box. `send NAME` then writes to it."""
    client.open_tip_box(name, box)


for _subcommand in (create, add, accept, remove, leave):
    group.add_command(_subcommand)
group.add_command(show, "list")
tipbox.add_command(create_box, "create")
tipbox.add_command(open_box, "open")
COMMANDS = [group, tipbox]
