"""Equal traces: the shipped machine code, stepped on the real CPU with different secrets.

Both runs must execute the same instructions, with the same values in every register that forms an
address, masks a memory access or enters a division. What an epoch declassifies, such as a random
order, the second run takes over from the first; revealed.py judges those values.
"""

import re
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from pyteems import _core
from pyteems._audit import engines
from pyteems._audit.channels import CHANNELS
from pyteems._audit.driver import Word, facts_in, need_paths, run, shipped_driver, tool
from pyteems._audit.machine_code import Instruction, code_span, disassemble, lines_at
from pyteems._audit.verdicts import Leak, demand, demand_caught, refuse_leaks
from pyteems._audit.workloads import epochs
from pyteems._formats.params import Params

Trace = NDArray[np.uint64]  # One row for each step: the instruction, then the registers.
Pair = tuple[Sequence[Word], Sequence[Word]]  # Two jobs that must take the same steps.

# As core/audit/stepper.cpp writes them, each without the letters that give its width.
REGISTERS = (
    *(f"r{number}" for number in range(8, 16)),
    *("di", "si", "bp", "b", "d", "a", "c", "sp"),
    *(f"k{number}" for number in range(8)),
)
_REGISTER = re.compile(r"%(?:(r\d+|k\d)[dwb]?|[re]?(di|si|bp|sp)l?|[re]?([abcd])[xlh])\b")
_NEARBY_BYTES = 1 << 12
_LONGEST_INSTRUCTION_BYTES = 15

_FLEET = Params(clients=6, servers=2, msg_size=80, backlog=2)
FOR_ENGINES = Params(clients=6, servers=2, msg_size=64, token_out=0, token_in=0)
_ONE_SERVER = Params(clients=3, servers=1, msg_size=80)
_KERNELS: list[list[Word]] = [["routines", 20, 85, 1], ["routines", 67, 64, 1]]
_WIDE_PANELS: list[list[Word]] = [["row-sorter", 577, 128]]  # Which valgrind cannot run.
_BUILT_ON_THOSE: list[list[Word]] = [["waksman", 9, 16, 1], ["tables", 7]]


class Image(NamedTuple):
    """A file of machine code, and where it starts as a trace counts addresses."""

    path: Path
    start: int = 0

    def offsets(self, instructions: Trace) -> Trace:
        return instructions - np.uint64(self.start)

    def holds(self, instructions: Trace) -> NDArray[np.bool_]:
        span, offsets = code_span(self.path), self.offsets(instructions)
        return (span.start <= offsets) & (offsets < span.stop)


def check() -> str:
    """Compares a busy with a silent epoch, and the routines on two draws."""
    jobs = _KERNELS + _BUILT_ON_THOSE + (_WIDE_PANELS if _core.simd() == "avx512" else [])
    pairs = [_busy_and_silent(_FLEET), *((job, job) for job in jobs)]
    return _judge(pairs, (_core.simd(), _core.crypto()))


def check_fallback(simd: str, provider: str) -> str:
    """The same for what depends on the kernels and ciphers, on those of another machine."""
    need_paths(simd, provider)
    fleets = [_ONE_SERVER, *(channel.traced[0] for channel in CHANNELS.values())]
    pairs = [*map(_busy_and_silent, fleets), *((job, job) for job in _KERNELS)]
    return _judge(pairs, (simd, provider))


def check_engine(engine: str) -> str:
    """Compares a busy with a silent epoch of one engine."""
    pair = _busy_and_silent(engines.fitted(FOR_ENGINES, engine), count=1)
    return _judge([pair], (_core.simd(), _core.crypto()), engines.library_of(engine))


def check_channel(name: str) -> str:
    """Compares a busy with a silent epoch of a channel, with what it stores and restores."""
    pairs = [_busy_and_silent(params) for params in CHANNELS[name].traced]
    return _judge(pairs, (_core.simd(), _core.crypto()))


def _busy_and_silent(params: Params, count: int = 2) -> Pair:
    return epochs(params, "uniform", count), epochs(params, "idle", count)


def _judge(pairs: Sequence[Pair], paths: tuple[str, str], library: Path | None = None) -> str:
    total = 0
    for first, second in pairs:
        output, traces = record(first, second, paths=paths)
        loaded = [Image(library, facts_in(output)["library_start"][0])] if library else []
        steps, leaks = differences(*traces, shipped_driver(), *loaded)
        refuse_leaks(leaks)
        demand(steps > 1000, f"only {steps} instructions were recorded")
        total += steps
    return (
        f"{total} instructions of {' and '.join(paths)} code had the same addresses "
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
    return differences(*record(first, second)[1], shipped_driver())


def record(
    first: Sequence[Word],
    second: Sequence[Word],
    before: Sequence[Word] = (),
    paths: Sequence[str] = (),
) -> tuple[bytes, tuple[Trace, Trace]]:
    """The driver's output and the steps of two jobs, which share what was done `before`."""
    tool("objdump", "binutils")
    with tempfile.TemporaryDirectory(prefix="teems-audit-") as folder:
        files = Path(folder, "first"), Path(folder, "other")
        jobs = [*before, "record", files[0], *first, "end", "record", files[1], *second, "end"]
        output = run([shipped_driver(), *(paths or (_core.simd(), _core.crypto())), *jobs]).stdout
        one, other = (
            np.fromfile(file, np.uint64).reshape(-1, 1 + len(REGISTERS)) for file in files
        )
    return output, (one, other)


def differences(one: Trace, other: Trace, program: Path, *loaded: Image) -> tuple[int, list[Leak]]:
    """As `compare`, for steps whose instructions count from the start of the program."""
    shared = min(len(one), len(other))
    partings = np.flatnonzero(one[:shared, 0] != other[:shared, 0])
    shared = int(partings[0]) if partings.size else shared
    images = [Image(program), *loaded]
    leaks = [leak for each in images for leak in _operand_leaks(one[:shared], other[:shared], each)]
    if shared < max(len(one), len(other)):
        leaks.append(Leak("branch", _last_lines(one[:shared, 0], images)))
    return shared, leaks


def _last_lines(instructions: Trace, images: Sequence[Image]) -> tuple[str, ...]:
    """Of the last one that was not in a system library."""
    image = max(images, key=lambda each: np.flatnonzero(each.holds(instructions)).max(initial=-1))
    return lines_at(int(image.offsets(instructions)[image.holds(instructions)][-1]), image.path)


def _operand_leaks(one: Trace, other: Trace, image: Image) -> Iterator[Leak]:
    own, program = image.holds(one[:, 0]), image.path
    demand(own.any(), f"no instruction of {program.name} was recorded")
    addresses, which = np.unique(image.offsets(one[own, 0]), return_inverse=True)
    differed = np.zeros((len(addresses), len(REGISTERS)), bool)
    steps, registers = np.nonzero((one[:, 1:] != other[:, 1:])[own])
    differed[which[steps], registers] = True
    code: dict[int, Instruction] = {}
    for near in np.split(addresses, np.flatnonzero(np.diff(addresses) > _NEARBY_BYTES) + 1):
        code |= disassemble(int(near[0]), int(near[-1]) + _LONGEST_INSTRUCTION_BYTES, program)
    for address, flags in zip(addresses.tolist(), differed.tolist(), strict=True):
        demand(address in code, f"the instruction at {address:#x} could not be read")
        secret = {name for name, flag in zip(REGISTERS, flags, strict=True) if flag}
        if kind := leak_in(code[address].text, secret):
            yield Leak(kind, lines_at(address, program))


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
