"""The libraries that load an enclave. Only they depend on Intel's, and each on its own set."""

import ctypes
import os
from pathlib import Path

from pyteems._errors import InputError
from pyteems._sgx.ladder import BUILT, built_classes

DEVICE = Path("/dev/sgx_enclave")
_LOADING_REMEDIES = {
    "sgx-sim": "Put the SDK back where it was, or add its sdk_libs folder to LD_LIBRARY_PATH",
    "sgx": "Install Intel's package libsgx-urts",
}


def runtime_path(backend: str) -> Path:
    return BUILT / f"{backend}-runtime.so"


def check_built(backend: str) -> None:
    if not built_classes(backend):
        raise InputError(
            f"the {backend} backend is not built. Install Intel's SGX SDK, set SGX_SDK to its "
            "folder and install pyteems again"
        )


def check_runtime(backend: str) -> None:
    """Raises with the first thing that this build or machine lacks."""
    check_built(backend)
    if backend == "sgx":
        _check_device()
    try:
        ctypes.CDLL(str(runtime_path(backend)))
    except OSError as error:
        remedy = _LOADING_REMEDIES[backend]
        raise InputError(f"the {backend} backend cannot load: {error}. {remedy}") from None


def _check_device() -> None:
    if not DEVICE.exists():
        raise InputError(
            f"the sgx backend needs {DEVICE}, which this machine lacks. `teems probe` tells "
            "whether the processor, the BIOS or the kernel is the cause"
        )
    if not os.access(DEVICE, os.R_OK | os.W_OK):
        raise InputError(f"you may not open {DEVICE}. Join the group that owns it and log in again")
