"""Experiments on a clock, with absent clients, stored mail and a socket for each client."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
from fleet_support import descendant

import pyteems
from pyteems._errors import InputError, TeemsError
from pyteems._fleet.experiment import run_experiment
from pyteems._fleet.launcher import Host
from pyteems._fleet.local import LocalLauncher
from pyteems._fleet.spec import RunSpec
from pyteems._formats.histogram import parse_histogram
from pyteems._formats.params import plan_of

SAMPLES = Path(__file__).parents[1] / "compatibility/samples/0.1.0"
AWAY = {"clients": 150, "servers": 2, "online": 0.2, "session_epochs": 2, "epochs": 14}


def run(launcher=None, progress=None, **values):
    result = run_experiment(RunSpec.from_flat(**values), launcher=launcher, progress=progress)
    figures = result.summary()
    assert result.sent == result.delivered + result.dropped > 0
    assert parse_histogram(result.latency_histogram).total() == result.delivered - result.stored
    return figures


def test_epochs_follow_the_clock_and_the_load_follows_the_epochs():
    begun = []
    figures = run(
        progress=lambda what, *_: what == "measuring" and begun.append(time.monotonic()),
        clients=2000, servers=2, epoch_ms=250, load=1, epochs=5,
    )  # fmt: skip
    assert begun[-1] - begun[0] >= 4 * 0.25
    assert figures["period"] >= 0.2499
    assert figures["throughput"] * 5 * figures["period"] == pytest.approx(figures["delivered"])
    assert 0.9 * 2500 < figures["sent"] + figures["queued"] < 1.1 * 2000 * 5 * figures["period"]
    assert 0.1 < figures["latency_p50"] < figures["latency_p99"]


def test_a_failure_between_epochs_is_noticed_before_the_next():
    def strike(what, done, total):
        if (what, done) == ("measuring", 1):
            descendant("server-1").kill()

    with pytest.raises(TeemsError, match="server 1 was killed"):
        run(progress=strike, clients=10, servers=2, epoch_ms=3_600_000)


def test_each_client_can_have_its_own_connection_and_pays_for_its_frames():
    connections = []

    def look(what, done, total):
        if (what, done) == ("measuring", 1):
            sockets = descendant("server-0").net_connections()
            connections.extend(s for s in sockets if s.status == psutil.CONN_ESTABLISHED)

    figures = run(progress=look, clients=600, servers=2, sockets="per-client", epochs=2)
    assert (len(connections), figures["delivered"]) == (300 + 1, 2400)
    plan = plan_of(pyteems.Params(600, 2))
    assert figures["client_bytes"] == plan.bundle_bytes + plan.mailbox_bytes + 2 * 24


def test_too_few_files_for_the_connections_are_named(tmp_path):
    command = [sys.executable, "-m", "pyteems", "run", "--clients=600", "--servers=2"]
    refused = subprocess.run(
        ["sh", "-c", 'ulimit -n 128; exec "$0" "$@"', *command, "--sockets=per-client"],
        capture_output=True,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
    )
    assert "its 300 connections need `ulimit -Hn` to be at least" in refused.stderr


def test_a_backlog_keeps_what_the_absent_would_lose(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    without, shallow, deep = (run(**AWAY, channel="token", backlog=n) for n in (0, 1, 12))
    assert without["sent"] == shallow["sent"] == deep["sent"] == pytest.approx(420, abs=14)
    assert without["dropped"] > shallow["dropped"] > deep["dropped"] == 0
    assert deep["stored"] > without["stored"] == 0
    assert (without["rounds"], deep["rounds"]) == (2, 3)
    assert deep["step_save"] > 0
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "values",
    [
        {"traffic": "zipf", "id_out": 2, "id_in": 2, "token_cycle": 2, "backlog": 2},
        {"token_out": 2, "token_in": 3, "backlog": 3, "load": 30, "sockets": "per-client"},
        {"servers": 1, "channel": "id", "backlog": 4, "engine": "waksman", "online": 0.1},
    ],
    ids=str,
)
def test_stored_and_folded_mail_is_checked_across_two_hosts(values):
    hosts = [Host("a", "127.0.0.2", cores=1), Host("b", "127.0.0.3", cores=1)]
    assert run(LocalLauncher(hosts), **AWAY | values)["stored"] > 0


def test_a_sweep_pools_the_latencies_of_its_launches(tmp_path):
    table = pyteems.sweep(
        out=tmp_path, clients=200, servers=1, load=np.array([7.5]), online="0.5", repeats=2
    )
    (row,) = pyteems.load(tmp_path).to_dict("records")
    assert (row["load"], row["online"], row["sockets"]) == (7.5, 0.5, "shared")
    assert row["latency_histogram"] == table["latency_histogram"][0]
    counts = parse_histogram(row["latency_histogram"])
    each = [json.loads(file.read_text())["result"] for file in tmp_path.glob("launches/*.json")]
    assert counts.total() == row["delivered"] == sum(launch["delivered"] for launch in each)
    assert min(counts) - 1e-6 <= row["latency_p50"] <= row["latency_p99"] <= max(counts) + 1e-6
    assert row["throughput_ci95"] > 0


def test_results_of_the_first_release_have_no_latency():
    table = pyteems.load(SAMPLES / "results")
    assert table[["latency_p50", "throughput", "client_bytes", "queued"]].isna().all(axis=None)
    assert set(zip(table["load"], table["online"], strict=True)) == {(0, 1)}


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"online": 50}, "online, a share of the clients, must be from 0.001 to 1"),
        ({"load": 0}, "leave it out to fill every slot"),
        ({"load": float("nan")}, "load must be from"),
        ({"epoch_ms": -1}, "epoch_ms must be from 0"),
        ({"session_epochs": 0}, "session_epochs must be from 1"),
        ({"sockets": "each"}, "sockets must be one of shared, per-client"),
        ({"sockets": "per-client", "clients": 2**20}, "at most 65536 connections"),
    ],
)
def test_bad_settings_are_refused_before_any_work(values, words):
    with pytest.raises(InputError, match=words):
        RunSpec.from_flat(**{"clients": 8, "servers": 2} | values)
