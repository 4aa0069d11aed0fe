"""Equal traces: the shipped machine code, stepped on the real CPU with different secrets.

Both runs must execute the same instructions, with the same values in every register that forms an
address, masks a memory access or enters a division.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from pyteems import _core
from pyteems._audit.driver import Word, run, shipped_driver, tool
from pyteems._audit.machine_code import Instruction, disassemble, lines_at
from pyteems._audit.verdicts import Leak, demand, demand_caught, refuse_leaks
from pyteems._audit.workloads import epochs
from pyteems._formats.params import Params

Trace = NDArray[np.uint64]  # One row for each step: the instruction, then the registers.

# As core/audit/stepper.cpp writes them, each without the letters that give its width.
_REGISTERS = (
    *(f"r{number}" for number in range(8, 16)),
    *("di", "si", "bp", "b", "d", "a", "c", "sp"),
    *(f"k{number}" for number in range(8)),
)
_REGISTER = re.compile(r"%(?:(r\d+|k\d)[dwb]?|[re]?(di|si|bp|sp)l?|[re]?([abcd])[xlh])\b")
_NEARBY_BYTES = 1 << 12
_LONGEST_INSTRUCTION_BYTES = 15

# The order that `waksman` reveals differs from run to run, so its epochs cannot be compared.
_FLEET = Params(clients=6, servers=2, msg_size=80, backlog=2)
_PAIRS: list[tuple[list[Word], list[Word]]] = [
    (epochs(_FLEET, "uniform", 2), epochs(_FLEET, "idle", 2)),
    (["routines", 20, 85, 1], ["routines", 20, 85, 1]),
    (["routines", 67, 64, 1], ["routines", 67, 64, 1]),
    (["waksman", 9, 1], ["waksman", 9, 1]),
    (["tables", 7], ["tables", 7]),
]


def check() -> str:
    """Compares a busy with a silent epoch, and the routines on two draws."""
    total = 0
    for first, second in _PAIRS:
        steps, leaks = compare(first, second)
        refuse_leaks(leaks)
        demand(steps > 1000, f"only {steps} instructions were recorded")
        total += steps
    return (
        f"{total} instructions of {_core.simd()} and {_core.crypto()} code had the same addresses "
        "and divisions on other secrets"
    )


def control() -> str:
    """The same comparison must catch each kind of leak, and pass code that has none."""
    planted = {"branch": "branch", "address": "address", "dividend": "division"}
    if "avx512" in _core.available_simd():
        planted |= {"vector-branch": "branch", "masked-store": "address"}
    refuse_leaks(compare(["leak", "honest"], ["leak", "honest"])[1])
    for leak, kind in planted.items():
        demand_caught(leak, kind, compare(["leak", leak], ["leak", leak])[1])
    return f"caught the planted leaks {', '.join(planted)}"


def compare(first: Sequence[Word], second: Sequence[Word]) -> tuple[int, list[Leak]]:
    """The number of steps that two jobs have in common, and where they differ."""
    tool("objdump", "binutils")
    with tempfile.TemporaryDirectory(prefix="teems-audit-") as folder:
        files = Path(folder, "first"), Path(folder, "other")
        jobs = ["record", files[0], *first, "end", "record", files[1], *second, "end"]
        run([shipped_driver(), _core.simd(), _core.crypto(), *jobs])
        one, other = (
            np.fromfile(file, np.uint64).reshape(-1, 1 + len(_REGISTERS)) for file in files
        )
    shared = min(len(one), len(other))
    partings = np.flatnonzero(one[:shared, 0] != other[:shared, 0])
    shared = int(partings[0]) if partings.size else shared
    leaks = list(_operand_leaks(one[:shared], other[:shared]))
    if shared < max(len(one), len(other)):
        own = one[:shared, 0][_in_driver(one[:shared, 0])]
        leaks.append(Leak("branch", lines_at(int(own[-1]))))
    return shared, leaks


def _in_driver(instructions: Trace) -> NDArray[np.bool_]:
    return instructions < shipped_driver().stat().st_size


def _operand_leaks(one: Trace, other: Trace) -> Iterator[Leak]:
    own = _in_driver(one[:, 0])
    addresses, which = np.unique(one[own, 0], return_inverse=True)
    differed = np.zeros((len(addresses), len(_REGISTERS)), bool)
    steps, registers = np.nonzero((one[:, 1:] != other[:, 1:])[own])
    differed[which[steps], registers] = True
    code: dict[int, Instruction] = {}
    for near in np.split(addresses, np.flatnonzero(np.diff(addresses) > _NEARBY_BYTES) + 1):
        code |= disassemble(int(near[0]), int(near[-1]) + _LONGEST_INSTRUCTION_BYTES)
    for address, flags in zip(addresses.tolist(), differed.tolist(), strict=True):
        demand(address in code, f"the instruction at {address:#x} could not be read")
        secret = {name for name, flag in zip(_REGISTERS, flags, strict=True) if flag}
        if kind := leak_in(code[address].text, secret):
            yield Leak(kind, lines_at(address))


def leak_in(instruction: str, secret: set[str]) -> str | None:
    """What an instruction, in AT&T syntax, gives away if these registers hold secrets."""

    def uses_secret(text: str) -> bool:
        return any("".join(parts) in secret for parts in _REGISTER.findall(text))

    if re.search(r"\b(lea|nop)[wlq]?\b", instruction):
        return None
    memory = "".join(re.findall(r"\([^)]*\)", instruction))
    if memory:
        hidden = "mm" in memory or "maskmov" in instruction  # Vectors are not recorded.
        masks = "".join(re.findall(r"\{%k\d\}", instruction))
        count = "%rcx" if instruction.startswith("rep") else ""
        if hidden or uses_secret(f"{memory} {masks} {count}"):
            return "address"
    if re.match(r"i?div[bwlq]?\b", instruction) and uses_secret(f"{instruction} %rax %rdx"):
        return "division"
    return None
