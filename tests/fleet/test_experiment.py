"""Whole experiments over real processes and sockets."""

import asyncio
import signal
import socket
from collections import Counter
from dataclasses import replace

import psutil
import pytest
from fleet_support import assert_gone, descendant

from pyteems._errors import InputError, TeemsError
from pyteems._fleet.experiment import check_counts, run_experiment
from pyteems._fleet.launcher import Host
from pyteems._fleet.local import THIS_MACHINE, LocalLauncher
from pyteems._fleet.spec import RunSpec
from pyteems._formats.schedule import STEPS

SMALL = RunSpec.from_flat(clients=100, servers=3, epochs=2)


def after_first_epoch(action):
    return lambda what, done, total: what == "measuring" and done == 1 and action()


def test_every_message_is_delivered_and_every_server_measured():
    before = set(psutil.Process().children(recursive=True))
    result = run_experiment(SMALL)
    assert (result.sent, result.delivered, result.dropped, result.wrong) == (400, 400, 0, 0)
    assert result.network == "loopback"
    assert [(r.epoch_number, r.server) for r in result.records] == [
        (epoch, server) for epoch in (1, 2) for server in range(3)
    ]
    for record in result.records:
        assert tuple(record.steps) == STEPS
        assert all(seconds > 0 for seconds in record.steps.values())
        assert record.cpu == pytest.approx(sum(record.steps.values()))
        assert {"admit_spread", "deal", "route", "release"} <= set(record.path)
        assert 0 < sum(record.path.values()) < record.cpu
        assert record.epoch > 0
        assert record.wn == 0
    assert set(psutil.Process().children(recursive=True)) <= before


@pytest.mark.parametrize(
    "values",
    [
        {"clients": 1, "servers": 1},
        {"clients": 2, "servers": 5, "channel": "token"},
        {"clients": 9000, "servers": 2, "threads": 3, "engine": "waksman", "msg_size": 1024},
        {"clients": 50, "servers": 4, "token_in": 2, "token_out": 2, "token_cycle": 3},
    ],
    ids=str,
)
def test_awkward_shapes_deliver(values):
    result = run_experiment(RunSpec.from_flat(epochs=1, **values))
    assert result.delivered == result.sent > 0
    assert all((record.wn > 0) == ("engine" in values) for record in result.records)


def test_traffic_changes_the_counts_but_not_the_bytes():
    idle, hotspot = (
        run_experiment(replace(SMALL, channel="id", traffic=traffic))
        for traffic in ("idle", "hotspot")
    )
    assert (idle.sent, hotspot.sent, hotspot.delivered, hotspot.dropped) == (0, 200, 2, 198)
    assert [r.bytes for r in idle.records] == [r.bytes for r in hotspot.records]
    assert all(record.bytes > 0 for record in idle.records)


def test_it_runs_under_an_event_loop():
    async def in_a_notebook():
        return run_experiment(replace(SMALL, epochs=1))

    assert asyncio.run(in_a_notebook()).delivered == 200


def test_two_hosts_share_tags_and_tokens_and_listen_only_where_told(tmp_path):
    hosts = [Host("a", "127.0.0.2", cores=1), Host("b", "127.0.0.3", cores=1)]
    listening = {}

    def look():
        for server in range(3):
            sockets = descendant(f"server-{server}").net_connections()
            listening[server] = [s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN]

    result = run_experiment(
        SMALL, launcher=LocalLauncher(hosts), log_dir=tmp_path, progress=after_first_epoch(look)
    )
    assert (result.sent, result.delivered, result.network) == (400, 400, "real")
    assert result.cores_shared
    assert listening == {0: ["127.0.0.2"], 1: ["127.0.0.3"], 2: ["127.0.0.2"]}
    assert all("delivered" in (tmp_path / f"swarm-{host}.log").read_text() for host in (0, 1))


def test_a_busy_port_is_named(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        launcher = LocalLauncher([Host("a", "127.0.0.1", ports=range(port, port + 1))])
        with pytest.raises(TeemsError, match=rf"server 0 on a failed \(every port from {port} to"):
            run_experiment(
                RunSpec.from_flat(clients=1, servers=1), launcher=launcher, log_dir=tmp_path
            )


def test_a_run_that_does_not_fit_is_refused_before_any_server_starts(tmp_path):
    launcher = LocalLauncher([replace(THIS_MACHINE, memory_bytes=2**28)])
    spec = RunSpec.from_flat(clients=2**22, servers=4)
    with pytest.raises(InputError, match=r"needs [\d.]+ GiB of memory, .* 256\.0 MiB available"):
        run_experiment(spec, launcher=launcher, log_dir=tmp_path)
    assert not list(tmp_path.glob("server-*"))


@pytest.mark.parametrize(
    ("name", "number", "words"),
    [
        ("server-1", signal.SIGKILL, r"server 1 was killed \(out of memory\?\)"),
        ("swarm-0", signal.SIGSEGV, r"swarm 0 was ended by signal 11 \(.*\)"),
        ("server-2", signal.SIGSTOP, r"server 2 stalled \(a signal or a debugger stopped it\)"),
    ],
)
def test_the_process_at_fault_is_named_with_its_log(tmp_path, name, number, words):
    processes = []

    def strike():
        victim = descendant(name)
        processes.extend([victim.parent(), *victim.parent().children()])
        victim.send_signal(number)

    with pytest.raises(TeemsError, match=f"^{words} in epoch 2; see ") as caught:
        run_experiment(SMALL, log_dir=tmp_path, progress=after_first_epoch(strike))
    assert str(caught.value).endswith(str(tmp_path / f"{name}.log"))
    assert "is process" in (tmp_path / f"{name}.log").read_text()
    assert_gone(processes)


@pytest.mark.parametrize(
    ("counts", "words"),
    [
        ({"delivered": 8, "missing": 2}, "2 went missing and 0 arrived wrong"),
        ({"delivered": 8, "dropped": 1}, "1 went missing"),
        ({"delivered": 10, "wrong": 3}, "0 went missing and 3 arrived wrong"),
    ],
)
def test_a_wrong_or_missing_delivery_fails_the_run(counts, words):
    with pytest.raises(TeemsError, match=words):
        check_counts(Counter(sent=10, **counts), "in epoch 1")
