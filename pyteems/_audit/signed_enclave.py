"""The signed simulation enclave as the audit sees it: its code, and a few bytes to change."""

import functools
import re
import tempfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from pyteems._audit.driver import Word
from pyteems._audit.machine_code import Instruction, code_span, disassemble
from pyteems._audit.verdicts import CannotRunError, NotApplicableError, demand
from pyteems._backend import check_backend
from pyteems._errors import InputError
from pyteems._sgx.image import signed_image
from pyteems._sgx.ladder import BUILT, built_classes, smallest_class
from pyteems._sgx.runtime import runtime_path

BACKEND = "sgx-sim"
UNSTRIPPED = BUILT / "sgx-sim-enclave.so"
_HEAP_BYTES, _THREADS = 12 << 20, 4  # Enough for every workload.
JUMP_BYTES = 12  # As core/audit/simulated.cpp writes one.
_NOP = b"\x90"

Patches = Mapping[int, bytes]


class SignedEnclave:
    """Addresses count from the enclave's start, and in its code they are also file offsets."""

    def __init__(self) -> None:
        self.size = smallest_class(BACKEND, _HEAP_BYTES, _THREADS)
        self._image = signed_image(BACKEND, self.size)
        self.span = code_span(UNSTRIPPED)
        part = slice(self.span.start, self.span.stop)
        same = self._image[part] == UNSTRIPPED.read_bytes()[part]
        demand(same, f"{UNSTRIPPED.name} is not the code that was signed")
        self.code: dict[int, Instruction] = disassemble(part.start, part.stop, UNSTRIPPED)
        self._starts = {each.function: at for at, each in reversed(self.code.items())}
        self.marks = self._marks()  # Where mark_secret and mark_public are.

    def function(self, name: str) -> int:
        demand(name in self._starts, f"the enclave has no function {name}")
        return self._starts[name]

    def _marks(self) -> tuple[int, int]:
        secret, public = (
            self.function(f"_ZN5teems11mark_{name}EPKvm") for name in ("secret", "public")
        )
        crowded = any(
            0 < other - mark < JUMP_BYTES
            for mark in (secret, public)
            for other in self._starts.values()
        )
        demand(secret != public and not crowded, "the enclave's marks have no room for a jump")
        return secret, public

    def without_verw(self) -> Patches:
        """valgrind cannot decode the instruction with which the SDK clears the CPU's buffers."""
        return {at: _NOP * self._length(at) for at in self._find("verw", "")}

    def without_stack_offsets(self) -> Patches:
        """The SDK moves the stack by a random amount in each ECALL, and with it every address."""
        patches = {}
        for at in self._find("rdrand", "do_ecall|random_stack_advance"):
            *prefix, _, _, operand = self._image[at : at + self._length(at)]
            # Zeroes the same register with xor, and sets the carry flag for success.
            rex = [byte | (byte & 1) << 2 for byte in prefix]
            patches[at] = bytes([*rex, 0x31, 0xC0 | (operand & 7) * 9, 0xF9])
        return patches

    def diverted(self, name: str, to: str) -> Patches:
        at = self.function(name)
        return {at: b"\xe9" + (self.function(to) - at - 5).to_bytes(4, "little", signed=True)}

    @contextmanager
    def job(self, patches: Patches) -> Iterator[list[Word]]:
        """The driver's job after which fleets run in this enclave. The simulator checks no hash."""
        image = bytearray(self._image)
        for at, code in patches.items():
            image[at : at + len(code)] = code
        with tempfile.NamedTemporaryFile(prefix="teems-audit-") as file:
            file.write(image)
            file.flush()
            yield ["simulated", runtime_path(BACKEND), file.name, *self.marks]

    def _find(self, mnemonic: str, functions: str) -> list[int]:
        return [
            at
            for at, each in self.code.items()
            if each.text.startswith(mnemonic) and re.search(functions, each.function)
        ]

    def _length(self, at: int) -> int:
        return next(length for length in range(1, 16) if at + length in self.code)


@functools.cache
def signed_enclave() -> SignedEnclave:
    if not built_classes(BACKEND):
        raise NotApplicableError("this build has no enclave, as it had no SGX SDK")
    try:
        check_backend(BACKEND)
        return SignedEnclave()
    except InputError as error:
        raise CannotRunError(str(error)) from None
