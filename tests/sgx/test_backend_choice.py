"""What happens around an enclave: size classes, missing parts and quoting. None needs an SDK."""

import subprocess

import pytest
from click.testing import CliRunner

from pyteems import TeemsError, _core
from pyteems._backend import check_backend, crypto_of, enclave_bytes, evidence_for
from pyteems._cli import main
from pyteems._formats.params import Params, plan_of
from pyteems._sgx import ladder, quoting, runtime
from pyteems._sgx.evidence import QuoteEvidence
from pyteems._sgx.ladder import SizeClass, smallest_class

MIB = 1 << 20
QUOTING_MOCK = """
#include <cstring>
extern "C" {
unsigned sgx_qe_get_target_info(char* target) { std::memset(target, 'T', 512); return STATUS; }
unsigned sgx_qe_get_quote_size(unsigned* size) { *size = 440; return 0; }
unsigned sgx_qe_get_quote(const char* report, unsigned size, char* quote) {
  std::memset(quote, 'Q', size);
  std::memcpy(quote, report, 432);
  return 0;
}
}
"""


def test_the_smallest_class_with_enough_heap_and_threads_is_chosen(built):
    for name in ("sgx-16m-8t", "sgx-128m-2t", "sgx-256m-64t", "sgx-sim-64m-64t"):
        (built / f"{name}.signature").touch()
    assert smallest_class("sgx", 15 * MIB, 8) == SizeClass(16, 8)
    assert smallest_class("sgx", 15 * MIB + 1, 2) == SizeClass(128, 2)
    assert smallest_class("sgx", MIB, 9) == SizeClass(256, 64)
    with pytest.raises(TeemsError, match="301:4 in TEEMS_SGX_LADDER"):
        smallest_class("sgx", 300 * MIB, 4)


@pytest.mark.parametrize("engine", ["direct", "waksman"])
def test_a_million_clients_on_four_servers_fit_3_gib_of_the_default_ladder(built, engine):
    params = Params(clients=2**20, servers=4, engine=engine)
    assert plan_of(params).memory_bytes < enclave_bytes(params, "sgx") <= 3 * 1024 * MIB / 4


@pytest.mark.parametrize(
    "command",
    [
        ["short-test", "--backend", "sgx-sim"],
        ["run", "--clients", "8", "--servers", "1", "--backend", "sgx"],
    ],
)
def test_a_command_that_cannot_have_its_backend_does_not_take_another(command):
    try:
        check_backend(command[-1])
    except TeemsError as error:
        missing = str(error)
    else:
        pytest.skip("this machine can run the backend")
    result = CliRunner().invoke(main, command)
    assert (result.exit_code, result.stdout) == (1, "")
    assert missing in result.stderr


def test_each_missing_part_is_named(built, monkeypatch):
    monkeypatch.setattr(runtime, "DEVICE", built / "device")
    with pytest.raises(TeemsError, match=r"not built.*SGX_SDK"):
        check_backend("sgx")
    assert "SGX_SDK" in CliRunner().invoke(main, ["enclave", "info"]).stderr
    (built / "sgx-16m-8t.signature").touch()
    ladder.built_classes.cache_clear()
    with pytest.raises(TeemsError, match="device, which this machine lacks"):
        check_backend("sgx")
    (built / "device").touch()
    with pytest.raises(TeemsError, match=r"cannot load.*libsgx-urts"):
        check_backend("sgx")


def test_a_missing_runtime_is_an_error_and_not_a_native_enclave(tmp_path):
    with pytest.raises(_core.EnclaveError, match=r"absent\.so"):
        _core.Enclave(1, bytes(tmp_path / "absent.so"), b"")


def test_results_name_the_provider_that_runs(monkeypatch):
    monkeypatch.setenv("TEEMS_CRYPTO", "openssl")
    assert (crypto_of("native"), crypto_of("sgx-sim")) == ("openssl", "ipsec-mb")


class EchoingEnclave:
    def report(self, target):
        return b"key", b"\0" + target[:431]


def mock_quoting(folder, monkeypatch, status):
    library = folder / "quoting.so"
    command = ["c++", "-shared", "-fPIC", f"-DSTATUS={status}", "-x", "c++", "-", "-o", library]
    subprocess.run(command, input=QUOTING_MOCK, text=True, check=True)
    monkeypatch.setattr(quoting, "LIBRARY", str(library))


def test_the_report_is_addressed_to_the_quoting_enclave_and_quoted_whole(tmp_path, monkeypatch):
    mock_quoting(tmp_path, monkeypatch, 0)
    key, evidence = evidence_for(EchoingEnclave(), "sgx")
    assert key == b"key"
    assert QuoteEvidence.unpack(evidence) == QuoteEvidence(b"\0" + b"T" * 431 + b"Q" * 8)


def test_a_quoting_failure_has_a_remedy(tmp_path, monkeypatch):
    monkeypatch.setattr(quoting, "LIBRARY", str(tmp_path / "absent.so"))
    with pytest.raises(TeemsError, match="libsgx-dcap-ql"):
        evidence_for(EchoingEnclave(), "sgx")
    mock_quoting(tmp_path, monkeypatch, 0xE035)
    with pytest.raises(TeemsError, match=r"0xe035.*sgx_prv"):
        evidence_for(EchoingEnclave(), "sgx")
