"""`teems fleet`."""

import click

from pyteems._cli import fleet_renew, fleet_verify
from pyteems._cli._options import HOSTS_HELP


@click.group()
def command() -> None:
    """Prepare and check the machines of a fleet."""


@command.command()
@click.option("--hosts", metavar="HOSTS", required=True, help=HOSTS_HELP)
def install(hosts: str) -> None:
    """Copy this build of pyteems to each host.

    It goes into a private folder, and the hosts need neither root nor the internet.
    """
    from pyteems._formats.text import printable
    from pyteems._remote.ssh import SshLauncher

    for name, location in SshLauncher(hosts).install().items():
        click.echo(printable(f"{name}: {location}"))


command.add_command(fleet_renew.command, "renew")
command.add_command(fleet_verify.command, "verify")
