import json
import shutil
from dataclasses import replace
from types import SimpleNamespace

import pytest
from study_helpers import teems

import pyteems
from pyteems._fleet.machine import PACKAGE, code_hash, this_machine
from pyteems._fleet.spec import RunSpec, needs
from pyteems._study.fit import Capacity
from pyteems._study.probing import probe, sgx_advice
from pyteems._study.provenance import Provenance
from pyteems._study.reproduction import Reproduction

GIB = 2**30
# A processor with SGX2, FLC and two EPC sections, of 64 GiB and 92 MiB.
LEAVES = {
    (7, 0): (0, 1 << 2, 1 << 30, 0),
    (0x12, 0): (3, 0, 0, 0),
    (0x12, 2): (0x1001, 0x20, 1, 0x10),
    (0x12, 3): (0x2001, 0x40, 92 << 20 | 1, 0),
}


def machine_with(leaves):
    return this_machine(lambda leaf, subleaf: leaves.get((leaf, subleaf), (0, 0, 0, 0)))


def plan(tmp_path, cores, ram_bytes, **settings):
    machines = {"one": replace(this_machine(), cores=cores, ram_bytes=ram_bytes)}
    return Reproduction(**settings).plan(tmp_path, SimpleNamespace(machines=machines)).points


def test_a_large_machine_needs_no_setting(tmp_path):
    assert len(plan(tmp_path, 80, 256 * GIB)) == 38


def test_each_missing_setting_is_named_and_no_other(tmp_path):
    def named(*machine, **settings):
        with pytest.raises(pyteems.TeemsError) as refusal:
            plan(tmp_path, *machine, **settings)
        return [name for name in ("OVERLOAD_CORES", "SHRINK_TO_MEM") if name in str(refusal.value)]

    assert named(71, 256 * GIB) == ["OVERLOAD_CORES"]
    assert named(2, GIB) == ["OVERLOAD_CORES", "SHRINK_TO_MEM"]
    assert named(2, GIB, overload_cores=True) == ["SHRINK_TO_MEM"]
    assert named(2, GIB, shrink_to_mem=True) == ["OVERLOAD_CORES"]


def test_a_cpu_quota_counts_in_what_fits_and_in_where_results_came_from():
    free = replace(this_machine(), cores=8, cpu_quota=None)
    limited = replace(free, cpu_quota=0.15)
    assert Capacity.of([limited]).shares_cores(RunSpec.from_flat(clients=8, servers=1))
    saved = Provenance.of([limited])
    assert saved.hardware.endswith("under a quota of 0.15 CPUs")
    assert saved.differences(Provenance.of([free]), {None}) == [
        "cpu_quota was 0.15 and is now None"
    ]


def test_a_backend_that_cannot_run_is_refused_before_anything_else(tmp_path):
    machines = {"one": replace(this_machine(), unusable_backends={"native": "it is not built"})}
    with pytest.raises(pyteems.TeemsError, match="on one: it is not built"):
        Reproduction().plan(tmp_path, SimpleNamespace(machines=machines))


def test_the_epc_shrinks_only_the_sgx_backend():
    capacity = Capacity(80, 1024 * GIB, epc_bytes=GIB)
    simulated, real = (
        Reproduction(backend=backend, shrink_to_mem=True).definition(capacity).points
        for backend in ("sgx-sim", "sgx")
    )
    assert max(needs(spec).enclave_bytes for spec in simulated) > GIB
    assert max(needs(spec).enclave_bytes for spec in real) <= GIB


def test_a_point_that_no_enclave_holds_does_not_fit():
    points = pyteems.sweep(
        clients=[16, 2**26], servers=1, msg_size=16384, backend="sgx-sim", dry_run=True
    )
    assert list(points["fits"]) == [True, False]


def test_shrinking_keeps_one_size_throughout_figure_8(tmp_path):
    largest = Reproduction().figure(8)[-2]
    room = needs(replace(largest, params=replace(largest.params, clients=2**17))).ram_bytes
    points = plan(tmp_path, 80, room, shrink_to_mem=True)
    figure8 = [spec.params for spec in points if spec.params.threads == 1]
    assert len(figure8) == 26
    assert {params.clients for params in figure8} == {2**17}


def test_shrinking_drops_figure_7s_largest_sizes(tmp_path):
    figure7 = Reproduction().figure(7)
    room = max(needs(spec).ram_bytes for spec in figure7[:6])
    points = plan(tmp_path, 80, room, shrink_to_mem=True)
    assert [spec for spec in points if spec.params.threads == 4] == figure7[:6]
    assert max(needs(spec).ram_bytes for spec in points) <= room


def test_sgx_is_read_from_cpuid():
    machine = machine_with(LEAVES)
    assert (machine.sgx1, machine.sgx2, machine.flc) == (True, True, True)
    assert machine.epc_bytes == 64 * GIB + 92 * 2**20


def test_advice_says_what_to_switch_on():
    ready = replace(machine_with(LEAVES), devices={"/dev/sgx_enclave": "usable"})
    assert sgx_advice(ready) == []
    for machine, words in [
        (machine_with({}), "shows no SGX"),
        (machine_with({(7, 0): LEAVES[7, 0]}), "Switch on SGX and TME"),
        (replace(ready, flc=False), "FLC"),
        (replace(ready, devices={"/dev/sgx_enclave": "missing"}), "Linux 5.11"),
        (replace(ready, devices={"/dev/sgx_enclave": "not permitted"}), "group"),
    ]:
        (advice,) = sgx_advice(machine)
        assert words in advice


def test_the_largest_run_fits_and_twice_that_does_not():
    machine = replace(this_machine(), ram_bytes=GIB)
    report = probe({"one": machine}, "native")
    most = report["most_clients"]["direct"]
    points = pyteems.sweep(clients=[most, 2 * most], servers=4, dry_run=True)
    assert list(points["ram_bytes"] <= GIB) == [True, False]
    assert report["repro"]["needs_shrink_to_mem"]
    assert Capacity.of([machine, machine]).ram_bytes == 2 * GIB


def test_the_probe_command():
    (host,) = json.loads(teems("probe", "--json").stdout)["hosts"].values()
    text = teems("probe").stdout
    for words in (host["cpu"], host["simd"], "SGX2", "EPC", "/dev/sgx_provision", "teems run"):
        assert words in text


def test_an_edit_to_a_source_or_the_extension_changes_the_hash(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "pyteems", symlinks=True)
    hashes = [code_hash(copy)]
    assert hashes == [code_hash(PACKAGE)]
    for path in (copy / "_fleet" / "spec.py", next(copy.glob("_core*.so"))):
        path.write_bytes(path.read_bytes() + b"\n")
        hashes.append(code_hash(copy))
    assert len(set(hashes)) == 3
