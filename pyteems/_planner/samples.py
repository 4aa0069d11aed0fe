"""The results that a calibration rests on: a few short runs here, or those of a folder."""

import tempfile
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from pyteems._errors import InputError
from pyteems._fleet.channel_settings import CHANNEL_SETTINGS
from pyteems._fleet.runner import SerialRunner
from pyteems._fleet.spec import RunSpec
from pyteems._formats.params import plan_of
from pyteems._host.frontend import most_clients
from pyteems._study.columns import LETTERS, value_text
from pyteems._study.definition import Definition
from pyteems._study.points import settings_of
from pyteems._study.sweeping import run_sweep

# What must be the same in the results and in the plan.
SETTINGS = (
    *("channel", "engine", "backend", "msg_size"),
    *("token_out", "token_in", "id_out", "id_in", "token_cycle"),
)
_MOST_BYTES = 2**29  # In the bundles and mailboxes of one epoch, and on the board.
_FOLLOW_BYTES = 128  # Roughly, with its part of the sort.
_MOST_SOCKETS = 4096


def points_for_steps(spec: RunSpec, most: int) -> list[RunSpec]:
    """One for the work on rows, one for the threads, and one for the calls between servers."""
    clients = _fitting(spec, most)
    sizes = ((clients, 4, 1), (clients // 2, 2, 4), (clients // 64, 12, 1))
    return [_point(spec, *size, sockets="shared", backlog=0) for size in sizes]


def point_for_hosts(spec: RunSpec, most: int) -> RunSpec:
    """For what the sockets and the database cost."""
    clients = min(_fitting(spec, most), _MOST_SOCKETS, most_clients(2))
    return _point(spec, clients, 2, 1, sockets=spec.sockets, backlog=spec.params.backlog)


def _fitting(spec: RunSpec, most: int) -> int:
    plan = plan_of(replace(spec.effective, clients=1))
    params = spec.params
    kept = params.post_keep * params.msg_size + params.follows * _FOLLOW_BYTES * (
        1 + params.filter_depth // 4
    )
    return min(most, _MOST_BYTES // (plan.bundle_bytes + plan.mailbox_bytes + kept))


def _point(
    spec: RunSpec, clients: int, servers: int, threads: int, *, sockets: str, backlog: int
) -> RunSpec:
    sizes = {"clients": max(clients, servers), "servers": servers, "threads": threads}
    params = replace(spec.params, **sizes, backlog=backlog)  # type: ignore[arg-type]
    return replace(spec, params=params, sockets=sockets)


def measure(points: list[RunSpec], out: Path | None) -> pd.DataFrame:
    """A sweep, which `out` keeps."""
    with tempfile.TemporaryDirectory(prefix="teems-plan-") as scratch:
        return run_sweep(Definition(points), out or Path(scratch), SerialRunner())


def usable(table: pd.DataFrame, source: str) -> pd.DataFrame:
    """The points whose times are the servers' own, with everyone online."""
    needed = ["cpu", "projected", "step_ingest", *(LETTERS.get(name, name) for name in SETTINGS)]
    table = table[table[needed].notna().all(axis="columns") & (table["cpu"] > 0)]
    if table.empty:
        raise InputError(f"{source} has no CPU times by step; calibrate from a folder of a sweep")
    table = table[table["network"].isin(["loopback", "real"]) & (table["online"] == 1)]
    table = table[table["tally_window"] <= 1]
    if table[(table["M"] > 1) & (table["sockets"] == "shared")].empty:
        raise InputError(
            f"{source} has no point with several servers, shared sockets, everyone online, no"
            " emulated network and no window of several epochs; add one, or leave the results out"
            " to calibrate here"
        )
    return table[table["M"] > 1]


def matching(
    table: pd.DataFrame, given: dict[str, Any], source: str
) -> tuple[pd.DataFrame, dict[str, Any]]:
    """The points with the given settings, and all the settings. Those not given are theirs."""
    channel = next(
        (CHANNEL_SETTINGS[name].channel for name in given if name in CHANNEL_SETTINGS), "both"
    )
    asked = settings_of(RunSpec.from_flat(clients=1, servers=1, **{"channel": channel} | given))
    settings = dict(given)
    for name in sorted((*SETTINGS, *CHANNEL_SETTINGS), key=lambda name: name not in given):
        column = LETTERS.get(name, name)
        present = table.loc[table["sockets"] == "shared", column].drop_duplicates().tolist()
        listed = ", ".join(map(value_text, present))
        if asked[column] in present:
            value = asked[column]
        elif name in given:
            raise InputError(f"{source} has no point with {name} {asked[column]}, only {listed}")
        elif len(present) > 1:
            raise InputError(f"{source} has points with {name} {listed}; say which {name} to plan")
        else:
            value = present[0]
        settings.setdefault(name, value if isinstance(value, str) or value % 1 else int(value))
        table = table[table[column] == value]
    digest = settings_of(RunSpec.from_flat(clients=1, servers=1, **settings))["engine_sha256"]
    if digest and (table := table[table["engine_sha256"] == digest]).empty:
        raise InputError(f"{source} is from another version of {settings['engine']}")
    return table, settings
