"""`teems serve` while Intel's quoting library, here a mock, sleeps on its PCCS. Needs no SDK."""

import os
import subprocess

import pytest

from tests.service.service_support import SMALL, Service, teems

# Longer than the supervisor bears a silent server.
SLEEPING_MOCK = """
#include <unistd.h>
extern "C" unsigned sgx_qe_get_target_info(char*) { sleep(7); return STATUS; }
"""
# Has a native server ask that library, as only one on hardware would.
SITE = """
from pyteems import _backend
from pyteems._sgx.quoting import QuotingEnclave

def evidence_for(enclave, backend, unquoted=_backend.evidence_for):
    QuotingEnclave().target()
    return unquoted(enclave, backend)

_backend.evidence_for = evidence_for
"""


@pytest.fixture
def quoting_returns(tmp_path, monkeypatch):
    def install(status):
        command = ["c++", "-shared", "-fPIC", f"-DSTATUS={status}", "-x", "c++", "-", "-o"]
        library = tmp_path / "libsgx_dcap_ql.so.1"
        subprocess.run([*command, library], input=SLEEPING_MOCK, text=True, check=True)
        (tmp_path / "sitecustomize.py").write_text(SITE)
        for name in ("LD_LIBRARY_PATH", "PYTHONPATH"):
            monkeypatch.setenv(name, str(tmp_path), prepend=os.pathsep)

    return install


def test_a_pccs_that_is_down_is_named_and_not_taken_for_a_stall(quoting_returns, tmp_path):
    quoting_returns(0xE019)
    result = teems("serve", "--dir", tmp_path / "fleet", *SMALL)
    waiting, failure = result.stderr.splitlines()
    assert result.returncode == 1
    assert "waiting for its quote" in waiting
    assert "cannot be reached. Check the PCCS address" in failure


def test_a_slow_quote_is_waited_for(quoting_returns, tmp_path):
    quoting_returns(0)
    service = Service(tmp_path / "fleet", tmp_path / "serve.log")
    try:
        service.start(*SMALL)
        assert service.folder.status()["restarts"] == 0
    finally:
        service.stop()
