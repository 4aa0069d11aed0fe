"""Loads results from whatever names them: a folder, a CSV file, a table or `paper`."""

import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path

import pandas as pd

from pyteems._errors import InputError, TeemsWarning
from pyteems._study.folder import launch_files, read_launches
from pyteems._study.replays import REPLAYS, load_replays
from pyteems._study.results import (
    CHANNEL_FILES,
    PAPER,
    SUMMARY_FILE,
    complete,
    published,
    read_intact,
    read_results,
    report_omissions,
)
from pyteems._study.summary import by_point, records_table, summary_row, summary_table

Source = str | os.PathLike[str] | pd.DataFrame


def load_table(
    source: Source, *, prefer_channel_files: bool = False, keep_unknown: bool = False
) -> pd.DataFrame:
    """Raw times, with every column of KINDS. `keep_unknown` keeps those that a user added."""
    if isinstance(source, pd.DataFrame):
        return _from_frame(source, keep_unknown)
    if is_paper(source):
        return published()
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"results are a folder, a file or a DataFrame, not {type(source).__name__}"
        )
    path = Path(source)
    if not os.path.isdir(path):  # noqa: PTH112 (pathlib raises for some paths)
        return read_results(path, keep_unknown)
    if (path / REPLAYS).is_dir() and not launch_files(path):
        replays = load_replays(path)
        table = complete(replays, keep_unknown=True)
        table.attrs = replays.attrs
        return table
    files = _present(path, CHANNEL_FILES.values())
    if not (prefer_channel_files and files):
        files = _present(path, [SUMMARY_FILE]) or files
    return _load_folder(path, files, keep_unknown)


def load_together(
    sources: Sequence[Source], prefer_channel_files: bool = False, records: bool = False
) -> pd.DataFrame:
    """With users' own columns, and each row's `source`. `records` are taken where there are any."""
    tables, notes = [], []
    for place, source in enumerate(sources, 1):
        is_path = isinstance(source, str | os.PathLike) and not is_paper(source)
        if records and is_path and (launches := read_launches(Path(name_of(source)))):
            machine = " and ".join(dict.fromkeys(each.provenance.hardware for each in launches))
            shared = any(each.result.cores_shared for each in launches)
            table = records_table(launches).assign(machine=machine, cores_shared=shared)
            table = complete(table, keep_unknown=True)
        else:
            table = load_table(source, prefer_channel_files=prefer_channel_files, keep_unknown=True)
        name = f"table {place}" if isinstance(source, pd.DataFrame) else name_of(source)
        notes += (source if isinstance(source, pd.DataFrame) else table).attrs.get("notes", [])
        tables.append(table if "source" in table else table.assign(source=name))
    together = pd.concat(tables, ignore_index=True)
    together.attrs = {"notes": notes}
    return together


def is_paper(source: Source) -> bool:
    return isinstance(source, str) and source == PAPER


def name_of(source: Source) -> str:
    return "table" if isinstance(source, pd.DataFrame) else os.fspath(source)


def _from_frame(frame: pd.DataFrame, keep_unknown: bool) -> pd.DataFrame:
    if frame.empty:
        raise InputError("the table has no rows")
    if any(name is not None and name not in frame for name in frame.index.names):
        frame = frame.reset_index()  # As groupby leaves it.
    table = complete(frame.set_axis(list(map(_flat_name, frame.columns)), axis=1), keep_unknown)
    lacks_bytes = table["epoch_mean"].notna() & table["bytes_max"].isna()
    if (lacks_bytes & (table["network"] == "loopback")).any():
        raise InputError(
            "the table's epoch times need bytes_max, for the network's cost; keep that column, "
            'or set network="real" to add nothing'
        )
    return table


def _flat_name(name: object) -> str:
    """`agg` names a column ("cpu", "max")."""
    return "_".join(filter(None, map(str, name))) if isinstance(name, tuple) else str(name)


def _present(folder: Path, names: Iterable[str]) -> list[Path]:
    return [folder / name for name in names if os.path.lexists(folder / name)]


def _load_folder(path: Path, files: list[Path], keep_unknown: bool) -> pd.DataFrame:
    tables, damage = read_intact(files, keep_unknown)
    stored = len(launch_files(path))
    if stored and not damage:
        if not files:
            damage.append(InputError(f"{path / SUMMARY_FILE} is missing"))
        elif files[0].name == SUMMARY_FILE and tables[files[0]]["launches"].sum() < stored:
            damage.append(InputError(f"{files[0]} lacks some launches"))
    if damage and (launches := read_launches(path)):
        message = f"{damage[0]}. Reading the folder's launches instead"
        warnings.warn(message, TeemsWarning, stacklevel=1)
        return complete(summary_table(map(summary_row, by_point(launches).values())))
    if not files:
        names = ", ".join([SUMMARY_FILE, *CHANNEL_FILES.values()])
        raise InputError(f"{path} holds no results: it has none of {names}")
    report_omissions(damage, anything_left=bool(tables))
    return pd.concat(tables.values(), ignore_index=True)
