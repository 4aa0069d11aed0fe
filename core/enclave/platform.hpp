// What the trusted code needs from a backend.
#pragma once

#include <memory>

#include "enclave/ecalls.hpp"
#include "enclave/enclave_workers.hpp"

namespace teems {

// Room for an SGX sealed blob that holds one key.
using SealedKey = std::array<uint8_t, 640>;

class Platform : public HelperCalls {
 public:
  [[nodiscard]] virtual bool entropy(Bytes out) = 0;
  virtual std::unique_ptr<crypto::Suite> make_suite(const Config& config) = 0;

  // Zeroed and aligned to 64, or null.
  virtual uint8_t* allocate(size_t bytes) = 0;
  virtual void release(uint8_t* memory, size_t bytes) = 0;

  // To the measurement and the debug flag, never to the signer.
  [[nodiscard]] virtual bool seal_key(const crypto::Key& key, SealedKey& sealed) = 0;
  [[nodiscard]] virtual bool unseal_key(const SealedKey& sealed, crypto::Key& key) = 0;

  // A report that binds the static key. `target` and `out` are the host's memory.
  virtual Status report(const crypto::Key& public_key, ConstBytes target, Bytes out,
                        size_t& written) = 0;
};

}  // namespace teems
