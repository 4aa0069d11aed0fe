"""Trouble is noticed and named, and the costs are said beforehand."""

import json
import os
import re
import signal
import socket
import sys
from contextlib import ExitStack
from urllib.parse import urlsplit

import psutil
import pytest
from service_support import SMALL, User, limited, scrape, teems

from pyteems._client.session import BrokenLinkError
from pyteems._host.stored_mail import fold_interval
from pyteems._service.costs import Costs
from pyteems._service.settings import DEFAULT_EPOCH_MS, DEFAULT_PARAMS

WITHOUT_FLOCK = """
import errno, fcntl, os, runpy
def flock(*_):
    raise OSError(errno.ENOSYS, os.strerror(errno.ENOSYS))
fcntl.flock = flock
runpy.run_module("pyteems", run_name="__main__")
"""


def status_of(service):
    done = teems("status", "--dir", service.path, "--json")
    status = json.loads(done.stdout)
    return done.returncode, status["state"], sum(it["connected"] for it in status["servers"])


def test_a_frozen_or_dead_fleet_is_not_running_and_has_nobody_online(service):
    service.start(*SMALL)
    user = User(service.manifest)
    service.wait_for(lambda status: status["servers"][0]["connected"])
    service.process.send_signal(signal.SIGSTOP)
    assert status_of(service) == (3, "stalled", 0)
    service.process.send_signal(signal.SIGCONT)
    assert user.commit().included
    running = service.wait_for(lambda status: status["state"] == "running")

    (supervisor,) = psutil.Process(service.process.pid).children()
    supervisor.suspend()
    stalled = service.wait_for(lambda status: status["state"] == "stalled")
    metrics = scrape(running["metrics"])
    supervisor.resume()
    assert "no epoch has been reported" in stalled["problem"]
    assert 'teems_up{backend="native"} 0.0' in metrics
    assert 'teems_connected{server="0"} 0.0' in metrics

    service.wait_for(lambda status: status["servers"][0]["connected"])
    service.stop(signal.SIGKILL)
    assert status_of(service) == (3, "stopped", 0)
    (service.path / "server-1.sqlite").unlink()
    assert teems("serve", "--dir", service.path).returncode == 1
    assert "1 of 8 ids taken" in teems("status", "--dir", service.path).stdout


def test_a_low_limit_on_files_is_named_to_the_operator_and_to_the_user(service):
    service.start(*SMALL, "--clients", 100, "--servers", 1, command=limited("-n 64"))
    warning = re.search(r"only (\d+) of its 100 .* to (\d+)", service.log.read_text())
    most, needed = map(int, warning.groups())
    assert needed - 100 == 64 - most
    users = [User(service.manifest) for _ in range(most)]
    with pytest.raises(BrokenLinkError, match="limit on open files"):
        User(service.manifest)
    service.wait_for(lambda status: status["servers"][0]["turned_away"])
    assert "is turning users away" in service.log.read_text()

    older = users[0].socket
    users[0].connect()
    assert users[0].commit().included
    older.close()
    users[1].leave()
    service.wait_for(lambda status: status["servers"][0]["connected"] < most)
    assert User(service.manifest).who.client == most


def test_idle_connections_to_the_metrics_block_neither_a_restart_nor_a_scrape(service):
    service.start(*SMALL, command=limited("-Sn 64"))
    before = service.folder.status()
    url = urlsplit(before["metrics"])
    with ExitStack() as stack:
        for _ in range(64):
            stack.enter_context(socket.create_connection((url.hostname, url.port), 30))
        os.kill(before["servers"][0]["pid"], signal.SIGKILL)
        service.wait_for(lambda status: status["restarts"] and status["state"] == "running")
        assert "teems_restarts_total 1.0" in scrape(before["metrics"])


def test_the_commands_work_without_flock(service):
    command = [sys.executable, "-c", WITHOUT_FLOCK]
    service.start(*SMALL, command=command)
    assert teems("status", "--dir", service.path, command=command).stdout.startswith("running")
    assert teems("invite", "--dir", service.path, command=command).returncode == 0
    assert "already running" in teems("serve", "--dir", service.path, command=command).stderr


def test_the_costs_that_are_said_are_those_that_are_paid(service):
    said = Costs.of(DEFAULT_PARAMS, DEFAULT_EPOCH_MS)
    assert "moves 56 GB a month" in said.describe(256)
    service.start("--clients", 16, "--epoch-ms", 10)
    params = service.manifest.params
    assert Costs.of(params, 10).describe(16) in service.log.read_text()

    for number in range(16):
        User(service.manifest, number % 2).leave()
    servers = [psutil.Process(server["pid"]) for server in service.folder.status()["servers"]]

    def written():
        return sum(server.io_counters().write_chars for server in servers)

    first, before = service.wait_epochs(fold_interval(params))["epoch"], written()
    epochs = service.wait_epochs(2 * fold_interval(params))["epoch"] - first
    costs = Costs.of(params, 86_400_000)  # A day is then an epoch.
    expected = costs.fixed_bytes_a_day + 16 * costs.user_bytes_a_day
    assert (written() - before) / epochs == pytest.approx(expected, rel=0.2)
