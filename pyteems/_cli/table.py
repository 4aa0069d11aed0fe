"""`teems table`."""

from pathlib import Path

import click

from pyteems._cli import _study_options as shared
from pyteems._errors import InputError
from pyteems._study.typesetting import FORMATS, table


@click.command()
@click.argument("results", nargs=-1)
@click.option(
    "--columns",
    multiple=True,
    metavar="LIST",
    help="Measures, rates or your own columns, such as epoch,cpu_per_message.",
)
@shared.where_option("--where", "Keep only these points.")
@click.option(
    "--format",
    "markup",
    type=click.Choice(FORMATS, case_sensitive=False),
    help="[default: latex for a .tex file, or else markdown]",
)
@shared.bandwidth_option
@click.option("--out", type=click.Path(path_type=Path), metavar="FILE", help="Write to this file.")
def command(
    results: tuple[str, ...],
    columns: tuple[str, ...],
    where: tuple[str, ...],
    markup: str | None,
    bandwidth: float,
    out: Path | None,
) -> None:
    """Print RESULTS as a table with a caption, in LaTeX (booktabs) or Markdown.

    RESULTS are folders, CSV files or `paper`, by default the current folder.
    """
    text = table(
        *results or ["."],
        columns=columns,
        where=shared.conditions(where),
        format=markup or ("latex" if out and out.suffix.lower() == ".tex" else "markdown"),
        bandwidth=bandwidth,
    )
    if out is None:
        click.echo(text, nl=False)
        return
    try:
        out.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {out}: {error.strerror}") from None
