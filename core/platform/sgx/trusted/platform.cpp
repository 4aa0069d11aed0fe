#include "platform/sgx/trusted/platform.hpp"

#include <sgx_trts.h>
#include <sgx_tseal.h>
#include <sgx_utils.h>

#include <algorithm>
#include <cstdlib>
#include <string_view>

#include "enclave/wire.hpp"
#include "teems_t.h"

namespace teems::sgx {
namespace {

constexpr uint32_t kKeyBytes = sizeof(crypto::Key);
constexpr uint32_t kSvnBytes = sizeof(CpuSvn);
constexpr uint32_t kBlobBytes = sizeof(sgx_sealed_data_t) + kKeyBytes + kSvnBytes;
static_assert(kBlobBytes <= sizeof(SealedKey) && kSvnBytes == sizeof(sgx_cpu_svn_t));

// The masks of sgx_seal_data, which the SDK's headers leave out. They take in the bits that Intel
// keeps for future security settings, and not the CPU's vector state, which a new kernel may
// change.
constexpr sgx_attributes_t kAttributeMask{0xFF0000000000000B, 0};
constexpr sgx_misc_select_t kMiscMask = 0xF0000000;

struct alignas(sgx_sealed_data_t) Blob {
  SealedKey bytes;
  sgx_sealed_data_t* get() { return reinterpret_cast<sgx_sealed_data_t*>(bytes.data()); }
};

// pyteems/_attest/verify.py expects these bytes.
struct ReportData {
  crypto::Block label;
  // The oldest CPUSVN, XOR the report's own. So it is zero for a key with no older past, and a
  // verifier that expects zero here refuses exactly the others.
  CpuSvn past;
  crypto::Key key;
};
static_assert(sizeof(ReportData) == sizeof(sgx_report_data_t));
constexpr std::string_view kLabel = "TEEMS static key";

CpuSvn present_svn() { return load<CpuSvn>(sgx_self_report()->body.cpu_svn.svn); }

// Intel's TCB levels compare a CPUSVN byte by byte, each being the version of one component.
CpuSvn older(CpuSvn one, const CpuSvn& other) {
  for (size_t i = 0; i < one.size(); i++) one[i] = std::min(one[i], other[i]);
  return one;
}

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
  if (sgx_seal_data_ex(SGX_KEYPOLICY_MRENCLAVE, kAttributeMask, kMiscMask, kSvnBytes,
                       oldest_svn().data(), kKeyBytes, key.data(), kBlobBytes,
                       blob.get()) != SGX_SUCCESS) {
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
      request.attribute_mask.flags != kAttributeMask.flags || request.misc_mask != kMiscMask ||
      blob.get()->plain_text_offset != kKeyBytes ||
      blob.get()->aes_data.payload_size != kKeyBytes + kSvnBytes) {
    return false;
  }
  CpuSvn recorded{};
  uint32_t svn_size = kSvnBytes;
  uint32_t key_size = kKeyBytes;
  if (sgx_unseal_data(blob.get(), recorded.data(), &svn_size, key.data(), &key_size) !=
      SGX_SUCCESS) {
    return false;
  }
  // Whoever broke the request's CPUSVN can forge the record, but cannot name a newer one there.
  unsealed_svn_ = older(older(recorded, load<CpuSvn>(request.cpu_svn.svn)), oldest_svn());
  return true;
}

CpuSvn SgxPlatform::oldest_svn() const { return unsealed_svn_.value_or(present_svn()); }

Status SgxPlatform::report(const crypto::Key& public_key, ConstBytes target, Bytes out,
                           size_t& written) {
  sgx_target_info_t reader{};
  sgx_report_t report{};
  if (out.size() < sizeof report || (!target.empty() && target.size() != sizeof reader)) {
    return Status::bad_argument;
  }
  if (!target.empty()) reader = copy_in<sgx_target_info_t>(target.data());
  sgx_report_data_t data{};
  ReportData bound{{}, oldest_svn(), public_key};
  std::copy(kLabel.begin(), kLabel.end(), bound.label.begin());
  const CpuSvn present = present_svn();
  for (size_t i = 0; i < present.size(); i++) bound.past[i] ^= present[i];
  store(data.d, bound);
  if (sgx_create_report(&reader, &data, &report) != SGX_SUCCESS) return Status::platform_failed;
  copy_out(out.data(), report);
  written = sizeof report;
  return Status::ok;
}

// The workers are correct whether or not these reach the host.
void SgxPlatform::rouse_helpers(size_t tasks) { teems_rouse_helpers(tasks); }
void SgxPlatform::await_helpers() { teems_await_helpers(); }

}  // namespace teems::sgx
