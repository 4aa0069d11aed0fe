"""The signed enclave under Intel's simulator. tests/protocol runs the protocol on it too."""

import ctypes
import json
import os
import struct
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from click.testing import CliRunner
from quote_factory import Authority, fleet_of

from pyteems import TeemsError, _backend, _core
from pyteems._attest import verify_manifest
from pyteems._backend import evidence_for, open_enclave
from pyteems._cli import main
from pyteems._engines.registry import engines
from pyteems._formats.manifest import ServerEntry
from pyteems._formats.params import Params, encode
from pyteems._memory_fleet import MemoryFleet
from pyteems._sgx.evidence import QuoteEvidence
from pyteems._sgx.image import read_image, signed_image
from pyteems._sgx.ladder import built_classes
from pyteems._sgx.runtime import runtime_path

SIM = "sgx-sim"
PARAMS = Params(clients=4, servers=1, backlog=1)
RUNTIME = bytes(runtime_path(SIM))
# The simulator's default and upgraded CPUSVN.
OLD_SVN = bytes.fromhex("4820f3376ae6b2f2034d3b7a4b48a778")
NEW_SVN = bytes.fromhex("5339ae8c93ae8f3ce432db924d0f0733")

pytestmark = pytest.mark.usefixtures("needs_the_sdk")


def opened(state=b""):
    return closing(open_enclave(PARAMS, 0, bytes(32), backend=SIM, state=state))


def test_short_test_names_what_ran():
    command = [sys.executable, "-m", "pyteems", "short-test", "--backend", SIM]
    environment = os.environ | {"TEEMS_CRYPTO": "openssl"}
    output = subprocess.run(command, env=environment, check=True, capture_output=True, text=True)
    (line,) = [line for line in output.stdout.splitlines() if line.startswith("Backend")]
    assert SIM in line
    assert line.endswith("ipsec-mb")


def test_a_run_names_its_size_class():
    command = ["run", "--clients", "8", "--servers", "1", "--epochs", "1", "--backend", SIM]
    figures = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)
    assert figures["size_class"] == str(built_classes(SIM)[0])


@pytest.mark.parametrize("engine", engines(), ids=lambda engine: engine.name)
def test_every_engine_of_the_build_delivers(engine):
    """Those of TEEMS_ENGINES too. A run fails unless each mailbox holds what the model expects."""
    command = ["run", "--clients", "96", "--servers", "2", "--epochs", "2", "--backend", SIM]
    result = CliRunner().invoke(main, [*command, "--engine", engine.pinned, "--json"])
    assert result.exit_code == 0, result.output
    figures = json.loads(result.stdout)
    assert (figures["backend"], figures["engine"]) == (SIM, engine.name)


def test_clients_on_their_own_sockets_are_served_on_two_threads():
    command = ["run", "--clients", "600", "--servers", "2", "--threads", "2", "--epochs", "2"]
    result = CliRunner().invoke(main, [*command, "--sockets", "per-client", "--backend", SIM])
    assert result.exit_code == 0, result.output


def test_no_hardware_enclave_contains_the_relay():
    for backend, expected in ((SIM, True), ("sgx", False)):
        for size in built_classes(backend):
            assert (b"insecure-relay" in signed_image(backend, size)) == expected


def test_info_lists_distinct_production_measurements():
    measurements = []
    for backend in ("sgx", SIM):
        result = CliRunner().invoke(main, ["enclave", "info", "--backend", backend, "--json"])
        classes = json.loads(result.stdout)["classes"]
        assert not any(size["debuggable"] for size in classes)
        measurements += [size["measurement"] for size in classes]
    assert len(set(measurements)) == 2 * len(built_classes("sgx"))
    assert measurements[0] in CliRunner().invoke(main, ["enclave", "info"]).stdout


def test_a_report_holds_what_the_verifier_expects():
    """The test authority quotes a real report, so that the two ends cannot drift apart."""
    with opened() as enclave:
        key, evidence = evidence_for(enclave, SIM)
    with pytest.raises(TeemsError, match="sgx-sim backend"):
        verify_manifest(fleet_of(ServerEntry("host", 1, key, evidence)))
    ca = Authority()
    quoted = QuoteEvidence(ca.quote(evidence.data[:384]), json.dumps(ca.collateral()).encode())
    manifest = fleet_of(ServerEntry("host", 1, key, quoted.pack()))
    listed = read_image(SIM, built_classes(SIM)[0]).measurement
    (found,) = verify_manifest(manifest, measurements=[listed], root_ca=ca.root_ca)
    assert found.measurement == listed
    with pytest.raises(TeemsError, match="not an expected one"):
        verify_manifest(manifest, root_ca=ca.root_ca)


@pytest.fixture
def sealed():
    with closing(MemoryFleet(PARAMS, SIM)) as fleet:
        states = []
        fleet.run_epoch(lambda: states.append(fleet.enclaves[0].seal_state()))
        return fleet.keys, states[0]


def test_state_opens_only_under_the_measurement_that_sealed_it(sealed, monkeypatch):
    key, state = sealed
    with opened(state) as enclave:
        assert enclave.report()[0] == key
    if len(built_classes(SIM)) < 2:
        pytest.skip("needs two size classes")
    monkeypatch.setattr(_backend, "smallest_class", lambda *_: built_classes(SIM)[1])
    with pytest.raises(_core.EnclaveError, match="sealed state"):
        opened(state)


