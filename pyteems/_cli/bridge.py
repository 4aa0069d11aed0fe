"""`teems bridge`."""

import logging
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from pyteems._cli._user_options import (
    home_options,
    open_client,
    pace_option,
    rollback_option,
    run_until_stopped,
    warn_if_unattested,
)
from pyteems._errors import TeemsError


@click.group()
def command() -> None:
    """Chat from the clients of another network."""


@command.command()
@home_options
@click.option("--owner", metavar="JID", help="Your account, the only one that is served.")
@click.option("--secret-file", metavar="FILE", help="Holds the component's secret.")
@click.option("--component", metavar="DOMAIN", help="[default: teems. and the owner's domain]")
@click.option("--server", metavar="HOST", help="This link is not encrypted.  [default: 127.0.0.1]")
@click.option("--port", type=click.IntRange(1, 65535), help="For components.  [default: 5347]")
@pace_option
@rollback_option
def xmpp(
    home: Path, passphrase_file: Path | None, pace: int, accept_rollback: bool, **options: Any
) -> None:
    """Stay online, and serve your XMPP account as a component of your own server.

    The home remembers the options. The XMPP server sees your letters, and the link from your phone
    to it shows when you write.
    """
    if find_spec("slixmpp") is None:
        raise TeemsError(
            "the bridge is an extra: install the messenger again with [bridge] after its path,"
            ' as in `pip install "./messenger[bridge]"`'
        )
    from pyteems._bridge.bridge import run_bridge

    logging.basicConfig(format="%(message)s")
    logging.getLogger("pyteems.bridge").setLevel(logging.INFO)
    with open_client(home, passphrase_file) as client:
        warn_if_unattested(client)
        run_until_stopped(run_bridge(client, home.absolute(), options, accept_rollback, pace))
