"""Options and output that the commands for experiments share."""

import os
from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

from pyteems._cli._options import Command, deployment_from
from pyteems._machine import format_bytes
from pyteems._study.columns import SETTINGS, SIZES, varying
from pyteems._study.results import PAPER_GBPS

if TYPE_CHECKING:
    import pandas as pd

    from pyteems._fleet.runner import Runner
    from pyteems._study.figure_options import FigureOptions
    from pyteems._study.plotting import Plotter
    from pyteems._study.sources import Source

bandwidth_option = click.option(
    "--bandwidth",
    type=float,
    default=PAPER_GBPS,
    show_default=True,
    metavar="GBPS",
    help="The network whose cost is added to single-host epoch times.",
)
allow_mixed_option = click.option(
    "--allow-mixed",
    is_flag=True,
    help="Add to results that came from other code, backends or machines.",
)
dry_run_option = click.option(
    "--dry-run", is_flag=True, help="List each point with what it needs, and run nothing."
)


def where_option(flag: str, text: str) -> Callable[[Command], Command]:
    return click.option(flag, multiple=True, metavar="PARAMETER=LIST", help=text)


def conditions(texts: Iterable[str]) -> dict[str, list[str]]:
    """The lists that `--where` gave for each name."""
    lists: dict[str, list[str]] = {}
    for text in texts:
        name, equals, values = text.partition("=")
        if not equals:
            raise click.UsageError(f"--where takes PARAMETER=LIST, such as M=4,8, not {text!r}.")
        lists.setdefault(name.strip(), []).append(values)
    return lists


def plotter(sources: Sequence["Source"], options: "FigureOptions") -> "Plotter":
    # Files need no backend, and matplotlib cannot be imported if the one named here is missing,
    # as Jupyter's is when a notebook runs a command from another environment.
    os.environ.pop("MPLBACKEND", None)
    from pyteems._study.plotting import Plotter

    return Plotter(sources, options)


def runner_from(options: dict[str, Any]) -> "Runner":
    """Takes the placement options out of `options`, and returns what runs the launches there."""
    return deployment_from(options).runner()


def echo_table(table: "pd.DataFrame") -> None:
    """Aligned, and never cut to the terminal's width."""
    click.echo(table.to_string(index=False, na_rep="-", float_format="{:.3f}".format))


def point_columns(table: "pd.DataFrame") -> list[str]:
    """The usual settings, and any other that tells these points apart."""
    usual = [*SIZES, "channel", "engine", "backend"]
    return usual + varying(
        table, [each for each in SETTINGS if each in table and each not in usual]
    )


def echo_needs(needs: "pd.DataFrame") -> None:
    verdicts = needs["cores_shared"].map({True: "yes, sharing cores", False: "yes"})
    echo_table(
        needs[[*point_columns(needs), "cores"]].assign(
            RAM=needs["ram_bytes"].map(format_bytes, na_action="ignore"),
            EPC=needs["epc_bytes"].map(format_bytes, na_action="ignore"),
            fits=verdicts.where(needs["fits"], "no, too little memory"),
        )
    )
