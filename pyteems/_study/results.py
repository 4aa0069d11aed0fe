"""Reads files of results, ours or the paper's, as one kind of table."""

import math
import numbers
import os
import warnings
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from pyteems import _engines
from pyteems._errors import InputError, OmissionWarning, TeemsWarning
from pyteems._formats.text import likely_fix, plain_name
from pyteems._study import EXPERIMENTS
from pyteems._study.columns import FORMAT_VERSION, KINDS, LATER_SETTINGS, SETTINGS, SIZES, own_steps
from pyteems._study.sheets import Kind, OnDamage, check_repeats, read_sheet, refuse

PAPER = "paper"
PAPER_GBPS = 13.0
PAPER_MACHINE = "80 cores of two Xeon 8380s at 2.7 GHz"
SPARTA = "sparta-sb"
SUMMARY_FILE = "summary.csv"
CHANNEL_FILES = {"id": "id-channel.csv", "token": "token-channel.csv"}

# What makes a row a point of each figure. N is free in Figure 8, since a run may be shrunk.
FIGURE_FIXES = {7: {"M": 4, "T": 4, "B": 256}, 8: {"T": 1, "B": 256}}
FIGURE_VARIES = {7: "N", 8: "M"}

_TIMES = ["epoch_mean", "epoch_stddev"]
_OMISSIONS_SHOWN = 5


def read_intact(
    files: Iterable[Path], keep_unknown: bool = False
) -> tuple[dict[Path, pd.DataFrame], list[InputError]]:
    """What can be read of a folder's files, and why each other row or file cannot."""
    tables = {}
    damage: list[InputError] = []
    for file in files:
        try:
            tables[file] = read_results(file, keep_unknown, damage.append)
        except InputError as error:
            damage.append(error)
    return tables, damage


def report_omissions(damage: Sequence[InputError], anything_left: bool) -> None:
    if not anything_left:
        raise damage[0]
    for error in damage[:_OMISSIONS_SHOWN]:
        warnings.warn(f"{error}. It is left out", OmissionWarning, stacklevel=1)
    if more := len(damage[_OMISSIONS_SHOWN:]):
        warnings.warn(f"{more} more like these are left out", OmissionWarning, stacklevel=1)


def read_results(
    path: Path, keep_unknown: bool = False, on_damage: OnDamage = refuse
) -> pd.DataFrame:
    required = [*SIZES, *_TIMES, "bytes_max"]
    sheet = read_sheet(
        path, KINDS, required, own_steps, keep_unknown=keep_unknown, on_damage=on_damage
    )
    if "format" in sheet and sheet["format"].max() > FORMAT_VERSION:
        raise InputError(f"{path} is from a newer pyteems; upgrade to read it")
    if "channel" not in sheet:
        sheet["channel"] = _channel_named_by(path)
    for column in ("channel", "network"):
        if column in sheet:
            problem = f"column {column}: has no value; fill it in"
            sheet = _without(path, sheet, sheet[column].isna(), problem, on_damage)
    if "cores_shared" in sheet:
        sheet["cores_shared"] = sheet["cores_shared"] == "true"
    if "oblivious" in sheet:
        sheet["oblivious"] = sheet["oblivious"] != "false"
    if "engine" in sheet:
        sheet = _check_engines(path, sheet, on_damage)
    sheet = _check_sizes(path, sheet, on_damage)
    # In the original's files E counts the epochs that completed, and tells no two points apart.
    key = SETTINGS if "format" in sheet else [each for each in SETTINGS if each != "E"]
    sheet = check_repeats(path, sheet, [each for each in key if each in sheet], on_damage)
    return complete(sheet, keep_unknown)


def _check_engines(path: Path, sheet: pd.DataFrame, on_damage: OnDamage) -> pd.DataFrame:
    """One from a file is only a name here: results open without it."""
    names = [engine.name for engine in _engines.engines()]
    engines = sheet["engine"].fillna("")
    own = engines.map(_engines.is_file_name) | (engines == "")
    sheet = sheet.assign(engine=sheet["engine"].where(own, engines.str.lower()))
    unknown = ~own & ~sheet["engine"].isin(names)
    for line, text in engines[unknown].items():
        problem = f"{text[:40]!r} is not known; {likely_fix(text[:40], names)}"
        on_damage(InputError(f"{path}, line {line}, column engine: {problem}"))
    return sheet[~unknown]


def _channel_named_by(path: Path) -> str:
    for channel in CHANNEL_FILES:
        if f"{channel}_channel" in plain_name(path.name):
            return channel
    names = " or ".join(CHANNEL_FILES.values())
    raise InputError(f"{path}: the column channel is missing; add it, or name the file {names}")


