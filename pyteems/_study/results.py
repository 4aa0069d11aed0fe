"""Loads results, ours or the paper's, as one kind of table."""

import math
import os
from collections.abc import Mapping
from pathlib import Path

import pandas as pd

from pyteems._errors import InputError
from pyteems._formats.text import plain_name
from pyteems._study import EXPERIMENTS
from pyteems._study.columns import FORMAT_VERSION, KINDS, SETTINGS, SIZES, setting_column
from pyteems._study.sheets import Kind, read_sheet, refuse_repeats

Source = str | os.PathLike[str] | pd.DataFrame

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


def load_table(source: Source, *, prefer_channel_files: bool = False) -> pd.DataFrame:
    """Raw times from a folder, a CSV file, a table or `paper`, with every column of KINDS."""
    if isinstance(source, pd.DataFrame):
        for column in (*SIZES, "channel", *_TIMES):
            if column not in source:
                raise InputError(f"the table has no column {column}; pass one from pyteems.load")
        return complete(source)
    if source == PAPER:
        return published()
    path = Path(source)
    if not path.is_dir():
        return read_results(path)
    channel_files = [path / name for name in CHANNEL_FILES.values() if (path / name).exists()]
    if (path / SUMMARY_FILE).exists() and not (prefer_channel_files and channel_files):
        return read_results(path / SUMMARY_FILE)
    if not channel_files:
        names = ", ".join([SUMMARY_FILE, *CHANNEL_FILES.values()])
        raise InputError(f"{path} holds no results: it has none of {names}")
    return pd.concat([read_results(file) for file in channel_files], ignore_index=True)


def name_of(source: Source) -> str:
    return "table" if isinstance(source, pd.DataFrame) else os.fspath(source)


def read_results(path: Path) -> pd.DataFrame:
    sheet = read_sheet(path, KINDS, required=[*SIZES, *_TIMES, "bytes_max"])
    if "format" in sheet and sheet["format"].max() > FORMAT_VERSION:
        raise InputError(f"{path} is from a newer pyteems; upgrade to read it")
    if "channel" not in sheet:
        sheet["channel"] = _channel_named_by(path)
    for column in ("channel", "network"):
        if column in sheet and sheet[column].isna().any():
            line = sheet.index[sheet[column].isna()][0]
            raise InputError(f"{path}, line {line}, column {column}: has no value; fill it in")
    if "cores_shared" in sheet:
        sheet["cores_shared"] = sheet["cores_shared"] == "true"
    _refuse_empty_sizes(path, sheet)
    # In the original's files E counts the epochs that completed, and tells no two points apart.
    key = SETTINGS if "format" in sheet else [each for each in SETTINGS if each != "E"]
    refuse_repeats(path, sheet, [each for each in key if each in sheet])
    return complete(sheet)


def _channel_named_by(path: Path) -> str:
    for channel in CHANNEL_FILES:
        if f"{channel}_channel" in plain_name(path.name):
            return channel
    names = " or ".join(CHANNEL_FILES.values())
    raise InputError(f"{path}: the column channel is missing; add it, or name the file {names}")


def _refuse_empty_sizes(path: Path, sheet: pd.DataFrame) -> None:
    for column in (each for each in SIZES if each in sheet):
        for line in sheet.index[sheet[column] == 0]:
            raise InputError(f"{path}, line {line}, column {column}: must be at least 1")


def complete(table: pd.DataFrame) -> pd.DataFrame:
    """Adds the columns that a table lacks. One that names no network is from a single host."""
    defaults: dict[str, str | int] = {"network": "loopback", "launches": 1, "cores_shared": False}
    table = table.assign(**{name: value for name, value in defaults.items() if name not in table})
    return table.reindex(columns=list(KINDS)).reset_index(drop=True)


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
    _refuse_empty_sizes(path, sheet)
    refuse_repeats(path, sheet, [each for each in sheet.columns if each not in _TIMES])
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
    seconds = (table["bytes_max"] * 8 / (gbps * 1e9)).where(single_host, 0.0)
    times = {name: table[name] + seconds for name in ("epoch_mean", "epoch_max", "projected")}
    return table.assign(**times, network=table["network"].mask(single_host, "modelled"))


def check_bandwidth(gbps: float) -> None:
    if not 0 < gbps < math.inf:
        raise InputError(f"bandwidth must be a number of Gbps above 0, not {gbps}")


def figure_rows(table: pd.DataFrame, figure: int) -> pd.DataFrame:
    for column, value in FIGURE_FIXES[figure].items():
        table = table[table[column] == value]
    return table.sort_values(["M", "N"], kind="stable")


def select(table: pd.DataFrame, where: Mapping[str, object]) -> pd.DataFrame:
    """The rows whose settings have one of the given values."""
    for name, wanted in where.items():
        column = setting_column(name)
        chosen = table[column].isin(wanted if isinstance(wanted, list | tuple) else [wanted])
        if not chosen.any():
            present = ", ".join(map(str, table[column].unique()))
            raise InputError(f"no point has {name} = {wanted}; the results have {present}")
        table = table[chosen]
    return table
