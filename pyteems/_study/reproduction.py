"""Runs the experiments of Figures 7 and 8, as far as the machines allow."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path

from pyteems._errors import InputError
from pyteems._fleet.machine import require_backends
from pyteems._fleet.runner import Runner
from pyteems._fleet.spec import RunSpec
from pyteems._study import EXPERIMENTS
from pyteems._study.definition import Definition, define
from pyteems._study.fit import Capacity, cores_needed
from pyteems._study.folder import Folder, finished_launches, open_folder
from pyteems._study.points import label_of
from pyteems._study.results import CHANNEL_FILES
from pyteems._study.sweeping import fill

_FEWEST_CLIENTS = 2**10

Fits = Callable[[RunSpec], bool]


@dataclass(frozen=True)
class Reproduction:
    engine: str = "waksman"
    backend: str = "native"
    repeats: int = 1
    quick: bool = False
    overload_cores: bool = False
    shrink_to_mem: bool = False

    def figure(self, number: int) -> list[RunSpec]:
        file = EXPERIMENTS / f"figure{number}{'-quick' if self.quick else ''}.toml"
        return define(file, {"engine": self.engine, "backend": self.backend}).points

    def definition(self, capacity: Capacity, done: Collection[RunSpec] = ()) -> Definition:
        """The points of both figures, shrunk if allowed. Those `done` need no room any more."""
        figure7, figure8 = self.figure(7), self.figure(8)
        if self.shrink_to_mem or self.quick:

            def fits(spec: RunSpec) -> bool:
                return spec in done or not capacity.memory_shortage(spec)

            figure7, figure8 = _shrink_figure7(figure7, fits), _shrink_figure8(figure8, fits)
        return Definition(figure7 + figure8, self.repeats)

    def plan(self, folder: Path, runner: Runner) -> Definition:
        """Names every setting that is missing, before anything runs."""
        require_backends(runner.machines, [self.backend])
        capacity = Capacity.of(runner.machines.values())
        done = {each.spec for each in finished_launches(folder) if each.repeat == self.repeats}
        definition = self.definition(capacity, done)
        pending = [spec for spec in definition.points if spec not in done]
        missing = []
        most_cores = max(map(cores_needed, pending), default=0)
        if most_cores > capacity.cores and not (self.overload_cores or self.quick):
            missing.append(
                f"the experiments need {most_cores} cores, and {capacity.cores:g} are available: "
                "set OVERLOAD_CORES=1 or pass --overload-cores to let threads share them"
            )
        if too_large := [spec for spec in pending if capacity.memory_shortage(spec)]:
            largest = max(too_large, key=lambda spec: spec.params.clients)
            missing.append(
                f"the point {label_of(largest)} {capacity.memory_shortage(largest)}: "
                "set SHRINK_TO_MEM=1 or pass --shrink-to-mem to run smaller experiments"
            )
        if missing:
            raise InputError("\nand ".join(missing))
        return definition


def reproduce(definition: Definition, path: Path, runner: Runner, allow_mixed: bool) -> None:
    """Leaves the two channel files, with the points that ended even if others did not."""
    with open_folder(path) as folder:
        before = len(folder.measured)
        try:
            fill(folder, definition, runner, allow_mixed)
        except BaseException:
            if len(folder.measured) > before:
                _write_channel_files(folder, definition)
            raise
        _write_channel_files(folder, definition)


def _write_channel_files(folder: Folder, definition: Definition) -> None:
    table = folder.summary(definition.points)
    for channel, name in CHANNEL_FILES.items():
        rows = table[table["channel"] == channel]
        if rows.empty:  # An earlier run's file must not be paired with this one's.
            (folder.path / name).unlink(missing_ok=True)
        else:
            folder.write_table(name, rows)


def _shrink_figure7(points: list[RunSpec], fits: Fits) -> list[RunSpec]:
    """Drops the largest sizes, from both channels alike."""
    too_large = [spec.params.clients for spec in points if not fits(spec)]
    kept = [spec for spec in points if not too_large or spec.params.clients < min(too_large)]
    if not kept:
        raise InputError("not even the smallest point of Figure 7 fits in memory; try --quick")
    return kept


def _shrink_figure8(points: list[RunSpec], fits: Fits) -> list[RunSpec]:
    """Halves N throughout. Only where the processes alone are too many does the largest M go."""
    for most_servers in sorted({spec.params.servers for spec in points}, reverse=True):
        clients = points[0].params.clients
        while clients >= _FEWEST_CLIENTS:
            shrunk = [
                replace(spec, params=replace(spec.params, clients=clients))
                for spec in points
                if spec.params.servers <= most_servers
            ]
            if all(map(fits, shrunk)):
                return shrunk
            clients //= 2
    raise InputError(f"no point of Figure 8 fits in memory, even with {_FEWEST_CLIENTS} clients")
