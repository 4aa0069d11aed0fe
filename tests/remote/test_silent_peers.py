"""A link between a service's servers that falls silent is noticed, however busy clients are."""

import sys
import tomllib

import pytest
from namespaces import Network, wait_until, why_impossible

pytestmark = pytest.mark.skipif(bool(why_impossible()), reason=str(why_impossible()))

SERVE = """
from dataclasses import replace
from pathlib import Path
from pyteems._fleet.local import THIS_MACHINE, LocalLauncher
from pyteems._service.folder import Folder
from pyteems._service.service import serve
launcher = LocalLauncher([replace(THIS_MACHINE, silence_seconds=5)])
serve(Folder(Path("fleet")), launcher, print, {"clients": 4, "epoch_ms": 50})
"""
KNOCK = """
import contextlib, socket, sys, time
while True:
    with contextlib.suppress(OSError):
        socket.create_connection(("127.0.0.1", int(sys.argv[1]))).close()
    time.sleep(0.02)
"""


@pytest.fixture
def machine():
    network = Network()
    yield network.controller
    network.close()


def test_the_fleet_restarts_on_new_links(machine):
    machine.serve(sys.executable, "-uc", SERVE)
    fleet = machine.home / "fleet"
    wait_until((fleet / "manifest.toml").exists)
    port = tomllib.loads((fleet / "manifest.toml").read_text())["servers"][0]["port"]
    (link,) = machine.run("ss", "-Htn", f"dport = {port}").stdout.splitlines()
    machine.serve(sys.executable, "-c", KNOCK, port)
    machine.filter_input(f"tcp sport {link.split()[3].rpartition(':')[2]} drop")

    (log,) = machine.folder.glob("python*.log")
    wait_until(lambda: log.read_text().count("Serving") == 2)
    assert "server 0 waits for server 1 (is the network down?)" in log.read_text()
