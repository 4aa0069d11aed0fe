"""One whole audit of this build."""

import json
import platform
import subprocess
import sys

import pytest


@pytest.mark.timeout(1200)
def test_the_audit_passes_and_skips_only_what_the_cpu_lacks():
    done = subprocess.run(
        [sys.executable, "-m", "pyteems", "audit", "--json"], capture_output=True, text=True
    )
    if "has no audit driver, which needs Linux on x86-64" in done.stderr:
        assert (sys.platform, platform.machine()) != ("linux", "x86_64"), done.stderr
        pytest.skip("the audit needs Linux on x86-64")
    assert done.returncode == 0, done.stderr
    results = json.loads(done.stdout)
    assert all(result.keys() == {"name", "status"} for result in results)
    skipped = [line for line in done.stderr.splitlines() if line.startswith("skipped")]
    assert all("this CPU has no" in line for line in skipped), done.stderr
    passed = {result["name"] for result in results if result["status"] == "passed"}
    assert len(passed) + len(skipped) == len(results)
    for family in ("released", "taint", "sanitizer", "masks", "trace", "wire", "backlog"):
        assert f"{family}-control" in passed
        assert any(name.startswith(family) for name in passed - {f"{family}-control"})
    assert {"uniformity", "uniformity-control", "chat", "worlds", "worlds-control"} <= passed
