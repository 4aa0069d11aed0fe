"""Describes a machine and the code installed on it. Supervisors import it, so it stays light."""

import hashlib
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

import pyteems
from pyteems import _core
from pyteems._backend import BACKENDS, check_backend
from pyteems._errors import InputError, TeemsError
from pyteems._machine import available_memory_bytes, cpu_name, cpu_quota, physical_cores

PACKAGE = Path(pyteems.__file__).parent
SGX_DEVICES = ("/dev/sgx_enclave", "/dev/sgx_provision")

Cpuid = Callable[[int, int], tuple[int, int, int, int]]

_FEATURES_LEAF = 7
_SGX_LEAF = 0x12
_EPC_SUBLEAVES = range(2, 10)


@dataclass(frozen=True)
class Machine:
    """Plain values, so that it travels as JSON."""

    code: str
    cpu: str
    cores: int
    ram_bytes: int  # Available now.
    simd: str
    crypto: str
    sgx_in_cpu: bool
    flc: bool
    sgx1: bool  # False while the BIOS has SGX off.
    sgx2: bool
    epc_bytes: int
    devices: dict[str, str]  # By path: usable, not permitted or missing.
    unusable_backends: dict[str, str]  # Each with the reason.
    cpu_quota: float | None = None  # A cgroup's limit, in CPUs.

    @property
    def usable_cores(self) -> float:
        return min(self.cores, self.cpu_quota or self.cores)


def this_machine(cpuid: Cpuid = _core.cpuid) -> Machine:
    check_backend("native")
    _, features_b, features_c, _ = cpuid(_FEATURES_LEAF, 0)
    sgx_in_cpu = bool(features_b >> 2 & 1)
    generations = cpuid(_SGX_LEAF, 0)[0] if sgx_in_cpu else 0
    return Machine(
        code=code_hash(PACKAGE),
        cpu=cpu_name(),
        cores=physical_cores(),
        ram_bytes=available_memory_bytes(),
        simd=_core.simd(),
        crypto=_core.crypto(),
        sgx_in_cpu=sgx_in_cpu,
        flc=bool(features_c >> 30 & 1),
        sgx1=bool(generations & 1),
        sgx2=bool(generations & 2),
        epc_bytes=_epc_bytes(cpuid) if generations & 1 else 0,
        devices={path: _device_state(path) for path in SGX_DEVICES},
        unusable_backends=_unusable_backends(),
        cpu_quota=cpu_quota(),
    )


def require_backends(machines: dict[str, Machine], backends: Iterable[str]) -> None:
    for backend in backends:
        for name, machine in machines.items():
            if reason := machine.unusable_backends.get(backend):
                raise InputError(f"on {name}: {reason}")


def code_hash(package: Path) -> str:
    """Covers the sources and binaries as they are on disk, committed or not."""
    digest = hashlib.sha256()
    for path in sorted([*package.rglob("*.py"), *package.rglob("*.so")]):
        digest.update(os.fsencode(path.relative_to(package)) + b"\0")
        digest.update(hashlib.sha256(path.read_bytes()).digest())
    return digest.hexdigest()[:16]


def _unusable_backends() -> dict[str, str]:
    reasons = {}
    for backend in BACKENDS:
        try:
            check_backend(backend)
        except TeemsError as error:
            reasons[backend] = str(error)
    return reasons


def _epc_bytes(cpuid: Cpuid) -> int:
    """Each subleaf of type 1 is a section, with bits 12 … 51 of its size in ECX and EDX."""
    total = 0
    for subleaf in _EPC_SUBLEAVES:
        kind, _, low, high = cpuid(_SGX_LEAF, subleaf)
        if kind & 0xF != 1:
            break
        total += (high & 0xFFFFF) << 32 | low & 0xFFFFF000
    return total


def _device_state(path: str) -> str:
    if not Path(path).exists():
        return "missing"
    return "usable" if os.access(path, os.R_OK | os.W_OK) else "not permitted"