def _without(
    path: Path, sheet: pd.DataFrame, wrong: "pd.Series[bool]", problem: str, on_damage: OnDamage
) -> pd.DataFrame:
    for line in sheet.index[wrong]:
        on_damage(InputError(f"{path}, line {line}, {problem}"))
    return sheet.drop(sheet.index[wrong])


def _check_sizes(path: Path, sheet: pd.DataFrame, on_damage: OnDamage = refuse) -> pd.DataFrame:
    for column in (each for each in SIZES if each in sheet):
        problem = f"column {column}: must be at least 1"
        sheet = _without(path, sheet, sheet[column] == 0, problem, on_damage)
    return sheet


def complete(table: pd.DataFrame, keep_unknown: bool = False) -> pd.DataFrame:
    """Adds the columns that a table lacks. One that names no network is from a single host."""
    defaults: dict[str, str | int] = {"network": "loopback", "launches": 1, "cores_shared": False}
    defaults["oblivious"] = True
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    if table.columns.has_duplicates:
        raise InputError(
            f"the table has two columns {table.columns[table.columns.duplicated()][0]}"
        )
    added = [name for name in table if name not in KINDS] if keep_unknown else own_steps(table)
    table = table.reindex(columns=[*KINDS, *added]).reset_index(drop=True)
    table = pd.DataFrame({name: _plain_column(values) for name, values in table.items()})
    for name, usual in LATER_SETTINGS.items():
        table[name] = [usual if pd.isna(value) else value for value in table[name]]
    return table


def _plain_column(values: "pd.Series[Any]") -> "pd.Series[Any]":
    """Without the nullable, categorical and narrow types that a user's table may have."""
    if values.dtype in (float, int, bool, "uint64", "str"):
        return values
    return pd.Series(
        [math.nan if gap else each for each, gap in zip(values, values.isna(), strict=True)]
    )


def published() -> pd.DataFrame:
    sheet = read_sheet(EXPERIMENTS / "published" / "teems.csv", KINDS, [*SIZES, *_TIMES])
    return complete(
        sheet.assign(engine="waksman", backend="sgx", network="modelled", machine=PAPER_MACHINE)
    )


def read_overlay(source: str | os.PathLike[str]) -> pd.DataFrame:
    """A comparator's points, for the figure and channel that each names, or else for all."""
    path = EXPERIMENTS / "published" / f"{SPARTA}.csv" if source == SPARTA else Path(source)
    kinds: dict[str, Kind] = {
        "label": str,
        "figure": int,
        **{column: KINDS[column] for column in ("channel", *SIZES, *_TIMES)},
    }
    sheet = read_sheet(path, kinds, required=["label", "N", "M", "epoch_mean"])
    _check_sizes(path, sheet)
    sheet["label"] = sheet.groupby(sheet["label"].str.casefold())["label"].transform("first")
    *others, last = sheet["label"]
    if last.lower().strip(":") in ("total", "sum", "average", "mean") and last not in others:
        message = f"{path}, line {sheet.index[-1]}: {last!r} is drawn as a system; delete it if not"
        warnings.warn(message, TeemsWarning, stacklevel=1)
    check_repeats(path, sheet, [each for each in sheet.columns if each not in _TIMES])
    sheet = sheet.reindex(columns=list(kinds))
    for line in sheet.index[sheet["figure"].notna() & ~sheet["figure"].isin(list(FIGURE_FIXES))]:
        raise InputError(f"{path}, line {line}, column figure: must be 7 or 8")
    return sheet


def overlay_rows(overlay: pd.DataFrame, figure: int) -> pd.DataFrame:
    """A row that names no figure is left out where its system has several times at one x."""
    stacked = overlay.duplicated(["label", "channel", FIGURE_VARIES[figure]], keep=False)
    return overlay[(overlay["figure"] == figure) | (overlay["figure"].isna() & ~stacked)]


def with_network_cost(table: pd.DataFrame, gbps: float) -> pd.DataFrame:
    """Adds the time to send `bytes_max` to single-host rows, which it marks as `modelled`."""
    check_bandwidth(gbps)
    single_host = table["network"] == "loopback"
    seconds = (table["bytes_max"] * 8 / (float(gbps) * 1e9)).where(single_host, 0.0)
    times = {name: table[name] + seconds for name in ("epoch_mean", "epoch_max", "projected")}
    return table.assign(**times, network=table["network"].mask(single_host, "modelled"))


def check_bandwidth(gbps: float) -> None:
    if not isinstance(gbps, numbers.Real) or not 0 < float(gbps) < math.inf:
        raise InputError(f"bandwidth must be a number of Gbps above 0, not {gbps!r}")


def figure_rows(table: pd.DataFrame, figure: int) -> pd.DataFrame:
    for column, value in FIGURE_FIXES[figure].items():
        table = table[table[column] == value]
    return table.sort_values(["M", "N"], kind="stable")
