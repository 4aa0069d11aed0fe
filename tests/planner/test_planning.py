"""The planner's counts against real runs, and its times against results with known rates."""

import json
import math
from pathlib import Path

import pandas as pd
import pytest
from click.testing import CliRunner

import pyteems
from pyteems import Params, _engines
from pyteems._cli import main
from pyteems._fleet.experiment import run_experiment
from pyteems._fleet.spec import RunSpec
from pyteems._planner import samples
from pyteems._planner.report import describe
from pyteems._planner.work import work_of
from pyteems._study.points import settings_of

REFERENCE = Path(__file__).parents[2] / "experiments/results/direct"
BARE = {"sockets": "shared", "backlog": 0}
SOCKET_SECONDS, SAVE_SECONDS, SERIAL = 2e-5, 5e-5, 0.2


def point(clients, servers, threads=1, **settings):
    """A result on a machine where a unit of work takes 3 ns, and a call 20 µs."""
    spec = RunSpec.from_flat(clients=clients, servers=servers, threads=threads, **settings)
    work = work_of(spec.effective).steps
    steps = {step: servers * (3e-9 * each.rows + 2e-5 * each.calls) for step, each in work.items()}
    path = (sum(steps.values()) - steps["ingest"]) / servers * (SERIAL + (1 - SERIAL) / threads)
    steps["ingest"] += clients * SOCKET_SECONDS * (spec.sockets == "per-client")
    steps["save"] = clients * SAVE_SECONDS * (spec.params.backlog > 0)
    times = {"cpu": sum(steps.values()), "projected": path + steps["save"] / servers}
    return settings_of(spec) | times | {f"step_{step}": each for step, each in steps.items()}


@pytest.fixture(scope="module")
def known():
    hosts = point(4096, 2, sockets="per-client", backlog=1)
    return pd.DataFrame([point(2**18, 4), point(2**17, 2, 4), point(4096, 12), hosts])


@pytest.fixture
def nothing_may_run(monkeypatch):
    monkeypatch.setattr(samples, "measure", lambda *_: pytest.fail("it started a fleet"))


@pytest.mark.parametrize("engine", [each.name for each in _engines.engines() if each.oblivious])
def test_the_counted_bytes_and_rounds_are_a_real_runs(engine):
    params = Params(clients=3001, servers=3, id_in=2, engine=engine)
    result, work = run_experiment(RunSpec(params, epochs=1)), work_of(params)
    assert work.rounds == result.rounds
    # Each round counts its own busiest server.
    assert result.summary()["bytes_max"] <= work.peer_bytes <= 1.005 * result.summary()["bytes_max"]


def test_counting_takes_none_of_the_memory_that_it_plans():
    work = work_of(Params(clients=2**26, servers=2, msg_size=16384, id_out=0, id_in=0))
    assert work.peer_bytes == pytest.approx(2**39, rel=0.01)


def test_known_rates_are_recovered_far_from_the_points(known, nothing_may_run):
    clients, servers = 2**22, 128
    plan = pyteems.plan(clients, results=known, servers=servers, threads=8, link_gbps=0)
    truth = point(clients, servers, 8, sockets="per-client", backlog=1)
    parts = plan["parts_ms"]
    assert plan["cpu"] == pytest.approx(truth["cpu"])
    assert parts["routing"] + parts["save"] == pytest.approx(1000 * truth["projected"])
    assert parts["sockets"] == pytest.approx(1000 * SOCKET_SECONDS * clients / servers)
    assert plan["shortest_epoch_ms"] == pytest.approx(sum(parts.values()))
    assert plan["extrapolation"] == pytest.approx(
        {"clients": 16, "clients_per_server": 0.5, "servers": 128 / 12, "threads": 2}
        | {"connections_per_server": 16}
    )


