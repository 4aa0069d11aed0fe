// Untrusted: SGX status codes for people.
#pragma once

#include <sgx_error.h>

namespace teems::sgx {

// Unless the status is success, throws platform::SgxFault with its cause and remedy.
void check(sgx_status_t status);

}  // namespace teems::sgx
