"""`teems plot`."""

from pathlib import Path
from typing import Any

import click

from pyteems._cli import _study_options as shared
from pyteems._study.figure_options import KINDS, SCALES, STYLES, FigureOptions, formats_named
from pyteems._study.results import PAPER

_SCALE = click.Choice(SCALES, case_sensitive=False)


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
@click.option("--x", metavar="COLUMN", help="The horizontal axis, such as servers or throughput.")
@click.option("--y", metavar="COLUMN", help="The vertical one, such as cpu or cpu_per_message.")
@shared.where_option("--where", "Keep only these points.")
@click.option("--series", multiple=True, metavar="COLUMN", help="Draw a line for each value.")
@click.option(
    "--overlay", "overlays", multiple=True, metavar="FILE", help="Add a comparator from a CSV file."
)
@click.option("--no-references", is_flag=True, help="Leave out the published and Sparta-SB points.")
@click.option(
    "--projected/--no-projected",
    default=None,
    help="Draw the model's epoch times.  [default: where cores were shared]",
)
@shared.bandwidth_option
@click.option(
    "--style",
    type=click.Choice(STYLES, case_sensitive=False),
    default="default",
    help="paper is as wide as a column, with its caption in a text file.",
)
@click.option(
    "--columns",
    type=click.IntRange(1, 2),
    help="The width in a paper's columns.  [default: 1 for --style paper, or else 2]",
)
@click.option("--title", metavar="TEXT", help="A heading above the figure.")
@click.option("--xlabel", metavar="TEXT", help="A unit in it, such as (ms), converts the values.")
@click.option("--ylabel", metavar="TEXT", help="Likewise.")
@click.option(
    "--label", "labels", multiple=True, metavar="TEXT", help="Rename a line; repeat for the next."
)
@click.option("--xscale", type=_SCALE, help="[default: log if the values span a wide range]")
@click.option("--yscale", type=_SCALE, help="Likewise.")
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
    where: tuple[str, ...],
    no_references: bool,
    formats: str,
    out: Path | None,
    **choices: Any,
) -> None:
    """Draw figures from RESULTS: folders or CSV files, by default the current folder.

    A COLUMN is a parameter, a measure, a rate, or one that you added to a CSV file.
    """
    if paper and results:
        raise click.UsageError("--paper draws the published points alone, so it takes no results.")
    sources = results or (PAPER if paper else ".",)
    if out is None:
        out = Path(sources[0] if len(results) == 1 and Path(sources[0]).is_dir() else ".")
    suffixes = formats_named(formats)
    options = FigureOptions(where=shared.conditions(where), references=not no_references, **choices)
    plotter = shared.plotter(sources, options)
    for path in plotter.write(kinds or plotter.usual_kinds(), out, suffixes):
        click.echo(path)
