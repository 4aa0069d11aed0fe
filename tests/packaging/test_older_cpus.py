"""This build on emulated CPUs, where a wrong choice or a newer instruction ends the process."""

import json
import platform
import shutil
import subprocess
import sys

import pytest

from pyteems import _core

EMULATOR = shutil.which("qemu-x86_64")
PROGRAM = """
import json
from pyteems import Params, Simulation, _core

with Simulation(Params(clients=200, servers=2, msg_size=512)) as simulation:
    simulation.send(3, 8, b"by token", token=simulation.grant(receiver=8, sender=3))
    simulation.send(4, 8, b"by id")
    simulation.step()
    bodies = [message.body.decode() for message in simulation.inbox(8)]
print(json.dumps([_core.simd(), _core.crypto(), bodies]))
"""


@pytest.mark.skipif(platform.machine() != "x86_64" or not EMULATOR, reason="needs qemu-x86_64")
@pytest.mark.parametrize(
    ("cpu", "simd", "has_aes"),
    [("Nehalem", "portable", False), ("Westmere", "portable", True), ("Haswell", "avx2", True)],
)
def test_mail_arrives_on_the_paths_that_the_cpu_selects(cpu, simd, has_aes):
    done = subprocess.run(
        [EMULATOR, "-cpu", cpu, sys.executable, "-c", PROGRAM], capture_output=True, env={}
    )
    assert done.returncode == 0, done.stderr
    provider = _core.available_crypto()[0] if has_aes else "openssl"
    assert json.loads(done.stdout) == [simd, provider, ["by token", "by id"]]
