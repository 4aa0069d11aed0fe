#include "platform/sgx/trusted/platform.hpp"

#include <sgx_trts.h>
#include <sgx_tseal.h>
#include <sgx_utils.h>

#include <cstdlib>

#include "enclave/wire.hpp"
#include "teems_t.h"

namespace teems::sgx {
namespace {

constexpr uint32_t kKeyBytes = sizeof(crypto::Key);
constexpr uint32_t kBlobBytes = sizeof(sgx_sealed_data_t) + kKeyBytes;
static_assert(kBlobBytes <= sizeof(SealedKey));

// The attributes that the sealing key depends on. They leave out the CPU's vector state, so that
// sealed state outlives a change of kernel or hypervisor.
constexpr sgx_attributes_t kSealedAttributes{
    SGX_FLAGS_INITTED | SGX_FLAGS_DEBUG | SGX_FLAGS_MODE64BIT, 0};

struct alignas(sgx_sealed_data_t) Blob {
  SealedKey bytes;
  sgx_sealed_data_t* get() { return reinterpret_cast<sgx_sealed_data_t*>(bytes.data()); }
};

// pyteems/_attest/verify.py expects these bytes.
struct ReportData {
  std::array<char, 32> label{"TEEMS static key"};
  crypto::Key key;
};
static_assert(sizeof(ReportData) == sizeof(sgx_report_data_t));

}  // namespace

bool SgxPlatform::entropy(Bytes out) {
  return sgx_read_rand(out.data(), out.size()) == SGX_SUCCESS;
}

std::unique_ptr<crypto::Suite> SgxPlatform::make_suite(const Config& config) {
  return crypto::make_suite(crypto::Provider::ipsec_mb, config.cpu_features);
}

uint8_t* SgxPlatform::allocate(size_t bytes) {
  void* memory = memalign(64, bytes);
  if (memory != nullptr) std::memset(memory, 0, bytes);
  return static_cast<uint8_t*>(memory);
}

void SgxPlatform::release(uint8_t* memory, size_t /*bytes*/) { std::free(memory); }

bool SgxPlatform::seal_key(const crypto::Key& key, SealedKey& sealed) {
  Blob blob{};
  if (sgx_seal_data_ex(SGX_KEYPOLICY_MRENCLAVE, kSealedAttributes, 0, 0, nullptr, kKeyBytes,
                       key.data(), kBlobBytes, blob.get()) != SGX_SUCCESS) {
    return false;
  }
  sealed = blob.bytes;
  return true;
}

bool SgxPlatform::unseal_key(const SealedKey& sealed, crypto::Key& key) {
  Blob blob{sealed};
  // A blob names its own policy. Under the signer's, another enclave could have chosen its key.
  const sgx_key_request_t& request = blob.get()->key_request;
  if (request.key_name != SGX_KEYSELECT_SEAL || request.key_policy != SGX_KEYPOLICY_MRENCLAVE ||
      request.attribute_mask.flags != kSealedAttributes.flags ||
      blob.get()->plain_text_offset != kKeyBytes ||
      blob.get()->aes_data.payload_size != kKeyBytes) {
    return false;
  }
  uint32_t size = kKeyBytes;
  return sgx_unseal_data(blob.get(), nullptr, nullptr, key.data(), &size) == SGX_SUCCESS;
}

Status SgxPlatform::report(const crypto::Key& public_key, ConstBytes target, Bytes out,
                           size_t& written) {
  sgx_target_info_t reader{};
  sgx_report_t report{};
  if (out.size() < sizeof report || (!target.empty() && target.size() != sizeof reader)) {
    return Status::bad_argument;
  }
  if (!target.empty()) reader = copy_in<sgx_target_info_t>(target.data());
  sgx_report_data_t data{};
  store(data.d, ReportData{.key = public_key});
  if (sgx_create_report(&reader, &data, &report) != SGX_SUCCESS) return Status::platform_failed;
  store(out.data(), report);
  written = sizeof report;
  return Status::ok;
}

// The workers are correct whether or not these reach the host.
void SgxPlatform::rouse_helpers(size_t tasks) { teems_rouse_helpers(tasks); }
void SgxPlatform::await_helpers() { teems_await_helpers(); }

}  // namespace teems::sgx
