"""TEEMS_SGX_LVI: what it refuses, and the fences in this build's enclave."""

import subprocess
from itertools import pairwise
from pathlib import Path

import pytest

from pyteems._audit.signed_enclave import signed_enclave
from pyteems._sgx.ladder import built_lvi

SCRIPT = Path(__file__).parents[2] / "core/cmake/sgx_lvi.cmake"


@pytest.mark.parametrize(
    ("value", "message"), [("yes", "may be off, cf or load"), (" LOAD ", "cve_2020_0551_load")]
)
def test_an_unknown_level_or_an_sdk_without_it_stops_the_build(value, message, tmp_path):
    command = ["cmake", f"-Dsdk={tmp_path}", f"-DTEEMS_SGX_LVI={value}", "-P", SCRIPT]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode != 0
    assert message in " ".join(done.stderr.split())


@pytest.mark.usefixtures("needs_the_sdk")
def test_the_enclave_has_the_fences_that_its_build_names():
    own = [each.text for each in signed_enclave().code.values() if "5teems" in each.function]
    after_pops = {after.strip() for text, after in pairwise(own) if text.startswith("pop ")}
    assert any(text.startswith("ret") for text in own) == (built_lvi() == "off")
    assert (after_pops == {"lfence"}) == (built_lvi() == "load")
