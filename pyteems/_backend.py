"""Opens an enclave on a backend."""

from pyteems import _core
from pyteems._errors import InputError
from pyteems._params import Params, encode, plan_of

BACKENDS = ("native",)


def check_backend(backend: str) -> None:
    """Raises unless this build and machine can run the backend as the environment asks."""
    if backend not in BACKENDS:
        raise InputError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    try:
        _core.simd()
        _core.crypto()
    except ValueError as error:
        raise InputError(str(error)) from None


def enclave_bytes(params: Params, backend: str) -> int:
    """The memory that one server's enclave takes."""
    return plan_of(params).memory_bytes


def open_enclave(
    params: Params,
    server: int,
    door_key: bytes,
    *,
    backend: str = "native",
    open_door: bool = False,
    state: bytes = b"",
) -> _core.Enclave:
    """Starts one server's enclave, anew or from its sealed state. The caller closes it."""
    check_backend(backend)
    enclave = _core.Enclave(params.threads)
    enclave.open(encode(params), server, door_key, open_door, state)
    return enclave
