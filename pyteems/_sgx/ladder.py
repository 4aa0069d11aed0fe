"""Size classes. An enclave's heap and thread slots are fixed at signing, so there are several."""

import functools
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from pyteems._errors import InputError
from pyteems._machine import format_bytes

BUILT = Path(__file__).with_name("built")
_MIB = 1 << 20
# Heap that the plan does not count: the server's own object, handshakes and malloc's records.
_HEAP_RESERVE_BYTES = _MIB
_CODE_BYTES = 4 * _MIB
# The stack of enclave.xml.in, with its control and save pages.
_SLOT_BYTES = 288 << 10


@dataclass(frozen=True, order=True)
class SizeClass:
    heap_mib: int
    threads: int

    @property
    def enclave_bytes(self) -> int:
        """What it takes of the EPC, or of ordinary memory in simulation."""
        return self.heap_mib * _MIB + self.threads * _SLOT_BYTES + _CODE_BYTES

    def signature_name(self, backend: str) -> str:
        return f"{backend}-{self.heap_mib}m-{self.threads}t.signature"

    @classmethod
    def from_name(cls, name: str, backend: str) -> Self | None:
        found = re.fullmatch(rf"{backend}-(\d+)m-(\d+)t\.signature", name)
        return cls(int(found[1]), int(found[2])) if found else None

    def __str__(self) -> str:
        """As in TEEMS_SGX_LADDER."""
        return f"{self.heap_mib}:{self.threads}"


Ladder = tuple[SizeClass, ...]  # Smallest first.


def classes_in(folder: Path, backend: str) -> Ladder:
    sizes = (SizeClass.from_name(path.name, backend) for path in folder.glob("*.signature"))
    return tuple(sorted(filter(None, sizes)))


@functools.cache
def built_classes(backend: str) -> Ladder:
    """Those that this build has signed."""
    return classes_in(BUILT, backend)


def built_lvi() -> str:
    """The value of TEEMS_SGX_LVI that this build's enclaves have."""
    return (BUILT / "lvi.setting").read_text().strip()


@functools.cache
def default_classes() -> Ladder:
    lines = Path(__file__).with_name("ladder.txt").read_text().splitlines()
    return tuple(SizeClass(*map(int, line.split(":"))) for line in lines if line[0] != "#")


def exact_class(plan_bytes: int, threads: int) -> SizeClass:
    """The least that would do, if someone signed it."""
    return SizeClass(-(-(plan_bytes + _HEAP_RESERVE_BYTES) // _MIB), threads)


def smallest_class(backend: str, plan_bytes: int, threads: int, ladder: Ladder = ()) -> SizeClass:
    """A build without the SDK plans with the default ladder, as it may drive hosts that have it."""
    ladder = ladder or built_classes(backend) or default_classes()
    heap_mib = exact_class(plan_bytes, threads).heap_mib
    fitting = [size for size in ladder if size.heap_mib >= heap_mib and size.threads >= threads]
    if not fitting:
        raise InputError(
            f"no signed {backend} enclave has {format_bytes(heap_mib * _MIB)} of heap and "
            f"{threads} thread slots. Use more servers or fewer threads, or install again with "
            f"{heap_mib}:{threads} in TEEMS_SGX_LADDER"
        )
    return min(fitting, key=lambda size: size.enclave_bytes)
