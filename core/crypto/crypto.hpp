// The few ciphers that the protocol needs, behind one interface over libraries.
#pragma once

#include <array>
#include <cstdint>
#include <memory>

#include "oblivious/secret.hpp"

namespace teems::crypto {

inline constexpr size_t kTagBytes = 16;
using Block = std::array<uint8_t, 16>;
using Key = std::array<uint8_t, 32>;
using Digest = std::array<uint8_t, 32>;
using Nonce = std::array<uint8_t, 12>;

enum class Provider : uint32_t { openssl = 0, ipsec_mb = 1 };

// What the host says that the CPU has. It only selects among equally safe paths.
enum CpuFeature : uint32_t { kAesNi = 1, kAvx2 = 2, kAvx512 = 4, kVaes = 8 };

// A text that is sealed or opened where it lies, with its tag right behind it.
struct Box {
  const Block* key;
  uint8_t* text;
  bool authentic;  // Set by opening.
};
inline constexpr size_t kMostBoxes = 8;

// One thread's ciphers. Only x25519 may allocate. Providers give identical results.
class Suite {
 public:
  Suite() = default;
  Suite(const Suite&) = delete;
  Suite& operator=(const Suite&) = delete;
  virtual ~Suite() = default;

  // AES-GCM under a key of 16 or 32 bytes, which may differ at every call. `out` is as long as
  // `in` and may be the same memory. The ciphertext and the tag come out declassified.
  virtual void seal(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in,
                    uint8_t* out, uint8_t* tag) = 0;
  // The plaintext comes out marked secret, and is rubbish unless this returns true.
  [[nodiscard]] virtual bool open(ConstBytes key, const Nonce& nonce, ConstBytes associated,
                                  ConstBytes in, uint8_t* out, const uint8_t* tag) = 0;

  // The same for up to kMostBoxes texts of one length, with no associated data. Their keys differ,
  // so one nonce serves all.
  virtual void seal_each(std::span<Box> boxes, const Nonce& nonce, size_t bytes);
  virtual void open_each(std::span<Box> boxes, const Nonce& nonce, size_t bytes);

  // Applies AES-256's inverse cipher to each 16-byte block, in place. As a keyed permutation it is
  // as good as the forward one, and every provider runs it on many blocks at once.
  virtual void permute(const Key& key, Bytes blocks) = 0;

  virtual Digest sha256(ConstBytes data) = 0;

  // The public key comes out declassified.
  virtual Key x25519_public(const Key& secret) = 0;
  // False for a point of small order.
  [[nodiscard]] virtual bool x25519(const Key& secret, const Key& point, Key& shared) = 0;
};

// Null if this build lacks the provider, or the CPU cannot run it.
std::unique_ptr<Suite> make_suite(Provider provider, uint32_t cpu_features);

}  // namespace teems::crypto