def test_no_fleet_of_fewer_cores_keeps_the_period(known, nothing_may_run):
    best = pyteems.plan(2**20, 300, results=known, **BARE)
    assert best["feasible"]
    assert best["shortest_epoch_ms"] <= 300
    assert 2 < best["cores"] < 20
    for threads in range(1, 5):
        for servers in range(1, (best["cores"] - 1) // threads + 1):
            size = {"servers": servers, "threads": threads}
            assert not pyteems.plan(2**20, 300, results=known, **size, **BARE)["feasible"]


def test_the_network_and_the_prices_follow_by_arithmetic(known, nothing_may_run):
    options = {"rtt_ms": 40, "client_rtt_ms": 30, "link_gbps": 2, "core_price": 0.5, "gb_price": 3}
    plan = pyteems.plan(8000, 2000, results=known, servers=4, threads=2, **options)
    # By the tables of docs/protocol.md, with a frame's 24 bytes.
    bundle = 24 + 8 + 24 + 32 + 2 * 256 + 16
    mailbox = 24 + 64 + 2 * 256 + 16
    bits = 8 * (plan["bytes"] + 2000 * max(bundle, mailbox))
    assert plan["rounds"] == work_of(Params(8000, 4)).rounds + 1
    assert plan["parts_ms"]["round trips"] == pytest.approx(20 * plan["rounds"] + 30)
    assert plan["parts_ms"]["transfer"] == pytest.approx(bits / 2e6)
    assert plan["server_gbps"] == pytest.approx(bits / 2e9)
    assert plan["client_bytes_per_month"] == (bundle + mailbox) * 30 * 43_200
    assert plan["cost_per_user_month"] == pytest.approx(
        8 * 720 * 0.5 / 8000 + 3e-9 * plan["client_bytes_per_month"]
    )
    assert plan["disk_bytes_per_day"] > 8000 * 43_200 * mailbox
    assert 2 * 2000 * 2 * 256 < plan["server_epc_bytes"] < plan["server_ram_bytes"]


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"clients": 10**7}, "--backlog 0"),
        ({"clients": 10**7, "backlog": 0, "epoch_ms": 500}, "--sockets shared"),
        ({"clients": 10**6, "rtt_ms": 900}, "closer together"),
    ],
)
def test_it_says_when_no_fleet_keeps_the_period(options, remedy, known, nothing_may_run):
    plan = pyteems.plan(results=known, **options)
    text = " ".join(describe(plan).split())
    assert not plan["feasible"]
    assert text.startswith("No fleet can keep")
    assert remedy in text
    assert plan["server_connections"] <= 65536
    relaxed = options | {"epoch_ms": math.ceil(plan["shortest_epoch_ms"])}
    assert pyteems.plan(results=known, **relaxed)["feasible"]


@pytest.mark.parametrize("channel", ["token", "id"])
def test_the_reference_results_up_to_2_18_predict_their_points_at_2_20(channel, nothing_may_run):
    table = pyteems.load(REFERENCE).query("channel == @channel")
    small, large = table.query("N <= 2**18"), table.query("N == 2**20 and M <= 8")
    assert len(large) > 2
    for row in large.itertuples():
        plan = pyteems.plan(row.N, results=small, servers=row.M, threads=row.T, **BARE)
        assert plan["cpu"] == pytest.approx(row.cpu, rel=0.25)


def test_it_calibrates_here_and_the_kept_folder_gives_the_same_plan(tmp_path, monkeypatch):
    def teems_plan(*options):
        outcome = CliRunner().invoke(main, ["plan", "--clients", "2^17", *map(str, options)])
        assert outcome.exit_code == 0, outcome.output
        return outcome.stdout

    first = json.loads(teems_plan("--calibration-clients", 512, "--out", tmp_path, "--json"))
    assert first["model"] is True
    assert first["extrapolation"]["clients"] == 256
    assert min(first["parts_ms"][part] for part in ("routing", "sockets", "save")) > 0

    with monkeypatch.context() as patch:
        patch.setattr(samples, "measure", None)
        size = ("--servers", first["servers"], "--threads", first["threads"])
        again = json.loads(teems_plan("--results", tmp_path, *size, "--json"))
        text = " ".join(teems_plan("--results", tmp_path).split())
    assert again["cpu"] == pytest.approx(first["cpu"], rel=0.01)
    assert "This is a model" in text
    assert "256× the clients" in text


def test_what_old_results_lack_is_measured_here_and_said():
    plan = pyteems.plan(10**5, results=REFERENCE, channel="token", calibration_clients=256)
    assert "no per-client sockets and no backlog" in plan["notes"][0]
    assert plan["parts_ms"]["save"] > 0


def test_results_of_one_thread_plan_for_one(known, nothing_may_run):
    plan = pyteems.plan(2**20, 300, results=known[known["T"] == 1], **BARE)
    assert plan["threads"] == 1
    assert "only one thread" in plan["notes"][0]


BAD_PLANS = {
    "clients must be from 1": {"clients": 10**9},
    "epoch_ms must be from 1": {"epoch_ms": 0},
    "servers must be from 1 to 256, not 0": {"servers": 0},
    "core_price must be from 0": {"core_price": math.nan},
    "rtt_ms must be from 0": {"rtt_ms": -1},
    "sockets must be one of": {"sockets": "many"},
    "did you mean msg_size": {"msgsize": 64},
    "hides nothing": {"engine": "insecure-relay"},
    "at any period: a server holds at most 65536": {"clients": 2 * 10**7},
    "has no CPU times": {"results": "paper"},
    "channel id, token; say which": {"results": REFERENCE},
    "no point with msg_size 64, only 256": {"results": REFERENCE, "msg_size": 64},
    "cannot go with results": {"results": REFERENCE, "out": "unused"},
}


@pytest.mark.parametrize("cause", BAD_PLANS)
def test_a_bad_question_is_named_before_any_run(cause, nothing_may_run):
    with pytest.raises(ValueError, match=cause):
        pyteems.plan(**{"clients": 1000} | BAD_PLANS[cause])


def test_emulated_points_and_lone_servers_calibrate_nothing(known):
    for table in (known.assign(network="emulated"), known.assign(M=1), known.assign(online=0.5)):
        with pytest.raises(ValueError, match="has no point with several servers"):
            pyteems.plan(1000, results=table)
