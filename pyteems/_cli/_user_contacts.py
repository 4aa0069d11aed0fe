"""The commands of `teems user` that keep the list of contacts."""

import json
from dataclasses import asdict

import click

from pyteems._cli._user_options import client_command, json_option
from pyteems._client import wording
from pyteems._client.client import Client
from pyteems._formats.sizes import parse_size


@client_command
@click.argument("name")
@click.argument("address")
@click.option("--note", default="", metavar="TEXT", help="A line for them, such as who you are.")
def add(client: Client, name: str, address: str, note: str) -> None:
    """Ask for contact, or accept a request."""
    client.add(name, address, note=note)


@client_command
@json_option
def contacts(client: Client, as_json: bool) -> None:
    """Show contacts and waiting requests."""
    known = client.contacts()
    if as_json:
        click.echo(json.dumps([asdict(contact) for contact in known], indent=2))
        return
    width = max((len(contact.name or "-") for contact in known), default=0)
    for contact in known:
        line = f"{contact.name or '-':{width}}  {contact.state:12}  {contact.address}"
        click.echo(f"{line}  {wording.remark(contact)}".rstrip())


@client_command
@click.argument("name")
@click.argument("new_name")
def rename(client: Client, name: str, new_name: str) -> None:
    """Give a contact another name."""
    client.rename(name, new_name)


@client_command
@click.argument("name")
@click.argument("address")
def readdress(client: Client, name: str, address: str) -> None:
    """Give a contact a new address, and keep its letters."""
    client.readdress(name, address)


@client_command
@click.argument("who", metavar="NAME|ADDRESS")
def remove(client: Client, who: str) -> None:
    """Forget a request, or a contact or a group with its letters and files."""
    client.remove(who)


@client_command
@click.argument("name")
@click.argument("number", nargs=-1)
@click.option("--clear", is_flag=True, help="Take the verified mark away.")
def verify(client: Client, name: str, number: tuple[str, ...], clear: bool) -> None:
    """Show a safety number, or check the one that your contact sees.

    Get their NUMBER in person or in a call. If it is right, the contact is marked as verified.
    """
    if number and clear:
        raise click.UsageError("Give NUMBER or --clear, not both.")
    if number or clear:
        client.verify(name, " ".join(number) if number else None)
    click.echo("verified" if number else client.safety_number(name))


@client_command
@click.argument("who", metavar="NAME|ADDRESS")
def block(client: Client, who: str) -> None:
    """Block a contact or a request."""
    client.block(who)


@client_command
@click.argument("name")
def unblock(client: Client, name: str) -> None:
    """Take up a blocked conversation again."""
    client.unblock(name)


@client_command
@click.argument("name")
@click.argument("size", required=False)
def quota(client: Client, name: str, size: str | None) -> None:
    """Show or set the room for a contact's letters and files.

    A SIZE is like 500MB or 1GiB. Letters that do not fit wait with the contact.
    """
    if size is not None:
        client.set_quota(name, parse_size(size))
    click.echo(wording.quota(*client.quota(name)))


@client_command
@click.argument("name")
@click.argument("state", type=click.Choice(["on", "off"], case_sensitive=False), required=False)
def receipts(client: Client, name: str, state: str | None) -> None:
    """Show or set whether a contact is told that its letters have arrived.

    On a board, receipts let a contact measure how busy you are. Without them, its letters wait for
    you only until it needs their cells.
    """
    if state is not None:
        client.set_receipts(name, state == "on")
    click.echo(wording.receipts(client.receipts(name)))


COMMANDS = [add, contacts, rename, readdress, remove, verify, block, unblock, quota, receipts]
