"""Options that several commands share."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

import click

from pyteems._backend import BACKENDS
from pyteems._fleet.channel_settings import CHANNEL_SETTINGS
from pyteems._fleet.launcher import Launcher

if TYPE_CHECKING:
    from pyteems._remote.deployment import Deployment

Command = TypeVar("Command", bound=Callable[..., Any])


def number(text: str | int) -> int:
    """A whole number, which may be written as a power."""
    if power := re.fullmatch(r"(\d{1,9})(?:\^|\*\*)(\d{1,2})", str(text).strip()):
        return int(int(power[1]) ** int(power[2]))
    try:
        return int(text)
    except ValueError:
        raise click.BadParameter(f"{text!r} is not a whole number, such as 4096 or 2^12.") from None


NUMBER = click.types.convert_type(number)


def setting_option(
    name: str, default: object, text: str, kind: Any = NUMBER
) -> Callable[[Command], Command]:
    """The flag for the setting of this name. A tuple for `kind` has the words that it takes."""
    return click.option(
        f"--{name.replace('_', '-')}",
        type=click.Choice(kind, case_sensitive=False) if isinstance(kind, tuple) else kind,
        default=default,
        show_default=True,
        metavar="NUMBER" if kind is float else None,
        help=text,
    )


def channel_options(command: Command) -> Command:
    """Adds the settings that only one channel has. Each is None unless it is given."""
    for name, (channel, default, meaning) in reversed(CHANNEL_SETTINGS.items()):
        kind = float if isinstance(default, float) else NUMBER
        text = f"{meaning}  [default on the {channel}: {default:g}]"
        command = setting_option(name, None, text, kind)(command)
    return command


def given(options: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


backend_option = click.option(
    "--backend",
    type=click.Choice(BACKENDS, case_sensitive=False),
    default="native",
    show_default=True,
    help="Where the enclave code runs.",
)


ENGINE_HELP = "A name from `teems engine list`, or a C++ file."
HOSTS_HELP = "SSH names such as a,b,c, or a TOML file that lists them."
_PLACEMENT_OPTIONS = [
    click.option("--hosts", metavar="HOSTS", help=f"Run over SSH. {HOSTS_HELP}"),
    click.option("--slurm", is_flag=True, help="Run in the current Slurm allocation, or submit."),
    click.option("--partition", metavar="NAME", help="The Slurm partition to submit to."),
    click.option("--account", metavar="NAME", help="The Slurm account to charge."),
    click.option("--time-limit", metavar="TIME", help="Of each job: minutes (30) or H:MM:SS."),
    click.option("--nodes", type=int, help="Nodes for each job, in place of the fewest that fit."),
]


def placement_options(command: Command) -> Command:
    """Adds the options that say where a fleet runs. The command takes them as `**options`."""
    for option in reversed(_PLACEMENT_OPTIONS):
        command = option(command)
    return command


def deployment_from(options: dict[str, Any]) -> "Deployment":
    """Takes the placement options out of `options`."""
    from pyteems._remote.deployment import Deployment  # Commands that start no fleet do without it.

    return Deployment.take(options)


def launcher_from(options: dict[str, Any]) -> Launcher:
    """Takes the placement options out of `options`, and returns the launcher that they ask for."""
    return deployment_from(options).launcher()
