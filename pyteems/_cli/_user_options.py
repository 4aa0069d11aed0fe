"""What the commands that act for one user share."""

import asyncio
import contextlib
import functools
import getpass
import os
import signal
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import click

from pyteems._cli._text_arguments import TextCommand
from pyteems._client import wording
from pyteems._client.client import Client
from pyteems._client.home import needs_passphrase
from pyteems._errors import InputError
from pyteems._files import read_bounded

FILE = click.Path(dir_okay=False, path_type=Path)
json_option = click.option("--json", "as_json", is_flag=True, help="Print a JSON list.")
rollback_option = click.option(
    "--accept-rollback",
    is_flag=True,
    help="Follow a fleet that was rolled back, once. Only if you believe its operator's reason.",
)
pace_option = click.option(
    "--pace",
    type=int,
    default=1,
    metavar="K",
    help="On a board, take part in only every K-th epoch: 1/K of the traffic, K times the wait.",
)
_Function = Callable[..., Any]
_PASSPHRASE_FILE_BYTES = 2**20


def home_options(function: _Function) -> _Function:
    """Gives a command `home` and `passphrase_file`."""
    home = click.option(
        "--home",
        type=click.Path(file_okay=False, path_type=Path),
        default=click.get_app_dir("teems"),
        envvar="TEEMS_HOME",
        show_default=True,
        show_envvar=True,
        help="The user's folder.",
    )
    passphrase_file = click.option(
        "--passphrase-file",
        type=FILE,
        envvar="TEEMS_PASSPHRASE_FILE",
        show_envvar=True,
        help="Its first line unlocks an encrypted home. Without it, you are asked.",
    )
    return home(passphrase_file(function))


def open_client(home: Path, passphrase_file: Path | None) -> Client:
    if not needs_passphrase(home):
        return Client(home)
    if passphrase_file is not None:
        return Client(home, passphrase=_first_line(passphrase_file))
    return Client(home, passphrase=_ask("Passphrase: ", "--passphrase-file"))


def client_command(function: _Function) -> click.Command:
    """Makes a command of a function whose first argument is the open client."""

    @functools.wraps(function)
    def with_client(home: Path, passphrase_file: Path | None, **options: Any) -> None:
        with open_client(home, passphrase_file) as client:
            function(client, **options)

    return click.command(cls=TextCommand)(home_options(with_client))


def new_passphrase(file: Path | None, option: str) -> str:
    if file is not None:
        return _first_line(file)
    passphrase = _ask("New passphrase: ", option)
    if _ask("Once more: ", option) != passphrase:
        raise InputError("the two passphrases differ")
    return passphrase


def _ask(prompt: str, option: str) -> str:
    """On the terminal itself, since standard input may hold a letter."""
    try:
        os.close(os.open("/dev/tty", os.O_RDWR))
        return getpass.getpass(prompt)
    except (OSError, EOFError, UnicodeError):
        raise InputError(f"no passphrase could be read from a terminal; use {option}") from None


def _first_line(path: Path) -> str:
    data = read_bounded(path, _PASSPHRASE_FILE_BYTES)
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text") from None
    if not (lines := [line for line in text.splitlines() if line.strip()]):
        raise InputError(f"{path} holds no passphrase")
    return lines[0]


def warn_if_unattested(client: Client) -> None:
    if not client.attested:
        click.echo(f"warning: {wording.UNATTESTED}", err=True)


def run_until_stopped(work: Coroutine[object, None, None]) -> bool:
    """True if SIGINT or SIGTERM cancelled the work."""

    async def run() -> bool:
        task = asyncio.create_task(work)
        for stop in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(stop, task.cancel)
        with contextlib.suppress(asyncio.CancelledError):
            await task
        return task.cancelled()

    return asyncio.run(run())
