"""The one seam between a sweep and whatever runs its launches."""

import hashlib
import json
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

from pyteems._errors import TeemsError
from pyteems._fleet.experiment import run_experiment
from pyteems._fleet.launcher import Launcher
from pyteems._fleet.local import LocalLauncher
from pyteems._fleet.machine import Machine
from pyteems._fleet.records import RunResult
from pyteems._fleet.spec import RunSpec, identity
from pyteems._fleet.survey import survey


@dataclass(frozen=True)
class Launch:
    """One start of a fleet at one point."""

    spec: RunSpec
    repeat: int = 1

    @property
    def name(self) -> str:
        """Unique, and safe as the name of a file or a job."""
        params = self.spec.params
        point = json.dumps(identity(self.spec), sort_keys=True)
        digest = hashlib.sha256(point.encode()).hexdigest()
        sizes = f"N{params.clients}-M{params.servers}-T{params.threads}"
        return f"{sizes}-{self.spec.channel}-{digest[:12]}-{self.repeat}"


Report = Callable[[Launch, str, int, int], None]  # The launch, what it is doing, done, total.


@dataclass(frozen=True)
class Outcome:
    launch: Launch
    result: RunResult | str  # Text is the cause of a failure.
    nodes: Sequence[Machine] = ()  # Where a scheduler gave this launch machines of its own.


class Runner(Protocol):
    @property
    def machines(self) -> dict[str, Machine]:
        """By name, the hosts that one fleet may use."""

    def run(
        self, pending: Sequence[Launch], logs: Path, report: Report
    ) -> Generator[Outcome, None, None]:
        """Hands back each launch's outcome as it ends, in any order.

        The caller saves one before it asks for the next, and closes the generator to stop early.
        A launch's files belong in `logs / launch.name`.
        """


class SerialRunner:
    """Runs one fleet at a time."""

    def __init__(self, launcher: Launcher | None = None) -> None:
        self._launcher = launcher or LocalLauncher()

    @cached_property
    def machines(self) -> dict[str, Machine]:
        return {name: Machine(**values) for name, values in survey(self._launcher).items()}

    def run(
        self, pending: Sequence[Launch], logs: Path, report: Report
    ) -> Generator[Outcome, None, None]:
        for launch in pending:
            report(launch, "starting", 0, 0)
            result: RunResult | str
            try:
                result = run_experiment(
                    launch.spec,
                    launcher=self._launcher,
                    log_dir=logs / launch.name,
                    progress=partial(report, launch),
                )
            except TeemsError as error:
                result = str(error)
            yield Outcome(launch, result)
