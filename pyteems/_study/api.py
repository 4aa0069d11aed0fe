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
from pyteems._study.sources import load_table
from pyteems._study.summary import LaunchRecord, records_table, summary_row, summary_table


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
    **parameters: object,
) -> pd.DataFrame:
    """Runs each point that the folder `out` lacks, and returns a row for each point of the sweep.

    A parameter is a value, a list, or text such as "2^15..2^20", and takes the place of the one in
    the TOML `file`. With `dry_run`, nothing runs, and the rows say what each point needs. If a
    launch fails, the rest go on and TeemsError is raised at the end; `load(out)` has the rest.
    `hosts` and `slurm` are as for `run`.
    """
    deployment = Deployment.take(parameters)
    definition = define(Path(file) if file else None, parameters, repeats)
    if dry_run:
        return sweeping.dry_run(definition, deployment.runner())
    if out is None:
        raise InputError("name a folder for the results with out=")
    return sweeping.run_sweep(definition, Path(out), deployment.runner(), allow_mixed)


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
