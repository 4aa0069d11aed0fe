"""`teems repro`."""

from pathlib import Path
from typing import Any

import click

from pyteems._cli import _study_options as shared
from pyteems._cli._options import ENGINE_HELP, backend_option, placement_options
from pyteems._study.results import check_bandwidth
from pyteems._study.tables import paper_tables


@click.command()
@click.option(
    "--dir",
    "folder",
    type=click.Path(path_type=Path),
    default=".",
    metavar="DIR",
    help="The results folder.  [default: the current one]",
)
@click.option("-n", "only_tables", is_flag=True, help="Only print the tables of an earlier run.")
@click.option("--quick", is_flag=True, help="Both figures at small sizes, on any machine.")
@click.option(
    "--engine",
    metavar="ENGINE",
    default="waksman",
    show_default=True,
    help=f"{ENGINE_HELP} waksman precomputes, as the paper does.",
)
@click.option(
    "--overload-cores",
    is_flag=True,
    envvar="OVERLOAD_CORES",
    show_envvar=True,
    help="Let threads share cores.",
)
@click.option(
    "--shrink-to-mem",
    is_flag=True,
    envvar="SHRINK_TO_MEM",
    show_envvar=True,
    help="Make the experiments smaller until they fit the RAM and EPC.",
)
@click.option("--repeats", type=click.IntRange(1, 100), default=1, help="Launches of each point.")
@shared.bandwidth_option
@backend_option
@shared.dry_run_option
@shared.allow_mixed_option
@placement_options
def command(
    folder: Path, only_tables: bool, bandwidth: float, dry_run: bool, **options: Any
) -> None:
    """Run the experiments of the paper's Figures 7 and 8, draw them and print their tables.

    Run the same command again to resume.
    """
    check_bandwidth(bandwidth)
    if only_tables:
        click.echo(paper_tables(folder, bandwidth))
        return
    # Imported here, so that -n answers at once.
    from pyteems._study import sweeping
    from pyteems._study.figure_options import FigureOptions
    from pyteems._study.fit import Capacity
    from pyteems._study.reproduction import Reproduction, reproduce

    runner, allow_mixed = shared.runner_from(options), options.pop("allow_mixed")
    reproduction = Reproduction(**options)
    if dry_run:
        definition = reproduction.definition(Capacity.of(runner.machines.values()))
        shared.echo_needs(sweeping.dry_run(definition, runner))
        return
    reproduce(reproduction.plan(folder, runner), folder, runner, allow_mixed)
    plotter = shared.plotter([folder], FigureOptions(bandwidth=bandwidth))
    figures = plotter.write(["figure7", "figure8"], folder, ["pdf", "png"])
    click.echo(f"Drew {', '.join(map(str, figures))}.\n", err=True)
    click.echo(paper_tables(folder, bandwidth))
