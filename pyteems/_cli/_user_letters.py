"""The commands of `teems user` that write, list and delete letters."""

import json
import sys
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

import click

from pyteems._cli._text_arguments import text_or_input
from pyteems._cli._user_options import FILE, client_command, json_option
from pyteems._client import wording
from pyteems._client.client import Client
from pyteems._client.envelope import MAX_TEXT_BYTES
from pyteems._client.records import Letter, Notice
from pyteems._client.safe_text import printable

_ID = click.IntRange(0, 2**62)
_after_option = click.option("--after", type=_ID, default=0, metavar="ID", help="Only later ones.")


@client_command
@click.argument("name")
@click.argument("text", required=False)
@click.option("--file", type=FILE, help="Send this file, of up to 16 MiB, instead of a text.")
def send(client: Client, name: str, text: str | None, file: Path | None) -> None:
    """Queue a text or a file, for sync or chat to send.

    Without TEXT, the text is read from a pipe or a file on standard input. Put -- before a text
    that could be an option.
    """
    if file is None:
        text = text_or_input(text, MAX_TEXT_BYTES)
    if text is not None and file is None:
        client.send(name, text)
    elif text is None and file is not None:
        client.send_file(name, file)
    else:
        raise click.UsageError("Give TEXT, or pipe it in, or give --file.")


def _line(entry: Letter | Notice) -> str:
    if isinstance(entry, Notice):
        who, what = "notice", printable(entry.text)
    else:
        who, what = entry.contact, wording.content(entry)
        if entry.state != "received":
            who = f"{entry.state:9}  to {who}"
        elif entry.group is not None:
            who = f"[{entry.group}] {who}"
    return f"{entry.time.astimezone():%Y-%m-%d %H:%M}  {who}: {what}"


def _show(letters: list[Letter], as_json: bool, notices: Sequence[Notice] = ()) -> None:
    if as_json:
        click.echo(json.dumps([wording.as_json(letter) for letter in letters], indent=2))
        return
    for entry in wording.interleaved(letters, notices):
        click.echo(_line(entry), err=isinstance(entry, Notice))


@client_command
@json_option
@_after_option
def inbox(client: Client, as_json: bool, after: int) -> None:
    """Show what has arrived, oldest first. Notices go to standard error."""
    letters, notices = client.inbox(after=after - 1), client.notices()
    if letters and letters[0].id == after:
        seen = letters.pop(0)
        notices = [notice for notice in notices if notice.time >= seen.time]
    _show(letters, as_json, notices)


@client_command
@json_option
@_after_option
def outbox(client: Client, as_json: bool, after: int) -> None:
    """Show what you sent: queued, committed or delivered."""
    _show(client.outbox(after=after), as_json)


@client_command
@json_option
@_after_option
def notices(client: Client, as_json: bool, after: int) -> None:
    """Show changed keys, lost mail, full quotas and the like."""
    kept = client.notices(after=after)
    if as_json:
        click.echo(json.dumps([wording.notice_as_json(notice) for notice in kept], indent=2))
        return
    for notice in kept:
        click.echo(_line(notice))


@client_command
@json_option
def transfers(client: Client, as_json: bool) -> None:
    """Show the files on their way, with the time left."""
    under_way = client.transfers()
    if as_json:
        click.echo(json.dumps([asdict(transfer) for transfer in under_way], indent=2))
        return
    for transfer in under_way:
        way = "from" if transfer.id is None else f"id {transfer.id}  to"
        click.echo(f"{way} {transfer.contact}: {wording.transfer(transfer)}")


@client_command
@click.argument("letter", metavar="ID", type=_ID)
def cancel(client: Client, letter: int) -> None:
    """Stop a letter that has not wholly left. `transfers` shows a file's ID."""
    client.cancel(letter)


@client_command
@click.argument("letter", metavar="ID", type=_ID)
@click.argument("path", default=".")
def save(client: Client, letter: int, path: str) -> None:
    """Copy a received file out of the home.

    PATH is a new file, a folder, or - for standard output.
    """
    if path == "-":
        sys.stdout.buffer.write(client.read_file(letter))
    else:
        click.echo(printable(str(client.save_file(letter, path))))


@client_command
@click.argument("name")
def delete(client: Client, name: str) -> None:
    """Delete a conversation's letters and files here. The contact stays."""
    client.delete(name)


@client_command
@click.argument("name")
@click.argument("time", required=False)
def expire(client: Client, name: str, time: str | None) -> None:
    """Show or set the time after which a conversation's new letters disappear.

    A TIME is like 10m, 8h or 7d, or off. What you send disappears at the contact too.
    """
    if time is not None:
        client.set_lifetime(name, wording.parse_lifetime(time))
    click.echo(wording.lifetime(client.lifetime(name)))


COMMANDS = [send, inbox, outbox, notices, transfers, cancel, save, delete, expire]
