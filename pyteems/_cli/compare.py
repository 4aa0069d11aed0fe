"""`teems compare`."""

import click

from pyteems._cli._study_options import bandwidth_option, conditions, echo_table, where_option
from pyteems._study.comparison import compare


@click.command()
@click.argument("a")
@click.argument("b", required=False)
@click.option("--measure", default="epoch", show_default=True, help="Such as cpu, wn or bytes.")
@where_option("--where", "Keep only these points. A parameter given twice is for A, then for B.")
@where_option("--where-a", "Keep only these points of A.")
@where_option("--where-b", "Keep only these points of B.")
@bandwidth_option
@click.option(
    "--json", "as_json", is_flag=True, help="Print a list with one object for each point."
)
def command(
    a: str,
    b: str | None,
    measure: str,
    where: tuple[str, ...],
    where_a: tuple[str, ...],
    where_b: tuple[str, ...],
    bandwidth: float,
    as_json: bool,
) -> None:
    """Print the ratio of A to B, with its 95% interval, at each point that both have.

    Each is a results folder, a CSV file, or `paper` for the published points. Without B, both
    sides come from A:

    \b
        teems compare both --where engine=direct --where engine=waksman
    """
    of_a, of_b = conditions(where_a), conditions(where_b)
    for name, lists in conditions(where).items():
        if len(lists) > 2 or name in of_a or name in of_b:
            raise click.UsageError(f"Give {name} once for each side, with commas between values.")
        of_a[name], of_b[name] = lists[:1], lists[-1:]
    ratios = compare(a, b, measure=measure, where_a=of_a, where_b=of_b, bandwidth=bandwidth)
    if as_json:
        click.echo(ratios.to_json(orient="records"))
    else:
        echo_table(ratios)
    click.echo("\n".join(ratios.attrs["notes"]), err=as_json)
