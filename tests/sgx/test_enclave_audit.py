"""The audit of the signed enclave. With the SDK, tests/audit/test_whole_audit.py runs it."""

import json
from types import SimpleNamespace

import numpy as np
import pytest
from click.testing import CliRunner

from pyteems._audit import host_memory
from pyteems._audit.machine_code import Instruction
from pyteems._audit.signed_enclave import signed_enclave
from pyteems._audit.steps import REGISTERS
from pyteems._cli import main

START, BYTES = 1 << 40, 1 << 24
INSIDE, OUTSIDE = START + 4096, 1 << 30
OWN = "_ZN5teems5drainEv"


def test_without_the_sdk_a_strict_audit_skips_them(built):
    signed_enclave.cache_clear()
    command = ["audit", "--strict", "--json", "--only=taint-sgx-sim", "--only=trace-sgx-sim"]
    result = CliRunner().invoke(main, command)
    assert result.exit_code == 0, result.stderr
    assert [check["status"] for check in json.loads(result.stdout)] == ["skipped"] * 4
    assert "no SGX SDK" in result.stderr


@pytest.mark.parametrize(
    ("function", "before", "text", "target", "seen", "unguarded"),
    [
        ("memcpy", "nop", "mov %rax,(%rdi)", OUTSIDE, 1, 0),
        ("memcpy", "nop", "mov %rax,0x4(%rdi)", OUTSIDE, 1, 1),
        ("memcpy", "nop", "mov %al,(%rdi)", OUTSIDE, 1, 1),
        ("memcpy", "nop", "mov %eax,(%rdi)", OUTSIDE, 1, 1),
        ("memcpy", "verw -0x8(%rip)", "mov %al,(%rdi)", OUTSIDE, 1, 0),
        (OWN, "nop", "mov %rax,(%rdi)", OUTSIDE, 1, 1),
        (OWN, "nop", "mov %al,(%rdi)", INSIDE, 0, 0),
        (OWN, "nop", "lea 0x1(%rdi),%rax", OUTSIDE, 0, 0),
    ],
)
def test_host_memory_needs_an_aligned_word_or_a_guard(
    function, before, text, target, seen, unguarded, monkeypatch
):
    monkeypatch.setattr(host_memory, "lines_at", lambda at, program: ["somewhere"])
    code = {0: Instruction(function, before), 8: Instruction(function, text)}
    enclave = SimpleNamespace(code=code, size=SimpleNamespace(enclave_bytes=BYTES))
    trace = np.zeros((2, 1 + len(REGISTERS)), np.uint64)
    trace[1, [0, 1 + REGISTERS.index("di")]] = 8, target
    count, places = host_memory.accesses(enclave, trace, np.full(2, START, np.uint64))
    assert (count, len(places)) == (seen, unguarded)
