// The platform inside an SGX enclave.
#pragma once

#include <optional>

#include "enclave/platform.hpp"

namespace teems::sgx {

// The security version of the processor and its microcode.
using CpuSvn = std::array<uint8_t, 16>;

class SgxPlatform final : public Platform {
 public:
  bool entropy(Bytes out) override;
  // Always ipsec-mb: OpenSSL needs an operating system.
  std::unique_ptr<crypto::Suite> make_suite(const Config& config) override;
  uint8_t* allocate(size_t bytes) override;
  void release(uint8_t* memory, size_t bytes) override;
  bool seal_key(const crypto::Key& key, SealedKey& sealed) override;
  bool unseal_key(const SealedKey& sealed, crypto::Key& key) override;
  // An empty `target` gives a report that no other enclave can check.
  Status report(const crypto::Key& public_key, ConstBytes target, Bytes out,
                size_t& written) override;
  void rouse_helpers(size_t tasks) override;
  void await_helpers() override;

 private:
  // The oldest under which this enclave's secrets have existed. A sealed key opens under any later
  // one, so each sealed key and each report carries it on.
  [[nodiscard]] CpuSvn oldest_svn() const;

  std::optional<CpuSvn> unsealed_svn_;
};

}  // namespace teems::sgx
