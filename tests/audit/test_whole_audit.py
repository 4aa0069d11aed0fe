"""One whole audit of this build."""

import json
import platform
import subprocess
import sys

import pytest

from pyteems import _engines
from pyteems._audit.channels import CHANNELS
from pyteems._sgx.ladder import built_classes

FAMILIES = (
    *("released", "revealed", "delivery", "taint", "sanitizer", "coverage"),
    *("masks", "trace", "wire", "backlog", "uniformity", "worlds"),
)


@pytest.mark.timeout(1200)
@pytest.mark.skipif((sys.platform, platform.machine()) != ("linux", "x86_64"), reason="no driver")
def test_the_strict_audit_passes_with_every_engine_and_control():
    command = [sys.executable, "-m", "pyteems", "audit", "--strict", "--json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert all(result.keys() == {"name", "status"} for result in results)
    passed = {result["name"] for result in results if result["status"] == "passed"}
    for family in FAMILIES:
        assert f"{family}-control" in passed
        assert any(name.startswith(family) and "control" not in name for name in passed)
    assert {"chat", "chat-board"} <= set(passed)
    for name in CHANNELS:
        assert {f"{each}-{name}" for each in ("revealed", "trace", "delivery", "wire")} <= passed
        assert {f"worlds-{name}", f"worlds-{name}-control"} <= passed
    if built_classes("sgx-sim"):
        assert len({name for name in passed if "-sgx-sim" in name}) == 4
    for engine in _engines.engines():
        if engine.oblivious:
            due = ("delivery", "revealed", "trace", "wire")
        else:
            due = [f"{name}-control" for name in ("taint", "sanitizer", "trace", "wire", "backlog")]
        assert {f"{family}-{engine.name}" for family in due} <= passed
