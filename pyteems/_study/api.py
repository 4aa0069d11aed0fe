"""`run`, `sweep` and `load`, for notebooks. docs/experiments.md lists the columns and units."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from pyteems._errors import InputError
from pyteems._fleet.runner import Launch, Outcome
from pyteems._fleet.spec import RunSpec
from pyteems._remote.deployment import Deployment
from pyteems._study import sweeping
from pyteems._study.definition import define
from pyteems._study.folder import read_launches
from pyteems._study.progress import showing_progress
from pyteems._study.provenance import Provenance
from pyteems._study.replays import sweep_trace
from pyteems._study.sources import load_table
from pyteems._study.summary import LaunchRecord, records_table, summary_row, summary_table
from pyteems._traces.trace import TraceSource


def run(*, records: bool = False, **parameters: Any) -> pd.DataFrame:
    """Runs one experiment, with the parameters of `teems run`, and checks every delivery.

    Returns its summary in one row or, with `records`, a row for each server and epoch.
    `hosts`, or `slurm=True` with `partition`, `account`, `time_limit` and `nodes`, say where.
    """
    deployment = Deployment.take(parameters)
    launch = Launch(RunSpec.from_flat(**parameters))
    provenance = (
        None if deployment.submits else Provenance.of(deployment.runner().machines.values())
    )
    with showing_progress([launch]) as progress:
        result, nodes = deployment.run(launch.spec, None, partial(progress.report, launch))
        progress.ended(Outcome(launch, result))
    measured = [LaunchRecord.now(result, provenance or Provenance.of_job(nodes))]
    return records_table(measured) if records else summary_table([summary_row(measured)])


def sweep(
    file: str | os.PathLike[str] | None = None,
    *,
    out: str | os.PathLike[str] | None = None,
    repeats: int | None = None,
    dry_run: bool = False,
    allow_mixed: bool = False,
    trace: TraceSource | None = None,
    **parameters: object,
) -> pd.DataFrame:
    """Runs each point that the folder `out` lacks, and returns a row for each point of the sweep.

    A parameter is a value, a list, or text such as "2^15..2^20", and takes the place of the one in
    the TOML `file`. With `dry_run`, nothing runs, and the rows say what each point needs. If a
    launch fails, the rest go on and TeemsError is raised at the end; `load(out)` has the rest.
    `hosts` and `slurm` are as for `run`. With a `trace`, each point is a `replay` of it.
    """
    deployment, path = Deployment.take(parameters), Path(file) if file else None
    folder = None if dry_run or out is None else Path(out)
    if folder is None and not dry_run:
        raise InputError("name a folder for the results with out=")
    if trace is not None:
        return sweep_trace(trace, path, parameters, repeats, deployment, folder)
    definition = define(path, parameters, repeats)
    if folder is None:
        return sweeping.dry_run(definition, deployment.runner())
    return sweeping.run_sweep(definition, folder, deployment.runner(), allow_mixed)


def load(source: str | os.PathLike[str], *, records: bool = False) -> pd.DataFrame:
    """Reads a results folder, one CSV file, or "paper" for the published points.

    Returns a row for each point or, with `records`, for each server and epoch of each launch.
    Our times are raw, with no network cost added.
    """
    if not records:
        return load_table(source)
    launches = read_launches(Path(source))
    if not launches:
        raise InputError(f"{source} has no records; only a folder that a sweep wrote has them")
    return records_table(launches)
