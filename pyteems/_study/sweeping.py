"""Runs the launches that a folder lacks."""

import math
from contextlib import closing
from itertools import chain
from pathlib import Path

import pandas as pd

from pyteems._errors import InputError, TeemsError
from pyteems._fleet.machine import require_backends
from pyteems._fleet.runner import Outcome, Runner
from pyteems._fleet.spec import RunSpec, needs
from pyteems._study.definition import Definition
from pyteems._study.fit import Capacity, cores_needed
from pyteems._study.folder import Folder, open_folder
from pyteems._study.points import label_of, settings_of
from pyteems._study.progress import showing_progress
from pyteems._study.provenance import Provenance
from pyteems._study.summary import LaunchRecord

_FAILURES_SHOWN = 5


def dry_run(definition: Definition, runner: Runner) -> pd.DataFrame:
    """Each point with what it needs."""
    capacity = Capacity.of(runner.machines.values())
    return pd.DataFrame(
        {
            **settings_of(spec),
            "cores": cores_needed(spec),
            **_memory_needed(spec),
            "cores_shared": capacity.shares_cores(spec),
            "fits": capacity.memory_shortage(spec) is None,
        }
        for spec in definition.points
    )


def _memory_needed(spec: RunSpec) -> dict[str, float]:
    try:
        needed = needs(spec)
    except InputError:  # No enclave is that large.
        return {"ram_bytes": math.nan, "epc_bytes": math.nan}
    return {"ram_bytes": needed.ram_bytes, "epc_bytes": needed.enclave_bytes}


def run_sweep(
    definition: Definition, out: Path, runner: Runner, allow_mixed: bool = False
) -> pd.DataFrame:
    """Returns the summary of these points. If one failed, raises once the rest have run."""
    with open_folder(out) as folder:
        fill(folder, definition, runner, allow_mixed)
        return folder.summary(definition.points)


def fill(folder: Folder, definition: Definition, runner: Runner, allow_mixed: bool) -> None:
    backends = {spec.backend for spec in definition.points}
    require_backends(runner.machines, backends)
    provenance = Provenance.of(runner.machines.values())
    if not allow_mixed:
        folder.refuse_mixing(provenance, backends)
    # Proves that the folder can be written, and mends it after a kill.
    folder.write_derived_files()

    pending = [launch for launch in definition.launches if launch not in folder.measured]
    capacity = Capacity.of(runner.machines.values())
    shortages = {launch: capacity.memory_shortage(launch.spec) for launch in pending}
    too_large = [Outcome(launch, f"it {why}") for launch, why in shortages.items() if why]
    fitting = [launch for launch in pending if not shortages[launch]]
    failures = []
    try:
        with (
            showing_progress(pending) as progress,
            closing(runner.run(fitting, folder.logs, progress.report)) as outcomes,
        ):
            if done := len(definition.launches) - len(pending):
                progress.resumed(done)
            for outcome in chain(too_large, outcomes):
                launch, result = outcome.launch, outcome.result
                if isinstance(result, str):
                    folder.save_failure(launch, result)
                    failures.append(f"{label_of(launch.spec)}: {result}")
                else:
                    origin = Provenance.of_job(outcome.nodes) if outcome.nodes else provenance
                    folder.save(LaunchRecord.now(result, origin, launch.repeat))
                progress.ended(outcome)
    finally:
        folder.write_derived_files()
    if failures:
        raise TeemsError(
            f"{len(failures)} of {len(definition.launches)} launches failed. Their causes are in "
            f"{folder.path / 'failures'}, and the same command tries them again.\n  "
            + "\n  ".join(failures[:_FAILURES_SHOWN])
        )
