"""Reads the shipped machine code for vector instructions whose mask or lanes choose the memory.

No taint tracker reports these, and the trusted code needs none. So none may be there, run or not.
"""

import re
from collections.abc import Callable
from typing import NamedTuple

from pyteems._audit.driver import own_lines, run, shipped_driver, tool
from pyteems._audit.verdicts import Leak, demand, demand_caught, refuse_leaks

_LINE = re.compile(r"^(?:[0-9a-f]+ <(.*)>:$| *([0-9a-f]+):\t([^#<\n]*))", re.MULTILINE)
_STEERED = re.compile(r"\(.*\{%k|\([^)]*%[xyz]mm|maskmov")
# As they stand in a mangled name.
_PRODUCT, _AUDIT = "5teems", "5teems5audit"


class Instruction(NamedTuple):
    function: str
    text: str  # In AT&T syntax.


def check() -> str:
    """Looks at every instruction of the project's own functions."""
    own = _functions(lambda name: _PRODUCT in name and _AUDIT not in name)
    demand(any("%zmm" in each.text for each in own.values()), "found no AVX-512 kernel to read")
    refuse_leaks(_steered(own))
    return f"none of {len(own)} instructions is a masked load or store, a gather or a scatter"


def control() -> str:
    """The same search must find a leak that was planted in a kernel."""
    planted = _functions(lambda name: _AUDIT in name)
    demand_caught("masked-store", "mask", _steered(planted))
    return "caught the planted leak masked-store"


def disassemble(start: int, stop: int) -> dict[int, Instruction]:
    """Part of the driver, by address. The whole cipher library would take long."""
    span = f"--start-address={start}", f"--stop-address={stop}"
    command = [tool("objdump", "binutils"), "-d", "--no-show-raw-insn", *span]
    listing = run([*command, shipped_driver()]).stdout.decode()
    code, function = {}, ""
    for name, address, text in _LINE.findall(listing):
        if name:
            function = name
        else:
            code[int(address, 16)] = Instruction(function, text)
    return code


def lines_at(address: int) -> tuple[str, ...]:
    """The source of an instruction, innermost first."""
    done = run([tool("addr2line", "binutils"), "-i", "-e", shipped_driver(), hex(address)])
    return own_lines(done.stdout.decode().splitlines()) or (f"driver.bin+{address:#x}",)


def _functions(wanted: Callable[[str], bool]) -> dict[int, Instruction]:
    symbols = run([tool("nm", "binutils"), "--print-size", shipped_driver()]).stdout.decode()
    spans = [
        (int(start, 16), int(start, 16) + int(size, 16))
        for start, size, name in re.findall(r"^(\w+) (\w+) [TtWw] (.*)$", symbols, re.MULTILINE)
        if wanted(name)
    ]
    demand(spans, "the driver has been stripped of its symbols")
    code = disassemble(min(spans)[0], max(spans)[1])
    return {address: each for address, each in code.items() if wanted(each.function)}


def _steered(code: dict[int, Instruction]) -> list[Leak]:
    """The first in each function."""
    found = {each.function: at for at, each in reversed(code.items()) if _STEERED.search(each.text)}
    return [Leak("mask", lines_at(address)) for address in found.values()]
