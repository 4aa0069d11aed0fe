"""`teems plot`."""

from pathlib import Path

import click

from pyteems._cli._study_options import bandwidth_option
from pyteems._errors import InputError
from pyteems._study.axes import values_of
from pyteems._study.columns import KINDS as COLUMNS
from pyteems._study.columns import setting_column
from pyteems._study.drawing import formats_named
from pyteems._study.plotting import KINDS, Plotter
from pyteems._study.results import PAPER


def _condition(text: str) -> tuple[str, object]:
    name, _, values = text.partition("=")
    column = setting_column(name)
    if COLUMNS[column] is not int:
        return column, [value.strip().lower() for value in values.split(",")]
    try:
        return column, values_of({"N": "clients", "B": "msg_size"}.get(column, column), values)
    except InputError as error:
        raise InputError(f"--where {name}: {error}") from None


@click.command()
@click.argument("results", nargs=-1)
@click.option("--paper", is_flag=True, help="Draw the published figures alone.")
@click.option(
    "--kind",
    "kinds",
    type=click.Choice(KINDS, case_sensitive=False),
    multiple=True,
    help="What to draw; may be repeated.  [default: Figures 7 and 8, or else a chart]",
)
@click.option("--x", metavar="PARAMETER", help="A chart's horizontal axis, such as servers.")
@click.option("--y", metavar="MEASURE", help="A chart's vertical axis, such as cpu or wn.")
@click.option("--where", multiple=True, metavar="PARAMETER=LIST", help="Keep only these points.")
@click.option("--overlay", multiple=True, metavar="FILE", help="Add a comparator from a CSV file.")
@click.option("--no-references", is_flag=True, help="Leave out the published and Sparta-SB points.")
@bandwidth_option
@click.option(
    "--format",
    "formats",
    default="pdf,png",
    show_default=True,
    metavar="LIST",
    help="Any of pdf, svg and png.",
)
@click.option(
    "--out",
    type=click.Path(path_type=Path),
    metavar="DIR",
    help="Where to write.  [default: the one results folder, or else the current folder]",
)
def command(
    results: tuple[str, ...],
    paper: bool,
    kinds: tuple[str, ...],
    x: str | None,
    y: str | None,
    where: tuple[str, ...],
    overlay: tuple[str, ...],
    no_references: bool,
    bandwidth: float,
    formats: str,
    out: Path | None,
) -> None:
    """Draw figures from RESULTS: folders or CSV files, by default the current folder."""
    if paper and results:
        raise click.UsageError("--paper draws the published points alone, so it takes no results.")
    sources = results or (PAPER if paper else ".",)
    if out is None:
        out = Path(sources[0] if len(results) == 1 and Path(sources[0]).is_dir() else ".")
    conditions = dict(map(_condition, where))
    plotter = Plotter(sources, x, y, conditions, overlay, not no_references, bandwidth)
    for path in plotter.write(kinds or plotter.usual_kinds(), out, formats_named(formats)):
        click.echo(path)
