"""Prints each warning in one line, whatever filters the user's environment sets."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import click

from pyteems._errors import OmissionWarning, TeemsWarning
from pyteems._formats.text import printable


@contextmanager
def showing_warnings() -> Iterator[None]:
    """A command that left a damaged item out finishes, and then exits with status 1."""
    shown: dict[str, type[Warning]] = {}

    def show(message: Warning | str, category: type[Warning], *_: object, **__: object) -> None:
        if (text := printable(str(message))) not in shown:
            shown[text] = category
            click.echo(f"warning: {text}", err=True)

    with warnings.catch_warnings(action="always", category=TeemsWarning):
        warnings.showwarning = show
        yield
    if OmissionWarning in shown.values():
        raise click.exceptions.Exit(1)
