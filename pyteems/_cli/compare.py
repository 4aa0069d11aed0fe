"""`teems compare`."""

import click

from pyteems._cli._study_options import bandwidth_option, echo_table
from pyteems._study.comparison import compare


@click.command()
@click.argument("a")
@click.argument("b")
@click.option("--measure", default="epoch", show_default=True, help="Such as cpu, wn or bytes.")
@bandwidth_option
@click.option(
    "--json", "as_json", is_flag=True, help="Print a list with one object for each point."
)
def command(a: str, b: str, measure: str, bandwidth: float, as_json: bool) -> None:
    """Print the ratio of A to B, with its 95% interval, at each point that both have.

    Each is a results folder, a CSV file, or `paper` for the published points.
    """
    ratios = compare(a, b, measure=measure, bandwidth=bandwidth)
    if as_json:
        click.echo(ratios.to_json(orient="records"))
    else:
        echo_table(ratios)
    click.echo("\n".join(ratios.attrs["notes"]), err=as_json)
