"""`teems user`: the messenger's client."""

import asyncio
import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from pyteems._cli._text_arguments import TextCommand, text_or_input
from pyteems._cli._user_options import (
    home_option,
    rollback_option,
    run_until_stopped,
    warn_if_unattested,
)
from pyteems._client import wording
from pyteems._client.client import Client
from pyteems._client.envelope import MAX_TEXT_BYTES
from pyteems._client.records import Letter, Notice
from pyteems._client.safe_text import printable
from pyteems._client.terminal import prepare_terminal
from pyteems._formats.sizes import parse_size

_SECONDS = click.FloatRange(0, 1e6, min_open=True)
_FILE = click.Path(dir_okay=False, path_type=Path)
_json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
_after_option = click.option(
    "--after", type=click.IntRange(0, 2**62), default=0, metavar="ID", help="Only later ones."
)


@click.group()
def command() -> None:
    """Send and receive messages.

    Only create, sync and chat use the network. Going online just to send gives you away, so stay
    online, or keep to a schedule.
    """


def _subcommand(function: Callable[..., Any]) -> click.Command:
    return command.command(cls=TextCommand)(home_option(function))


@_subcommand
@click.option("--manifest", type=_FILE, required=True, help="The fleet's manifest.toml.")
@click.option("--invitation", help="From the operator, if the fleet needs one.")
@click.option(
    "--measurement",
    "measurements",
    multiple=True,
    metavar="HEX",
    help="An MRENCLAVE that you trust. May be repeated.",
)
@click.option(
    "--accept-tcb",
    multiple=True,
    metavar="STATUS",
    help="A platform status to accept beside UpToDate. May be repeated.",
)
@click.option(
    "--insecure-no-attestation",
    is_flag=True,
    help="Trust the manifest's keys without proof that enclaves hold them.",
)
@click.option("--timeout", type=_SECONDS, default=60, show_default=True, metavar="SECONDS")
def create(home: Path, manifest: Path, **options: Any) -> None:
    """Enrol a new user and print its address."""
    with asyncio.run(Client.create(home, manifest, **options)) as client:
        warn_if_unattested(client)
        click.echo(client.address)


@_subcommand
def address(home: Path) -> None:
    """Print your address."""
    with Client(home) as client:
        click.echo(client.address)


@_subcommand
@click.argument("name")
@click.argument("address")
def add(home: Path, name: str, address: str) -> None:
    """Ask for contact, or accept a request."""
    with Client(home) as client:
        client.add(name, address)


@_subcommand
@click.argument("who", metavar="NAME|ADDRESS")
def block(home: Path, who: str) -> None:
    """Block a contact or a request."""
    with Client(home) as client:
        client.block(who)


@_subcommand
@click.argument("name")
def unblock(home: Path, name: str) -> None:
    """Take up a blocked conversation again."""
    with Client(home) as client:
        client.unblock(name)


@_subcommand
@click.argument("name")
@click.argument("size", required=False)
def quota(home: Path, name: str, size: str | None) -> None:
    """Show or set the room for a contact's letters and files.

    A SIZE is like 500MB or 1GiB. Letters that do not fit wait with the contact.
    """
    with Client(home) as client:
        if size is not None:
            client.set_quota(name, parse_size(size))
        click.echo(wording.quota(*client.quota(name)))


@_subcommand
@click.argument("name")
@click.argument("text", required=False)
@click.option("--file", type=_FILE, help="Send this file, of up to 1 MiB, instead of a text.")
def send(home: Path, name: str, text: str | None, file: Path | None) -> None:
    """Queue a text or a file, for sync or chat to send.

    Without TEXT, the text is read from a pipe or a file on standard input. Put -- before a text
    that could be an option.
    """
    with Client(home) as client:
        if file is None:
            text = text_or_input(text, MAX_TEXT_BYTES)
        if text is not None and file is None:
            client.send(name, text)
        elif text is None and file is not None:
            client.send_file(name, file)
        else:
            raise click.UsageError("Give TEXT, or pipe it in, or give --file.")


@_subcommand
@click.option("--epochs", type=int, metavar="K", help="Leave after K epochs.")
@click.option(
    "--timeout",
    type=_SECONDS,
    metavar="SECONDS",
    help="Fail if no epoch ends for this long.  [default: 60 with --epochs, else never]",
)
@click.option("--manifest", type=_FILE, help="First take the servers' new addresses from this.")
@rollback_option
def sync(
    home: Path,
    epochs: int | None,
    timeout: float | None,
    manifest: Path | None,
    accept_rollback: bool,
) -> None:
    """Stay online for some epochs, or until stopped."""
    timeout = timeout or (epochs and 60)
    with Client(home) as client:
        if manifest is not None:
            client.update_manifest(manifest)
        warn_if_unattested(client)
        syncing = client.sync(epochs, timeout=timeout, accept_rollback=accept_rollback)
        if run_until_stopped(syncing) and epochs is not None:
            raise KeyboardInterrupt


def _line(entry: Letter | Notice) -> str:
    if isinstance(entry, Notice):
        who, what = "notice", printable(entry.text)
    else:
        who, what = entry.contact, wording.content(entry)
        if entry.state != "received":
            who = f"{entry.state:9}  to {who}"
    return f"{entry.time.astimezone():%Y-%m-%d %H:%M}  {who}: {what}"


def _show(letters: list[Letter], as_json: bool, notices: Sequence[Notice] = ()) -> None:
    if as_json:
        click.echo(json.dumps([wording.as_json(letter) for letter in letters], indent=2))
        return
    for entry in wording.interleaved(letters, notices):
        click.echo(_line(entry), err=isinstance(entry, Notice))


@_subcommand
@_json_option
@_after_option
def inbox(home: Path, as_json: bool, after: int) -> None:
    """Show what has arrived, oldest first. Notices go to standard error."""
    with Client(home) as client:
        letters, notices = client.inbox(after=after - 1), client.notices()
    if letters and letters[0].id == after:
        seen = letters.pop(0)
        notices = [notice for notice in notices if notice.time >= seen.time]
    _show(letters, as_json, notices)


@_subcommand
@_json_option
@_after_option
def notices(home: Path, as_json: bool, after: int) -> None:
    """Show changed keys, lost mail, full quotas and the like."""
    with Client(home) as client:
        kept = client.notices(after=after)
    if as_json:
        click.echo(json.dumps([wording.notice_as_json(notice) for notice in kept], indent=2))
        return
    for notice in kept:
        click.echo(_line(notice))


@_subcommand
@_json_option
@_after_option
def outbox(home: Path, as_json: bool, after: int) -> None:
    """Show what you sent: queued, committed or delivered."""
    with Client(home) as client:
        _show(client.outbox(after=after), as_json)


@_subcommand
@_json_option
def contacts(home: Path, as_json: bool) -> None:
    """Show contacts and waiting requests."""
    with Client(home) as client:
        known = client.contacts()
    if as_json:
        click.echo(json.dumps([asdict(contact) for contact in known], indent=2))
        return
    width = max((len(contact.name or "-") for contact in known), default=0)
    for contact in known:
        click.echo(f"{contact.name or '-':{width}}  {contact.state:12}  {contact.address}")


@_subcommand
@rollback_option
def chat(home: Path, accept_rollback: bool) -> None:
    """Chat live in the terminal."""
    with Client(home) as client:
        prepare_terminal()
        from pyteems._client.chat import Chat

        app = Chat(client, home.absolute())
        asyncio.run(app.run_online(accept_rollback=accept_rollback))
    raise SystemExit(app.return_code)
