"""Shows an experiment's progress on standard error."""

from collections.abc import Iterator
from contextlib import contextmanager

import click
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from pyteems._fleet.experiment import Progress


@contextmanager
def shown_progress() -> Iterator[Progress]:
    """A bar on a terminal, and plain lines elsewhere."""
    console = Console(stderr=True)
    if not console.is_terminal:
        yield lambda what, done, total: click.echo(f"{what} ({done}/{total} epochs)", err=True)
        return
    columns = TextColumn("{task.description}"), BarColumn(), MofNCompleteColumn()
    # Rarely redrawn, because the servers may be measured on these very cores.
    with Bar(
        *columns, TimeElapsedColumn(), console=console, transient=True, refresh_per_second=1
    ) as bar:
        task = bar.add_task("starting", total=None)
        yield lambda what, done, total: bar.update(
            task, description=what, completed=done, total=total, refresh=True
        )
