"""`teems user`: the messenger's client."""

import asyncio
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from pyteems._cli import _user_contacts, _user_groups, _user_letters
from pyteems._cli._user_options import (
    FILE,
    client_command,
    home_options,
    new_passphrase,
    pace_option,
    rollback_option,
    run_until_stopped,
    warn_if_unattested,
)
from pyteems._cli._user_report import report
from pyteems._client.client import Client
from pyteems._client.terminal import prepare_terminal

_SECONDS = click.FloatRange(0, 1e6, min_open=True)
_bell_option = click.option("--bell", is_flag=True, help="Ring the terminal's bell for new mail.")


def _enrolment_options(function: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option("--manifest", type=FILE, required=True, help="The fleet's manifest.toml."),
        click.option("--invitation", help="From the operator, if the fleet needs one."),
        click.option(
            "--measurement",
            "measurements",
            multiple=True,
            metavar="HEX",
            help="An MRENCLAVE that you trust. May be repeated.",
        ),
        click.option(
            "--accept-tcb",
            multiple=True,
            metavar="STATUS",
            help="A platform status to accept beside UpToDate. May be repeated.",
        ),
        click.option(
            "--insecure-no-attestation",
            is_flag=True,
            help="Trust the manifest's keys without proof that enclaves hold them.",
        ),
        click.option("--timeout", type=_SECONDS, default=60, show_default=True, metavar="SECONDS"),
    ]
    for option in reversed(options):
        function = option(function)
    return function


@click.group(commands=[*_user_contacts.COMMANDS, *_user_groups.COMMANDS, *_user_letters.COMMANDS])
def command() -> None:
    """Send and receive messages.

    Only create, move, sync and chat use the network. Going online just to send gives you away, so
    stay online, or keep to a schedule.
    """


@command.command()
@home_options
@_enrolment_options
@click.option("--encrypt", is_flag=True, help="Ask for a passphrase. --passphrase-file implies it.")
@click.option("--proxy", metavar="URL", help="Always connect through this SOCKS5 proxy.")
def create(
    home: Path, passphrase_file: Path | None, manifest: Path, encrypt: bool, **options: Any
) -> None:
    """Enrol a new user and print its address."""
    if encrypt or passphrase_file is not None:
        options["passphrase"] = new_passphrase(passphrase_file, "--passphrase-file")
    with asyncio.run(Client.create(home, manifest, **options)) as client:
        warn_if_unattested(client)
        click.echo(client.address)


@client_command
@_enrolment_options
def move(client: Client, manifest: Path, **options: Any) -> None:
    """Go to a successor of your fleet, with your contacts, groups and letters.

    It prints your address there. Your contacts find you without it.
    """
    asyncio.run(client.move(manifest, **options))
    warn_if_unattested(client)
    click.echo(client.address)


@client_command
@click.option("--renew", is_flag=True, help="On a board: replace it, if requests flood it.")
def address(client: Client, renew: bool) -> None:
    """Print your address."""
    click.echo(client.renew_address() if renew else client.address)


@client_command
@click.option("--new-file", type=FILE, help="Take the new passphrase from its first line.")
@click.option("--remove", is_flag=True, help="Leave the home unencrypted.")
def passphrase(client: Client, new_file: Path | None, remove: bool) -> None:
    """Encrypt the home, or change its passphrase. A forgotten one cannot be recovered."""
    if remove and new_file is not None:
        raise click.UsageError("Give --new-file or --remove, not both.")
    client.set_passphrase(None if remove else new_passphrase(new_file, "--new-file"))


@client_command
@click.argument("url", required=False)
def proxy(client: Client, url: str | None) -> None:
    """Show or set the SOCKS5 proxy, for later runs of sync and chat.

    A URL is like socks5://127.0.0.1:9050, or off.
    """
    if url is not None:
        client.set_proxy(None if url.lower() == "off" else url)
    click.echo(client.proxy or "off")


@client_command
@click.option("--epochs", type=int, metavar="K", help="Leave after K epochs.")
@click.option(
    "--timeout",
    type=_SECONDS,
    metavar="SECONDS",
    help="Fail if no epoch ends for this long.  [default: 60 x pace with --epochs, else never]",
)
@click.option("--manifest", type=FILE, help="First take the servers' new addresses from this.")
@pace_option
@_bell_option
@rollback_option
def sync(
    client: Client,
    epochs: int | None,
    timeout: float | None,
    manifest: Path | None,
    pace: int,
    bell: bool,
    accept_rollback: bool,
) -> None:
    """Stay online for some epochs, or until stopped."""
    timeout = timeout or (epochs and 60 * pace)

    async def ring(after: int) -> None:
        async for _ in client.incoming(after=after):
            click.echo("\a", err=True, nl=False)

    async def stay_online() -> None:
        ringing = asyncio.create_task(ring(client._newest_id())) if bell else None
        await client.sync(epochs, timeout=timeout, accept_rollback=accept_rollback, pace=pace)
        if ringing is not None:
            ringing.cancel()

    if manifest is not None:
        client.update_manifest(manifest)
    warn_if_unattested(client)
    if run_until_stopped(stay_online()) and epochs is not None:
        raise KeyboardInterrupt


@client_command
@pace_option
@_bell_option
@rollback_option
def chat(client: Client, pace: int, bell: bool, accept_rollback: bool) -> None:
    """Chat live in the terminal."""
    prepare_terminal()
    from pyteems._client.chat import Chat

    app = Chat(client, bell=bell)
    asyncio.run(app.run_online(accept_rollback=accept_rollback, pace=pace))
    raise SystemExit(app.return_code)


for _subcommand in (move, address, passphrase, proxy, report, sync, chat):
    command.add_command(_subcommand)
