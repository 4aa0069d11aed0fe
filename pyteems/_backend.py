"""Opens an enclave on a backend."""

import os
from typing import TYPE_CHECKING

from pyteems import _core, _engines
from pyteems._errors import InputError, TeemsError
from pyteems._formats.params import Params, encode, plan_of
from pyteems._sgx.ladder import Ladder, SizeClass, smallest_class

if TYPE_CHECKING:
    from pyteems._formats.manifest import Evidence

BACKENDS = ("native", "sgx-sim", "sgx")
_ENCLAVE_CRYPTO = "ipsec-mb"


def check_backend(backend: str) -> None:
    """Raises unless this build and machine can run the backend as the environment asks."""
    if backend not in BACKENDS:
        raise InputError(f"backend must be one of {', '.join(BACKENDS)}, not {backend!r}")
    try:
        _core.simd()
        _core.crypto()
    except ValueError as error:
        raise InputError(str(error)) from None
    if backend == "native":
        return
    from pyteems._sgx.runtime import check_runtime

    check_runtime(backend)
    if _ENCLAVE_CRYPTO not in _core.available_crypto():
        raise InputError(f"the {backend} backend needs a processor with AES-NI")


def check_engine(engine: str, backend: str) -> None:
    """Raises unless the backend's enclaves have the engine."""
    name = _engines.name_of(engine)
    if backend == "sgx" and not _engines.find(engine).oblivious:
        raise InputError(f"the engine {name} hides nothing, so it does not run on SGX hardware")
    if backend != "native" and not _engines.is_built_in(engine):
        raise InputError(
            f"this version of {name} is not in the signed enclaves; install pyteems again from"
            f" source, with the file's absolute path in TEEMS_ENGINES"
        )


def crypto_of(backend: str) -> str:
    """The provider that a new enclave takes. TEEMS_CRYPTO can choose only the native one's."""
    return _core.crypto() if backend == "native" else _ENCLAVE_CRYPTO


def size_class(params: Params, backend: str, ladder: Ladder = ()) -> SizeClass:
    """The class of an SGX backend that these parameters take, by default from this build's."""
    return smallest_class(backend, plan_of(params).memory_bytes, params.threads, ladder)


def size_class_name(params: Params, backend: str) -> str:
    """Empty for the native backend, which has no classes."""
    return "" if backend == "native" else str(size_class(params, backend))


def enclave_bytes(params: Params, backend: str) -> int:
    """The memory that one server's enclave takes."""
    if backend == "native":
        return plan_of(params).memory_bytes
    return size_class(params, backend).enclave_bytes


def open_enclave(
    params: Params,
    server: int,
    door_key: bytes,
    *,
    backend: str = "native",
    open_door: bool = False,
    state: bytes = b"",
    image: bytes = b"",
) -> _core.Enclave:
    """Starts one server's enclave, anew or from its sealed state. The caller closes it.

    An SGX backend loads the signed `image`, or else this build's smallest class that fits.
    """
    check_backend(backend)
    check_engine(params.engine, backend)
    enclave = (
        _core.Enclave(params.threads) if backend == "native" else _load(params, backend, image)
    )
    try:
        enclave.open(encode(params), server, door_key, open_door, state)
    except BaseException:
        enclave.close()
        raise
    return enclave


def evidence_for(enclave: _core.Enclave, backend: str) -> tuple[bytes, "Evidence"]:
    """An open enclave's static key, and what binds it: nothing, a simulated report or a quote."""
    # Experiments start many servers and attest none, so these load only here.
    from pyteems._formats.manifest import Evidence
    from pyteems._sgx.evidence import QuoteEvidence
    from pyteems._sgx.quoting import QuotingEnclave

    if backend != "sgx":
        key, report = enclave.report()
        return key, Evidence(backend, report)
    quoting = QuotingEnclave()
    key, report = enclave.report(quoting.target())
    return key, QuoteEvidence(quoting.quote(report)).pack()


def _load(params: Params, backend: str, image: bytes) -> _core.Enclave:
    from pyteems._sgx.image import signed_image
    from pyteems._sgx.runtime import runtime_path

    name = "the fleet's"
    if not image:
        size = size_class(params, backend)
        name, image = f"the {size.heap_mib} MiB", signed_image(backend, size)
    try:
        return _core.Enclave(params.threads, os.fsencode(runtime_path(backend)), image)
    except _core.EnclaveError as error:
        raise TeemsError(f"cannot load {name} {backend} enclave: {error}") from None
