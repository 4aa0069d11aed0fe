"""Has Intel's quoting enclave sign a report, through the DCAP library."""

import ctypes

from pyteems._errors import TeemsError

LIBRARY = "libsgx_dcap_ql.so.1"
TARGET_BYTES = 512

CHECK_PCCS = "Check the PCCS address in /etc/sgx_default_qcnl.conf"
_REGISTER = "Register the platform with Intel, and install libsgx-dcap-default-qpl"
# By quote3_error_t.
_FAULTS = {
    0xE003: "memory ran out. Free some",
    0xE00E: "there is no quote provider. Install libsgx-dcap-default-qpl",
    0xE011: f"there is no certificate for this platform. {_REGISTER}",
    0xE012: "the EPC is full. Stop other enclaves",
    0xE016: "it cannot load. Install libsgx-ae-qe3, libsgx-ae-pce and libsgx-ae-id-enclave",
    0xE014: "it was lost when the machine slept. Start the server again",
    0xE019: f"the certificate service cannot be reached. {CHECK_PCCS}",
    0xE035: "you may not use /dev/sgx_provision. Join the group sgx_prv and log in again",
    0xE040: "its service is down. Start aesmd, or unset SGX_AESM_ADDR",
    0xE047: f"the certificate service does not know this platform. {_REGISTER}",
    0xE065: "the PCCS's TLS certificate is not trusted, and is self-signed by default. Add it to"
    " the system's store, or set use_secure_cert to false in /etc/sgx_default_qcnl.conf",
}


class QuotingEnclave:
    def __init__(self) -> None:
        try:
            self._library = ctypes.CDLL(LIBRARY)
        except OSError as error:
            raise TeemsError(
                f"cannot load the quoting library: {error}. Install Intel's package libsgx-dcap-ql"
            ) from None

    def target(self) -> bytes:
        """What an enclave needs to address its report to this one."""
        target = ctypes.create_string_buffer(TARGET_BYTES)
        _check(self._library.sgx_qe_get_target_info(target))
        return target.raw

    def quote(self, report: bytes) -> bytes:
        size = ctypes.c_uint32()
        _check(self._library.sgx_qe_get_quote_size(ctypes.byref(size)))
        quote = ctypes.create_string_buffer(size.value)
        _check(self._library.sgx_qe_get_quote(report, size, quote))
        return quote.raw


def _check(status: int) -> None:
    if status:
        fault = _FAULTS.get(status, "look the status up in Intel's sgx_ql_lib_common.h")
        raise TeemsError(f"the quoting enclave failed with status {status:#x}: {fault}")
