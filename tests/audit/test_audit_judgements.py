"""The audit's own reasoning: what it calls a leak, a pass and a skip."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

from pyteems._audit import driver, released, revealed, steps, uniformity, workloads
from pyteems._audit.verdicts import CheckFailedError, demand_leak
from pyteems._cli import main
from pyteems._service.settings import DEFAULT_PARAMS

THREAT_MODEL = Path(__file__).parents[2] / "docs" / "threat-model.md"


def audit(*options, **settings):
    return CliRunner().invoke(main, ["audit", *options], **settings)


def test_a_missing_tool_is_named_and_never_passes(tmp_path):
    only = ["--only=taint-control", "--only=sanitizer-control", "--only=masks"]
    result = audit("--json", *only, env={"PATH": str(tmp_path)})
    assert result.exit_code == 0
    assert {check["status"] for check in json.loads(result.stdout)} == {"skipped"}
    assert "0 passed" in result.stderr
    assert "valgrind is not installed" in result.stderr or "no audit driver" in result.stderr


def test_strict_fails_for_a_missing_tool_but_not_for_the_cpu(tmp_path, monkeypatch):
    result = audit("--strict", "--only=taint-control", env={"PATH": str(tmp_path)})
    assert result.exit_code == 1
    assert "--strict does not allow skipping taint-control" in result.stderr
    monkeypatch.setattr(driver._core, "available_simd", lambda: ["portable"])
    result = audit("--strict", "--only=sanitizer-avx512")
    assert (result.exit_code, result.stdout.split()[0]) == (0, "skipped")


def test_a_leak_ends_with_status_1_and_names_its_line(tmp_path, monkeypatch):
    (tmp_path / "enclave").mkdir()
    (tmp_path / "enclave/store.cpp").write_text("// mark_public\nmark_public(row, width);\n")
    monkeypatch.setattr(driver, "SOURCES", tmp_path)
    monkeypatch.setattr(released, "SOURCES", tmp_path)
    monkeypatch.setattr(released.engines, "oblivious", list)
    result = audit("--only", "released")
    assert result.exit_code == 1
    assert "released without a reason at core/enclave/store.cpp:2\n" in result.stdout


def test_a_control_wants_a_leak_and_not_a_broken_check():
    with pytest.raises(CheckFailedError, match="status 3"):
        demand_leak("planted", lambda: driver.run(["sh", "-c", "exit 3"]))
    with pytest.raises(CheckFailedError, match="'planted' was not caught"):
        demand_leak("planted", lambda: None)


def test_released_values_may_be_random_but_not_biased():
    one, other = np.random.default_rng(1).integers(2**64, size=(2, 1000, 40), dtype=np.uint64)
    assert revealed.are_alike(one, other)
    assert not revealed.are_alike(one, other[:, :39])
    other[:, 7] |= np.uint64(1 << 33)
    assert not revealed.are_alike(one, other)


def test_the_tainted_service_is_the_one_that_users_run():
    assert workloads.SERVICE == DEFAULT_PARAMS


def test_an_unknown_check_is_refused_with_the_names():
    result = audit("--only", "tiant")
    assert result.exit_code == 1
    assert "no check starts with 'tiant'" in result.stderr
    assert "taint-control" in result.stderr


def test_a_program_that_breaks_fails_its_check():
    with pytest.raises(CheckFailedError, match="status 3\nbroken"):
        driver.run(["sh", "-c", "echo broken >&2; exit 3"])


@pytest.mark.parametrize(
    ("output", "complaint"),
    [
        (b"", "no message was mailed"),
        (b"mailed 5\ntokened 1\nstored 5\nfolded 0\n", "no message was folded"),
        (b"mailed 5\ntokened 1\nstored 5\nfolded 1\nfetched 0\n", "no post was fetched"),
        (b"mailed 5\ntokened 1\nstored 5\nfolded 1\nuntainted 2\n", "2 keys"),
    ],
)
def test_taint_that_did_not_arrive_is_no_pass(output, complaint):
    with pytest.raises(CheckFailedError, match=complaint):
        workloads.demand_taint_arrived(output)


@pytest.mark.parametrize(
    ("instruction", "secret", "kind"),
    [
        ("mov    (%rsi,%rax,8),%rcx", "a", "address"),
        ("mov    (%rsi,%rax,8),%rcx", "c", None),
        ("movzbl 0x8(%r10),%eax", "r10", "address"),
        ("lea    (%rsi,%rax,8),%rcx", "a", None),
        ("cs nopw 0x0(%rax,%rax,1)", "a", None),
        ("rep stos %rax,%es:(%rdi)", "c", "address"),
        ("vpaddw 0x10(%rsp),%xmm1,%xmm1{%k1}", "k1", "address"),
        ("vpaddw %xmm2,%xmm1,%xmm1{%k1}", "k1", None),
        ("vpgatherqq (%rsi,%zmm1,8),%zmm0{%k2}", "", "address"),
        ("div    %r8d", "r8", "division"),
        ("div    %r8d", "a", "division"),
        ("idiv   %sil", "si", "division"),
        ("div    %r8d", "b", None),
    ],
)
def test_what_an_instruction_gives_away(instruction, secret, kind):
    assert steps.leak_in(instruction, {secret}) == kind


@pytest.mark.parametrize(
    ("source", "reasons"),
    [
        ('declassify(f(a, {b, c}),\n  "split "\n  "reason");', ["split reason"]),
        ('declassify(a, why); log(a, "text");', [""]),
        ('mark_public(a, "sneaky");', [""]),
        ("/* declassify(a) */ // declassify(b)\n", []),
    ],
)
def test_reasons_are_read_from_the_source(source, reasons):
    assert [release.reason for release in released.releases_in("a.cpp", source)] == reasons


def test_the_threat_model_accounts_for_every_release():
    page = THREAT_MODEL.read_text()
    files = {Path(release.place.split(":")[0]).name for release in released.trusted_releases()}
    assert {file for file in files if f"`{file}`" not in page} == set()


@pytest.mark.parametrize("rows", [4, 67])
def test_uniform_orders_pass_and_rotations_fail(rows):
    random = np.random.default_rng(1)
    orders = random.permuted(np.tile(np.arange(rows), (6000, 1)), axis=1)
    assert uniformity.is_uniform(orders)
    # Every item lands everywhere equally often, and still one place gives away all others.
    assert not uniformity.is_uniform((orders[:, :1] + np.arange(rows)) % rows)
    orders[0, 0] = orders[0, 1]
    assert not uniformity.is_uniform(orders)
