"""Finds in an enclave's trace the accesses to the host's memory that could let stale data out.

Intel's rules (INTEL-SA-00615 and 00657): use whole 8-byte words at multiples of 8, and put `verw`
straight before any other write.
"""

import re

import numpy as np

from pyteems._audit.machine_code import lines_at
from pyteems._audit.signed_enclave import UNSTRIPPED, SignedEnclave
from pyteems._audit.steps import REGISTERS, Trace

# The segment registers point into the enclave on hardware, and `rip` always does.
_OPERAND = re.compile(
    r"(?<![\w-])(?<!%[fg]s:)(-?0x[0-9a-f]+)?\((?!%rip)(?:%(\w+))?(?:,%(\w+),(\d))?\)"
)
_NO_ACCESS = re.compile(r"\b(lea|nop|prefetch)")
_WHOLE_WORDS = re.compile(
    r"(rep )?(movsq|movq|v?mov(up|ap)[sd]|v?movdq[ua])\b"
    r"|mov +(%r\w+(?<![dwb]),|.*,%r\w+(?<![dwb]) *$)"
)
_PRODUCT = "5teems"  # As it stands in a mangled name.
# Stands for the instructions that enter and leave an enclave.
_SIMULATOR = re.compile(r"_SE3|_EEXIT|_EREPORT|_EGETKEY|load_regs|td_mngr|get_tcs|restore_tls")


def accesses(enclave: SignedEnclave, trace: Trace, starts: Trace) -> tuple[int, list[str]]:
    """How many there were, and the places of the unguarded ones."""
    order = np.argsort(trace[:, 0], kind="stable")
    addresses, firsts = np.unique(trace[order, 0], return_index=True)
    count, unguarded = 0, []
    for at, rows in zip(addresses.tolist(), np.split(order, firsts[1:]), strict=True):
        function, text = enclave.code[at]
        if _NO_ACCESS.search(text) or _SIMULATOR.search(function):
            continue
        running = rows[_column(trace, rows, "rcx") != 0] if text.startswith("rep") else rows
        for operand in _OPERAND.finditer(text):
            targets = _targets(operand, trace, running)
            outside = targets - starts[running] >= 2 * enclave.size.enclave_bytes
            count += int(outside.sum())
            # The host picks the alignment, and only the SDK and the wrapped memcpy look at it.
            whole = _WHOLE_WORDS.match(text) and _PRODUCT not in function
            safe = (targets % 8 == 0) & bool(whole)
            after = {int(before) for before in trace[running[outside & ~safe] - 1, 0]}
            if not all(enclave.code[before].text.startswith("verw") for before in after):
                unguarded.append(f"{' '.join(text.split())} at {lines_at(at, UNSTRIPPED)[0]}")
    return count, unguarded


def _targets(operand: re.Match[str], trace: Trace, rows: "np.typing.NDArray[np.intp]") -> Trace:
    offset, base, index, scale = operand.groups()
    targets = np.full(len(rows), int(offset or "0", 16) % 2**64, np.uint64)
    if base:
        targets += _column(trace, rows, base)
    if index:
        targets += _column(trace, rows, index) * np.uint64(scale)
    return targets


def _column(trace: Trace, rows: "np.typing.NDArray[np.intp]", register: str) -> Trace:
    name = register if register[1].isdigit() else register[1:].removesuffix("x")
    values: Trace = trace[rows, 1 + REGISTERS.index(name)]
    return values
