"""`teems sweep`."""

from pathlib import Path
from typing import Any

import click
import pandas as pd
from click.core import ParameterSource

from pyteems._cli import _study_options as shared
from pyteems._cli._options import (
    ENGINE_HELP,
    Command,
    backend_option,
    deployment_from,
    placement_options,
)
from pyteems._study import replays, sweeping
from pyteems._study.axes import WORDS
from pyteems._study.columns import LETTERS, SETTINGS, varying
from pyteems._study.definition import PARAMETERS, define


def _parameter_options(command: Command) -> Command:
    for name in reversed(PARAMETERS):
        if name != "backend":
            meaning = f"{LETTERS[name]} in the results." if name in LETTERS else "As in teems run."
            meaning = ENGINE_HELP if name == "engine" else meaning
            command = click.option(
                f"--{name.replace('_', '-')}",
                metavar="LIST",
                multiple=True,
                callback=lambda _context, _option, lists: lists or None,
                help=f"Any of {', '.join(WORDS[name])}." if name in WORDS else meaning,
            )(command)
    return command


@click.command()
@click.argument("file", type=click.Path(path_type=Path), required=False)
@click.option("--out", type=click.Path(path_type=Path), metavar="DIR", help="The results folder.")
@click.option(
    "--trace",
    type=click.Path(path_type=Path),
    metavar="FILE",
    help="Replay this at each point, with the settings of teems replay.",
)
@_parameter_options
@backend_option
@click.option("--repeats", type=int, help="Launches of each point.  [default: 1]")
@shared.dry_run_option
@shared.allow_mixed_option
@placement_options
def command(
    file: Path | None,
    out: Path | None,
    trace: Path | None,
    repeats: int | None,
    dry_run: bool,
    allow_mixed: bool,
    **options: Any,
) -> None:
    """Run every combination of some parameters, from a TOML FILE, flags or both.

    A LIST is like 4,8 or id,token or 2^15..2^20 (which doubles) or 4..16:4 (in steps of 4).
    Run the same command again to resume.
    """
    if out is None and not dry_run:
        raise click.UsageError("Name a folder for the results with --out.")
    flags = {name: options.pop(name) for name in PARAMETERS}
    if click.get_current_context().get_parameter_source("backend") is ParameterSource.DEFAULT:
        del flags["backend"]
    if trace is not None:
        out = None if dry_run else out
        _echo_replays(
            replays.sweep_trace(trace, file, flags, repeats, deployment_from(options), out)
        )
        return
    definition = define(file, flags, repeats)
    runner = shared.runner_from(options)
    if dry_run or out is None:
        shared.echo_needs(sweeping.dry_run(definition, runner))
        return
    table = sweeping.run_sweep(definition, out, runner, allow_mixed)
    measures = ["epoch_mean", "epoch_stddev", "epoch_ci95", "wn_mean", "cpu"]
    if any(point.epoch_ms or point.load or point.online < 1 for point in definition.points):
        measures += ["latency_p50", "latency_p99", "throughput"]
    shared.echo_table(table[shared.point_columns(table) + measures].dropna(axis=1, how="all"))
    click.echo(f"Times are raw seconds. The results are in {out}.", err=True)


def _echo_replays(table: pd.DataFrame) -> None:
    usual = ["N", "channel", "backend", "epoch_ms"]
    others = varying(table, [each for each in SETTINGS if each in table and each not in usual])
    shared.echo_table(table[[*usual, *others, *table.columns.intersection(replays.MEASURES)]])
