"""A copy of what the release wrote, and the `teems` of either version to run on it."""

import contextlib
import json
import re
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

from sample_letters import FILE, FOLDED, HISTORY, LONG, QUEUED, SPOOLED, WAITING

from pyteems import Client
from pyteems._host.sockets import listen
from pyteems._service.moves import lasting_ports

SAMPLES = Path(__file__).parent / "samples" / "0.1.0"
ADDRESSES = json.loads((SAMPLES / "addresses.json").read_text())
CURRENT = [sys.executable, "-m", "pyteems"]
_PATIENCE_SECONDS = 120


def copy_samples(target):
    """The fleet moves to free ports by an edit of its files, which the release opens too."""
    shutil.copytree(SAMPLES, target)
    (target / "alice" / "spool").mkdir(exist_ok=True)  # Git keeps no empty folder.
    settings_path, manifest_path = target / "fleet/service.json", target / "fleet/manifest.toml"
    settings = json.loads(settings_path.read_text()) | {"metrics_port": 0, "epoch_ms": 50}
    with contextlib.ExitStack() as stack:
        for server in settings["berths"]:
            free = stack.enter_context(listen("127.0.0.1", lasting_ports()))
            server["port"] = free.getsockname()[1]
    settings_path.write_text(json.dumps(settings))
    ports = (f"port = {server['port']}" for server in settings["berths"])
    manifest_path.write_text(
        re.sub(r"port = \d+", lambda _: next(ports), manifest_path.read_text())
    )
    return target


def run(teems, *arguments):
    done = subprocess.run([*teems, *map(str, arguments)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@contextlib.contextmanager
def running(teems, log, *arguments):
    with (
        log.open("w") as output,
        subprocess.Popen([*teems, *map(str, arguments)], stdout=output, stderr=output) as process,
    ):
        try:
            yield process
        finally:
            process.terminate()


@contextlib.contextmanager
def serving(teems, fleet, *flags):
    log = fleet.with_suffix(".log")
    with running(teems, log, "serve", "--dir", fleet, *flags) as process:
        wait_for(lambda: "Serving" in log.read_text(), {log: process})
        yield


def wait_for(condition, processes):
    """`processes` has each one by its log, and all must live."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while not condition():
        alive = all(process.poll() is None for process in processes.values())
        if not alive or time.monotonic() > deadline:
            raise AssertionError([log.read_text() for log in processes])
        time.sleep(0.1)


def carry_on(copy, alice, bob, fleet="fleet"):
    """Each user, with the given `teems`, writes once more. All must arrive once and in order."""
    users = {"alice": (alice, "bob"), "bob": (bob, "alice")}
    with contextlib.ExitStack() as stack:
        online = {}
        for name, (teems, contact) in users.items():
            home, log = ["--home", copy / name], copy / f"{name}.log"
            run(teems, "user", "send", contact, f"new from {name}", *home)
            sync = ["user", "sync", *home, "--manifest", copy / fleet / "manifest.toml"]
            online[log] = stack.enter_context(running(teems, log, *sync))
        for name, (teems, _) in users.items():
            wait_for(partial(_all_delivered, teems, copy / name), online)

    with Client(copy / "alice") as home:
        texts = [letter.text for letter in home.inbox()]
    assert texts == [HISTORY["bob"], QUEUED["bob"], "new from bob"]
    with Client(copy / "bob") as home:
        greeting, file, *rest = home.inbox()
    assert (greeting.text, file.file_name, file.path.read_bytes()) == (HISTORY["alice"], *FILE)
    expected = [SPOOLED, FOLDED, WAITING, LONG, QUEUED["alice"], "new from alice"]
    assert [letter.text for letter in rest] == expected


def _all_delivered(teems, home):
    """Asks the home's own version, since a newer one may migrate it."""
    letters = json.loads(run(teems, "user", "outbox", "--json", "--home", home))
    return {letter["state"] for letter in letters} == {"delivered"}