@pytest.mark.parametrize("offset", [90, 600, 616, 650], ids=["policy", "text", "size", "key"])
def test_a_damaged_sealed_key_is_refused(sealed, offset):
    state = bytearray(sealed[1])
    state[offset] ^= 3
    with pytest.raises(_core.EnclaveError, match="sealed state"):
        opened(state)


@pytest.fixture
def set_microcode(tmp_path, monkeypatch):
    """The simulator reads its CPUSVN from the home folder whenever it loads an enclave."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return (tmp_path / ".cpusvn.conf").write_bytes


def resealed(state=None):
    """Runs an epoch. Returns the new state, and the oldest CPUSVN that a report then shows."""
    with closing(MemoryFleet(PARAMS, SIM, [state] if state else ())) as fleet:
        states = []
        fleet.run_epoch(lambda: states.append(fleet.enclaves[0].seal_state()))
        report = fleet.enclaves[0].report()[1]
    return states[0], bytes(a ^ b for a, b in zip(report[:16], report[336:352], strict=True))


def test_a_report_shows_the_oldest_microcode_however_often_the_state_is_sealed_again(set_microcode):
    set_microcode(OLD_SVN)
    state, oldest = resealed()
    assert oldest == resealed(state)[1] == OLD_SVN
    set_microcode(NEW_SVN)
    assert resealed()[1] == NEW_SVN
    for _ in range(3):
        state, oldest = resealed(state)
        assert oldest == bytes(map(min, OLD_SVN, NEW_SVN))
    set_microcode(OLD_SVN)
    with pytest.raises(_core.EnclaveError, match="sealed state"):
        opened(state)


def test_the_record_of_the_microcode_cannot_be_edited(set_microcode):
    set_microcode(OLD_SVN)
    state, _ = resealed()
    set_microcode(NEW_SVN)
    assert state.count(OLD_SVN) == 2  # In the request for the sealing key, and in the record.
    for at in (state.index(OLD_SVN), state.rindex(OLD_SVN)):
        with pytest.raises(_core.EnclaveError, match="sealed state"):
            opened(state[:at] + NEW_SVN + state[at + 16 :])


def test_state_is_sealed_under_intels_default_masks(set_microcode):
    set_microcode(OLD_SVN)
    state, _ = resealed()
    masks = struct.unpack_from("<16x QQ 32x I", state, state.index(OLD_SVN))
    assert masks == (0xFF0000000000000B, 0, 0xF0000000)


@pytest.mark.parametrize("shift", range(8))
def test_host_buffers_may_have_any_alignment(sealed, shift):
    key, state = sealed
    with opened(memoryview(bytes(shift) + state)[shift:]) as enclave:
        assert enclave.report()[0] == key


def anonymous_code():
    rows = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    return {int(row[0].split("-")[0], 16) for row in rows if "x" in row[1] and len(row) == 5}


def test_a_buffer_inside_the_enclave_is_refused():
    before = anonymous_code()
    with closing(MemoryFleet(PARAMS, SIM)) as fleet:
        enclave = fleet.enclaves[0]
        (address,) = anonymous_code() - before
        enclave.connect(1)
        calls = [enclave.pin, enclave.report, enclave.fold]
        calls += [lambda it: enclave.feed(1, it), lambda it: enclave.drain(1, it)]
        calls += [lambda it: enclave.seal_parcels(0, it)]
        calls += [lambda it: enclave.open(encode(PARAMS), 0, bytes(32), False, it)]
        straddling = (ctypes.c_char * (2 << 20)).from_address(address - (1 << 20))
        for buffer in ((ctypes.c_char * 512).from_address(address), straddling):
            for call in calls:
                with pytest.raises(_core.EnclaveError, match="out of range"):
                    call(buffer)
        assert enclave.progress().stage is _core.Stage.ingest


def test_a_plan_beyond_the_heap_is_refused_and_the_enclave_lives():
    size = built_classes(SIM)[0]
    too_many = Params(clients=size.heap_mib << 12, servers=1)
    with closing(_core.Enclave(1, RUNTIME, signed_image(SIM, size))) as enclave:
        with pytest.raises(_core.EnclaveError, match="memory"):
            enclave.open(encode(too_many), 0, bytes(32), False, b"")
        enclave.open(encode(PARAMS), 0, bytes(32), False, b"")


def test_the_wrong_file_gets_a_sentence():
    with pytest.raises(_core.EnclaveError, match="differ in mode"):
        _core.Enclave(1, RUNTIME, signed_image("sgx", built_classes("sgx")[0]))
    with pytest.raises(_core.EnclaveError, match="damaged"):
        _core.Enclave(1, RUNTIME, bytes(8192))


def test_a_forked_child_is_told_that_it_lost_the_enclave():
    script = """if True:
        import os
        from pyteems._backend import Params, open_enclave
        enclave = open_enclave(Params(4, 1), 0, bytes(32), backend="sgx-sim")
        if os.fork():
            os.wait()
        print(enclave.progress().stage.name)
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "this process is a fork" in result.stderr
    assert result.stdout == "unpinned\n"


def test_signals_may_arrive_while_threads_are_inside():
    script = """if True:
        import signal
        from pyteems._memory_fleet import MemoryFleet, Params
        seen = []
        signal.signal(signal.SIGALRM, lambda *_: seen.append(1))
        signal.setitimer(signal.ITIMER_REAL, 0.002, 0.002)
        fleet = MemoryFleet(Params(8000, 1, threads=4), "sgx-sim")
        fleet.run_epoch()
        fleet.close()
        signal.setitimer(signal.ITIMER_REAL, 0)
        print(bool(seen))
    """
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (0, "True\n")
