#include "platform/sgx/host/status.hpp"

#include <sstream>

#include "platform/backend.hpp"

namespace teems::sgx {
namespace {

const char* describe(sgx_status_t status) {
  switch (status) {
    case SGX_ERROR_OUT_OF_MEMORY:
    case SGX_ERROR_MEMORY_MAP_FAILURE:
    case SGX_ERROR_MEMORY_MAP_CONFLICT:
      return "there is not enough memory for the enclave. Free some, raise `ulimit -v`, or put "
             "fewer servers on this machine";
    case SGX_ERROR_OUT_OF_EPC:
      return "the EPC is full. Stop other enclaves, or enlarge it (PRMRR) in the BIOS";
    case SGX_ERROR_NO_DEVICE:
      return "SGX is off or has no driver. Switch it on in the BIOS, and use Linux 5.11 or later";
    case SGX_ERROR_NO_PRIVILEGE:
    case SGX_ERROR_SERVICE_INVALID_PRIVILEGE:
      return "this user may not start enclaves. Join the group that owns /dev/sgx_enclave, and "
             "check that /dev is not mounted noexec";
    case SGX_ERROR_SERVICE_UNAVAILABLE:
    case SGX_ERROR_SERVICE_TIMEOUT:
    case SGX_ERROR_INVALID_LAUNCH_TOKEN:
      return "the enclave was not allowed to launch. Switch on Flexible Launch Control in the BIOS";
    case SGX_ERROR_INVALID_ENCLAVE:
    case SGX_ERROR_INVALID_METADATA:
    case SGX_ERROR_INVALID_SIGNATURE:
    case SGX_ERROR_UNDEFINED_SYMBOL:
      return "the enclave's file is damaged, or was changed after signing. Install pyteems again";
    case SGX_ERROR_MODE_INCOMPATIBLE:
      return "the enclave and Intel's library differ in mode, simulation or hardware. Take the "
             "SDK's lib64 folder out of LD_LIBRARY_PATH";
    case SGX_ERROR_INVALID_VERSION:
      return "Intel's runtime is older than the SDK that signed the enclave. Update libsgx-urts";
    case SGX_ERROR_INVALID_ATTRIBUTE:
    case SGX_ERROR_INVALID_MISC:
    case SGX_ERROR_FEATURE_NOT_SUPPORTED:
      return "this platform lacks a feature that the enclave needs. Update the BIOS and the kernel";
    case SGX_ERROR_ENCLAVE_LOST:
    case SGX_ERROR_INVALID_ENCLAVE_ID:
      return "the enclave is gone, because the machine slept or this process is a fork of the one "
             "that loaded it. Open it again";
    case SGX_ERROR_ENCLAVE_CRASHED:
    case SGX_ERROR_STACK_OVERRUN:
      return "the enclave crashed. Start the server again";
    default:
      return "Intel's runtime failed. Look the status up in the SDK's sgx_error.h";
  }
}

}  // namespace

void check(sgx_status_t status) {
  if (status == SGX_SUCCESS) return;
  std::ostringstream message;
  message << describe(status) << " (SGX status 0x" << std::hex << status << ")";
  throw platform::SgxFault(message.str());
}

}  // namespace teems::sgx
