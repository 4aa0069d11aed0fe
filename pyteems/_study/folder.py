"""A results folder. Its launch files are the truth, and every other file is made from them."""

import json
import warnings
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from pyteems._errors import InputError, OmissionWarning, TeemsError, TeemsWarning
from pyteems._files import locked, write_durably
from pyteems._fleet.runner import Launch
from pyteems._fleet.spec import RunSpec, flat
from pyteems._study.columns import FORMAT_VERSION, rounded
from pyteems._study.provenance import Provenance
from pyteems._study.results import CHANNEL_FILES, SUMMARY_FILE
from pyteems._study.summary import LaunchRecord, by_point, records_table, summary_row, summary_table

_LAUNCHES = "launches"
_RECORDS_FILE = "records.csv"
_PROVENANCE_FILE = "provenance.json"
_WRITTEN = (SUMMARY_FILE, _RECORDS_FILE, _PROVENANCE_FILE, *CHANNEL_FILES.values())


def launch_files(path: Path) -> list[Path]:
    """Hidden files are drafts, or an archiver's metadata."""
    return sorted((path / _LAUNCHES).glob("[!.]*.json"))


def read_launches(path: Path) -> list[LaunchRecord]:
    """In the order in which they ended. A damaged one is left out, with a warning."""
    launches, damaged = _read_launches(path)
    for file, cause in damaged.items():
        message = f"{file} {cause}. It is left out, and its sweep would run it again"
        warnings.warn(message, OmissionWarning, stacklevel=1)
    return launches


def finished_launches(path: Path) -> list[Launch]:
    return [each.launch for each in _read_launches(path)[0]]


def _read_launches(path: Path) -> tuple[list[LaunchRecord], dict[Path, str]]:
    launches, damaged = {}, {}
    for file in launch_files(path):
        try:
            stored = json.loads(file.read_bytes() if file.is_file() else b"")
            newer = stored["format"] > FORMAT_VERSION
            if not newer:
                record = LaunchRecord.model_validate(stored)
                record.result.summary()  # Raises if its records are gone.
                launches[record.launch] = record
        except OSError as error:
            damaged[file] = f"cannot be read ({error.strerror})"
        except (ValueError, KeyError, TypeError, ArithmeticError, AttributeError, RecursionError):
            damaged[file] = "is damaged"
        else:
            if newer:
                raise InputError(f"{file} is from a newer pyteems; upgrade to read it")
    return sorted(launches.values(), key=lambda each: each.ended), damaged


@contextmanager
def open_folder(path: Path) -> Iterator["Folder"]:
    """Holds a lock that the kernel drops with the process, so a killed sweep leaves none."""
    if not (path / _LAUNCHES).is_dir():
        for name in _WRITTEN:
            if (path / name).exists():
                raise InputError(
                    f"{path / name} would be overwritten, and no sweep can be resumed from it; "
                    "move it away or choose another folder"
                )
    with ExitStack() as stack:
        try:
            (path / _LAUNCHES).mkdir(parents=True, exist_ok=True)
            stack.enter_context(locked(path / _LAUNCHES / ".lock"))
        except BlockingIOError:
            raise InputError(f"another sweep is writing {path}; wait, or use another") from None
        except OSError as error:
            raise InputError(f"cannot write the folder {path}: {error.strerror}") from None
        yield Folder(path)


def _set_aside(file: Path, cause: str) -> None:
    try:
        kept = file.replace(file.with_suffix(".damaged"))
    except OSError as error:
        raise InputError(f"{file} {cause}, and cannot be moved: {error.strerror}") from None
    message = f"{file} {cause}. It is now {kept.name}, and its sweep runs it again"
    warnings.warn(message, TeemsWarning, stacklevel=1)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.logs = path / "logs"
        launches, damaged = _read_launches(path)
        for file, cause in damaged.items():
            _set_aside(file, cause)
        self.measured = {each.launch: each for each in launches}
        self._by_point = by_point(launches)
        self._rows = {point: summary_row(launches) for point, launches in self._by_point.items()}

    def refuse_mixing(self, now: Provenance, backends: set[str]) -> None:
        saved = dict.fromkeys(each.provenance for each in self.measured.values())
        differences = dict.fromkeys(
            difference for each in saved for difference in each.differences(now, backends)
        )
        if differences:
            raise InputError(
                f"{self.path} holds results of another kind: {'; '.join(differences)}. "
                "Choose another folder, or pass --allow-mixed"
            )

    def save(self, measured: LaunchRecord) -> None:
        launch = measured.launch
        self._write(f"{_LAUNCHES}/{launch.name}.json", measured.model_dump_json())
        (self.path / "failures" / f"{launch.name}.json").unlink(missing_ok=True)
        self.measured[launch] = measured
        point = (launch.spec, measured.result.network)
        self._by_point[point].append(measured)
        self._rows[point] = summary_row(self._by_point[point])
        self._write_summary()

    def save_failure(self, launch: Launch, cause: str) -> None:
        failure = {"point": flat(launch.spec), "repeat": launch.repeat, "cause": cause}
        ended = datetime.now(UTC).isoformat(timespec="seconds")
        self._write_json(f"failures/{launch.name}.json", {**failure, "ended": ended})

    def summary(self, points: Sequence[RunSpec]) -> pd.DataFrame:
        wanted = set(points)
        return summary_table(row for (spec, _), row in self._rows.items() if spec in wanted)

    def write_derived_files(self) -> None:
        self._write_summary()
        if self.measured:
            self.write_table(_RECORDS_FILE, records_table(self.measured.values()))

    def write_table(self, name: str, table: pd.DataFrame) -> None:
        self._write(name, rounded(table).to_csv(index=False))

    def _write_summary(self) -> None:
        origins = dict.fromkeys(each.provenance for each in self.measured.values())
        self._write_json(_PROVENANCE_FILE, {"origins": [each.model_dump() for each in origins]})
        if self._rows:
            self.write_table(SUMMARY_FILE, summary_table(self._rows.values()))

    def _write_json(self, name: str, values: dict[str, Any]) -> None:
        self._write(name, json.dumps({"format": FORMAT_VERSION, **values}, indent=2) + "\n")

    def _write(self, name: str, text: str) -> None:
        """All or nothing, also across a power cut."""
        target = self.path / name
        try:
            target.parent.mkdir(exist_ok=True)
            write_durably(target, text.encode(), 0o666)
        except OSError as error:
            raise TeemsError(f"cannot write {target}: {error.strerror}") from None
