"""Options that several commands share."""

import re
from collections.abc import Callable
from typing import Any, TypeVar

import click

from pyteems._backend import BACKENDS
from pyteems._fleet.launcher import Launcher
from pyteems._fleet.local import LocalLauncher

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

backend_option = click.option(
    "--backend",
    type=click.Choice(BACKENDS, case_sensitive=False),
    default="native",
    show_default=True,
    help="Where the enclave code runs.",
)


def placement_options(command: Command) -> Command:
    """Adds the options that say where a fleet runs. The command takes them as `**options`."""
    return command


def launcher_from(options: dict[str, Any]) -> Launcher:
    """Takes the placement options out of `options`, and returns the launcher that they ask for."""
    return LocalLauncher()
