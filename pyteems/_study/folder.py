"""A results folder. Its launch files are the truth, and every other file is made from them."""

import fcntl
import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import pandas as pd

from pyteems._errors import InputError, TeemsError
from pyteems._files import write_durably
from pyteems._fleet.runner import Launch
from pyteems._fleet.spec import RunSpec, flat
from pyteems._study.columns import FORMAT_VERSION
from pyteems._study.provenance import Provenance
from pyteems._study.results import CHANNEL_FILES, SUMMARY_FILE
from pyteems._study.summary import LaunchRecord, records_table, summary_row, summary_table

_LAUNCHES = "launches"
_RECORDS_FILE = "records.csv"
_PROVENANCE_FILE = "provenance.json"
_WRITTEN = (SUMMARY_FILE, _RECORDS_FILE, _PROVENANCE_FILE, *CHANNEL_FILES.values())


def read_launches(path: Path) -> list[LaunchRecord]:
    """In the order in which they ended."""
    launches = []
    for file in (path / _LAUNCHES).glob("*.json"):
        try:
            stored = json.loads(file.read_bytes())
            newer = stored["format"] > FORMAT_VERSION
            if not newer:
                launches.append(LaunchRecord.model_validate(stored))
        except OSError as error:
            raise InputError(f"cannot read {file}: {error.strerror}") from None
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{file} is damaged; delete it to run that launch again") from None
        if newer:
            raise InputError(f"{file} is from a newer pyteems; upgrade to read it")
    return sorted(launches, key=lambda each: each.ended)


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
            lock = stack.enter_context((path / _LAUNCHES / ".lock").open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise InputError(f"another sweep is writing {path}; wait, or use another") from None
        except OSError as error:
            raise InputError(f"cannot write the folder {path}: {error.strerror}") from None
        yield Folder(path)


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.logs = path / "logs"
        self.measured = {each.launch: each for each in read_launches(path)}
        self._by_point: dict[tuple[RunSpec, str], list[LaunchRecord]] = defaultdict(list)
        for each in self.measured.values():
            self._by_point[each.result.spec, each.result.network].append(each)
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
        self._write(name, table.round(6).to_csv(index=False))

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
