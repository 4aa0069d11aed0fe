// The platform without SGX. Its sealing hides nothing and its report is empty.
#pragma once

#include "enclave/platform.hpp"

namespace teems::platform {

class NativePlatform : public Platform {
 public:
  // Without `helper_calls`, the calling thread does all the work.
  explicit NativePlatform(HelperCalls* helper_calls = nullptr) : helper_calls_(helper_calls) {}

  bool entropy(Bytes out) override;
  std::unique_ptr<crypto::Suite> make_suite(const Config& config) override;
  uint8_t* allocate(size_t bytes) override;
  void release(uint8_t* memory, size_t bytes) override;
  bool seal_key(const crypto::Key& key, SealedKey& sealed) override;
  bool unseal_key(const SealedKey& sealed, crypto::Key& key) override;
  Status report(const crypto::Key& public_key, ConstBytes target, Bytes out,
                size_t& written) override;
  void rouse_helpers(size_t tasks) override;
  void await_helpers() override;

 private:
  HelperCalls* helper_calls_;
};

}  // namespace teems::platform
