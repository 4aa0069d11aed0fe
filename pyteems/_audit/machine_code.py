"""Reads the shipped machine code for vector instructions whose mask or lanes choose the memory.

No taint tracker reports these, and the trusted code needs none. So none may be there, run or not.
"""

import re
from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple

from pyteems._audit import engines
from pyteems._audit.driver import own_lines, run, shipped_driver, tool
from pyteems._audit.verdicts import Leak, demand, demand_caught, refuse_leaks

_LINE = re.compile(r"^(?:[0-9a-f]+ <(.*)>:$| *([0-9a-f]+):\t([^#<\n]*))", re.MULTILINE)
_STEERED = re.compile(r"\(.*\{%k|\([^)]*%[xyz]mm|maskmov")
# As they stand in a mangled name.
_PRODUCT, _AUDIT = "5teems", "5teems5audit"


class Instruction(NamedTuple):
    function: str
    text: str  # In AT&T syntax.


def check(engine: str = "direct") -> str:
    """Looks at all the project's own functions, or at the whole library of a user's engine."""
    if program := engines.library_of(engine):
        own = _functions(program, lambda name: True)
    else:
        program = shipped_driver()
        own = _functions(program, lambda name: _PRODUCT in name and _AUDIT not in name)
        demand(any("%zmm" in each.text for each in own.values()), "found no AVX-512 kernel to read")
    refuse_leaks(_steered(program, own))
    return f"none of {len(own)} instructions is a masked load or store, a gather or a scatter"


def control() -> str:
    """The same search must find a leak that was planted in a kernel."""
    planted = _functions(shipped_driver(), lambda name: _AUDIT in name)
    demand_caught("masked-store", "mask", _steered(shipped_driver(), planted))
    return "caught the planted leak masked-store"


def code_span(program: Path) -> range:
    """The addresses of its instructions. Beyond them, the next library may be mapped."""
    headers = run([tool("readelf", "binutils"), "-lW", program]).stdout.decode()
    ((start, length),) = re.findall(r"LOAD +\w+ (\w+) \w+ (\w+) \w+ R E", headers)
    return range(int(start, 16), int(start, 16) + int(length, 16))


def disassemble(start: int, stop: int, program: Path | None = None) -> dict[int, Instruction]:
    """Part of a program or else the driver, by address. A whole cipher library takes long."""
    span = f"--start-address={start}", f"--stop-address={stop}"
    command = [tool("objdump", "binutils"), "-d", "--no-show-raw-insn", *span]
    listing = run([*command, program or shipped_driver()]).stdout.decode()
    code, function = {}, ""
    for name, address, text in _LINE.findall(listing):
        if name:
            function = name
        else:
            code[int(address, 16)] = Instruction(function, text)
    return code


def lines_at(address: int, program: Path | None = None) -> tuple[str, ...]:
    """The source of an instruction, innermost first."""
    program = program or shipped_driver()
    return lines_of([address], program)[address] or (f"{program.name}+{address:#x}",)


def lines_of(addresses: Collection[int], program: Path) -> dict[int, tuple[str, ...]]:
    """The same for many at once. Those outside our source and the user's have none."""
    if not addresses:
        return {}
    done = run([tool("addr2line", "binutils"), "-a", "-i", "-e", program, *map(hex, addresses)])
    answers = re.split(r"^0x\w+\n", done.stdout.decode(errors="replace"), flags=re.MULTILINE)[1:]
    return {at: own_lines(text.splitlines()) for at, text in zip(addresses, answers, strict=True)}


def _functions(program: Path, wanted: Callable[[str], bool]) -> dict[int, Instruction]:
    symbols = run([tool("nm", "binutils"), "--print-size", program]).stdout.decode()
    spans = [
        (int(start, 16), int(start, 16) + int(size, 16))
        for start, size, name in re.findall(r"^(\w+) (\w+) [TtWw] (.*)$", symbols, re.MULTILINE)
        if wanted(name)
    ]
    demand(spans, f"{program.name} has been stripped of its symbols")
    code = disassemble(min(spans)[0], max(spans)[1], program)
    return {address: each for address, each in code.items() if wanted(each.function)}


def _steered(program: Path, code: dict[int, Instruction]) -> list[Leak]:
    """The first in each function."""
    found = {each.function: at for at, each in reversed(code.items()) if _STEERED.search(each.text)}
    return [Leak("mask", lines_at(address, program)) for address in found.values()]
