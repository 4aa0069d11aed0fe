"""`pyteems.plan`."""

import os
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pandas as pd

from pyteems import _engines
from pyteems._errors import InputError
from pyteems._fleet.channel_settings import CHANNEL_SETTINGS, settings_in
from pyteems._fleet.spec import RunSpec, flat
from pyteems._formats.network import Network
from pyteems._formats.params import Params, real_number, whole_number
from pyteems._formats.text import likely_fix
from pyteems._planner import model, samples
from pyteems._planner.calibration import Calibration
from pyteems._study.results import PAPER_GBPS
from pyteems._study.sources import Source, load_table, name_of

CORE_PRICE = 0.04
CALIBRATION_CLIENTS = 2**18


def plan(
    clients: int,
    epoch_ms: int = 1000,
    *,
    results: Source | None = None,
    out: str | os.PathLike[str] | None = None,
    calibration_clients: int = CALIBRATION_CLIENTS,
    servers: int | None = None,
    threads: int | None = None,
    sockets: str = "per-client",
    backlog: int = 1,
    rtt_ms: float = 0,
    client_rtt_ms: float = 0,
    link_gbps: float = PAPER_GBPS,
    core_price: float = CORE_PRICE,
    gb_price: float = 0,
    **settings: Any,
) -> dict[str, Any]:
    """Models the smallest fleet that runs an epoch for `clients` every `epoch_ms`, and its cost.

    It calibrates from `results`, or by short runs on this machine, which the folder `out` keeps.
    `settings` are the channel, engine, backend, message size and slots, as for `run`. Returns what
    `teems plan --json` prints. If `feasible` is false, the figures are those of the fastest fleet.
    """
    known = (*samples.SETTINGS, *CHANNEL_SETTINGS)
    for name in settings.keys() - set(known):
        raise InputError(f"a plan has no setting {name!r}; {likely_fix(name, known)}")
    # A window's last epoch sets the period, and is the same for any window.
    window = whole_number("tally_window", settings.get("tally_window", 1), 1, 2**30)
    settings |= {"tally_window": 1} if window > 1 else {}
    if results is not None and out is not None:
        raise InputError("out keeps a new calibration, so it cannot go with results")
    most = whole_number("calibration_clients", calibration_clients, 64, 2**26)
    source, table = "this machine", None
    if results is not None:
        source = name_of(results)
        table = samples.usable(load_table(results), source)
        table, settings = samples.matching(table, settings, source)
    spec = RunSpec.from_flat(clients=1, servers=1, sockets=sockets, backlog=backlog, **settings)
    if not _engines.find(spec.params.engine).oblivious:
        name = _engines.name_of(spec.params.engine)
        raise InputError(f"the engine {name} hides nothing, so its work depends on the mail")
    question = model.Question(
        replace(spec.effective, clients=clients),
        whole_number("epoch_ms", epoch_ms, 1, 86_400_000),
        sockets,
        Network(rtt_ms, link_gbps, client_rtt_ms),
        real_number("core_price", core_price, 0, 1e9),
        real_number("gb_price", gb_price, 0, 1e9),
        None if servers is None else whole_number("servers", servers, 1, model.MOST_SERVERS),
        None if threads is None else whole_number("threads", threads, 1, 256),
    )
    fleets = model.possible_fleets(question)

    notes = []
    if table is None:
        points = samples.points_for_steps(spec, most)
        if sockets == "per-client" or backlog:
            points.append(samples.point_for_hosts(spec, most))
        table = samples.measure(list(dict.fromkeys(points)), None if out is None else Path(out))
    hosts = table
    if lacking := _lacking(table, spec):
        notes.append(f"The results have no {lacking}, so those costs are this machine's, natively.")
        point = samples.point_for_hosts(replace(spec, backend="native"), most)
        hosts = samples.measure([point], None)
    steps = table[table["sockets"] == "shared"]
    calibration = Calibration.of(steps, spec.effective).with_hosts(hosts, spec.effective, sockets)
    if calibration.serial_share is None:
        notes.append("The results have only one thread in each server, so more count for nothing.")
    if window > 1:
        notes.append("The figures are for a window's last epoch. The others only take reports in.")
    if spec.backend != "sgx":
        notes.append(f"The {spec.backend} backend has none of the costs of SGX hardware.")

    fleet = model.choose(fleets, question, calibration)
    asked = flat(spec)
    return {
        "model": True,
        "clients": fleet.clients,
        "epoch_ms": question.epoch_ms,
        **{name: asked[name] for name in (*samples.SETTINGS, "sockets", "backlog")},
        **settings_in(spec.params),
        **({"tally_window": window} if spec.params.tally else {}),
        "engine": _engines.name_of(spec.params.engine),
        **asdict(question.network),
        "core_price": question.core_price,
        "gb_price": question.gb_price,
        **model.figures_of(fleet, question, calibration),
        "calibration": {
            "source": source,
            "machine": " and ".join(steps["machine"].dropna().unique()) or "an unknown machine",
            "points": len(table),
            "most_clients": int(steps["N"].max()),
        },
        "extrapolation": _extrapolation(fleet, steps, hosts, sockets),
        "notes": notes,
    }


def _lacking(table: pd.DataFrame, spec: RunSpec) -> str:
    lacks = {
        "per-client sockets": spec.sockets not in set(table["sockets"]),
        "backlog": spec.params.backlog and not table["backlog"].any(),
    }
    return " and no ".join(what for what, is_lacking in lacks.items() if is_lacking)


def _extrapolation(
    fleet: Params, steps: pd.DataFrame, hosts: pd.DataFrame, sockets: str
) -> dict[str, float]:
    """Each of the fleet's sizes, over the largest that was measured."""
    each = fleet.clients / fleet.servers
    factors = {
        "clients": fleet.clients / steps["N"].max(),
        "clients_per_server": each / (steps["N"] / steps["M"]).max(),
        "servers": fleet.servers / steps["M"].max(),
        "threads": fleet.threads / steps["T"].max(),
    }
    if sockets == "per-client":
        own = hosts[hosts["sockets"] == sockets]
        factors["connections_per_server"] = each / (own["N"] / own["M"]).max()
    return {name: float(factor) for name, factor in factors.items()}
