"""Options and output that the commands for experiments share."""

from typing import TYPE_CHECKING, Any

import click

from pyteems._cli._options import deployment_from
from pyteems._machine import format_bytes
from pyteems._study.columns import SETTINGS, SIZES, varying
from pyteems._study.results import PAPER_GBPS

if TYPE_CHECKING:
    import pandas as pd

    from pyteems._fleet.runner import Runner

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
