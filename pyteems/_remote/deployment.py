"""Where fleets run: here, on SSH hosts, in the current Slurm allocation, or in jobs of their own.

Each way's libraries are imported only when it is chosen.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

from pyteems._errors import InputError, TeemsError
from pyteems._fleet.experiment import Progress, run_experiment
from pyteems._fleet.fleet import log_folder
from pyteems._fleet.launcher import Launcher
from pyteems._fleet.local import LocalLauncher
from pyteems._fleet.machine import Machine
from pyteems._fleet.records import RunResult
from pyteems._fleet.runner import Launch, Runner, SerialRunner
from pyteems._fleet.spec import RunSpec
from pyteems._formats.params import whole_number
from pyteems._remote.allocation import AllocationLauncher, in_allocation

if TYPE_CHECKING:
    from pyteems._remote.hosts import Hosts

_FOR_JOBS = ("partition", "account", "time_limit", "nodes")
_TIME_LIMIT = re.compile(r"([0-9]{1,3}-)?[0-9]{1,6}(:[0-9]{1,2}){0,2}")
_MAX_NODES = 256


@dataclass(frozen=True)
class Deployment:
    hosts: "Hosts | None" = None
    slurm: bool = False
    partition: str | None = None
    account: str | None = None
    time_limit: str | int | None = None
    nodes: int | None = None

    def __post_init__(self) -> None:
        if self.slurm and self.hosts is not None:
            raise InputError("give either --hosts or --slurm, not both")
        if self._job_options and not self.slurm:
            raise InputError(f"--{self._job_options[0].replace('_', '-')} needs --slurm")
        for name in ("partition", "account"):
            value = getattr(self, name)
            # submitit writes these into a script, where a line break would start a command.
            if value is not None and not (isinstance(value, str) and value.isprintable()):
                raise InputError(f"--{name} must be one line of text, not {value!r}")
        if self.time_limit is not None and not _TIME_LIMIT.fullmatch(str(self.time_limit)):
            raise InputError(
                f"--time-limit must be minutes, H:MM:SS or D-H:MM:SS, not {self.time_limit!r}"
            )
        if self.nodes is not None:
            object.__setattr__(self, "nodes", whole_number("--nodes", self.nodes, 1, _MAX_NODES))

    @classmethod
    def take(cls, options: dict[str, Any]) -> "Deployment":
        """Takes its own keys out of `options`."""
        names = [field.name for field in fields(cls)]
        return cls(**{name: options.pop(name) for name in names if name in options})

    @property
    def submits(self) -> bool:
        return self.slurm and (bool(self._job_options) or not in_allocation())

    def launcher(self) -> Launcher:
        if self.submits:
            raise InputError(
                "this command submits no job; run it with --slurm alone, under salloc or sbatch"
            )
        if self.hosts is not None:
            from pyteems._remote.ssh import SshLauncher

            return SshLauncher(self.hosts)
        return AllocationLauncher() if self.slurm else LocalLauncher()

    def runner(self) -> Runner:
        if self.submits:
            from pyteems._remote.job_runner import JobRunner

            time_limit = None if self.time_limit is None else str(self.time_limit)
            return JobRunner(self.partition, self.account, time_limit, self.nodes)
        return SerialRunner(self.launcher())

    def run(
        self, spec: RunSpec, log_dir: Path | None, progress: Progress
    ) -> tuple[RunResult, Sequence[Machine]]:
        """Like `run_experiment`. If it submits a job, it also describes the nodes that it got."""
        if not self.submits:
            launcher = self.launcher()
            return run_experiment(spec, launcher=launcher, log_dir=log_dir, progress=progress), ()
        with log_folder(log_dir) as logs:
            (outcome,) = self.runner().run(
                [Launch(spec)], logs, lambda _, what, *steps: progress(what, 0, spec.epochs)
            )
            if isinstance(outcome.result, str):
                raise TeemsError(outcome.result)
            return outcome.result, outcome.nodes

    @property
    def _job_options(self) -> list[str]:
        return [name for name in _FOR_JOBS if getattr(self, name) is not None]
