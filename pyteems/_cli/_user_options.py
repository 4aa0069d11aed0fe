"""What the commands that act for one user share."""

import asyncio
import contextlib
import signal
from collections.abc import Coroutine
from pathlib import Path

import click

from pyteems._client import wording
from pyteems._client.client import Client

home_option = click.option(
    "--home",
    type=click.Path(file_okay=False, path_type=Path),
    default=click.get_app_dir("teems"),
    envvar="TEEMS_HOME",
    show_default=True,
    show_envvar=True,
    help="The user's folder.",
)
rollback_option = click.option(
    "--accept-rollback",
    is_flag=True,
    help="Follow a fleet that was rolled back, once. Only if you believe its operator's reason.",
)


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
