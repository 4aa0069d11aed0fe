"""`teems bench`."""

import json
from functools import partial
from typing import Any

import click

from pyteems._bench.bench import FULL_LOG_ROWS, describe, run_bench
from pyteems._cli._options import backend_option


@click.command()
@click.option(
    "--full",
    is_flag=True,
    help="Add scaling, engines, board and tally. Needs 12 GiB.",
)
@click.option("--only", default="", help="Just the lines of --full whose names contain this.")
@click.option(
    "--log-rows",
    type=click.IntRange(8, FULL_LOG_ROWS),
    default=FULL_LOG_ROWS,
    show_default=True,
    help="N is 2 to this power. The targets apply only to the default.",
)
@click.option(
    "--repeats",
    type=click.IntRange(1),
    default=3,
    show_default=True,
    help="Rounds. A ratio is their median, and is missed only if its whole spread is.",
)
@backend_option
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(as_json: bool, **options: Any) -> None:
    """Time the primitives and whole epochs beside a textbook bitonic sort, on an idle machine."""
    report = run_bench(**options, progress=partial(click.echo, err=True))
    click.echo(json.dumps(report) if as_json else describe(report))
