// AES-GCM for short texts under a key each, from intel-ipsec-mb's AES and BearSSL's GHASH.
//
// For such texts, ipsec-mb's own GCM spends most of its time on a table of 8 or 48 powers of the
// hash key. BearSSL keeps four in registers, and one call of AES on shared counters gives the hash
// key, the tag's mask and the key stream.
#pragma once

#include "crypto/crypto.hpp"

namespace teems::crypto {

class BatchedGcm {
 public:
  explicit BatchedGcm(uint32_t cpu_features);

  // Whether it can take texts of this length, and is faster on them.
  [[nodiscard]] bool suits(size_t bytes) const {
    return bytes < too_long_bytes_ && bytes % sizeof(Block) == 0;
  }
  void seal(std::span<Box> boxes, const Nonce& nonce, size_t bytes);
  void open(std::span<Box> boxes, const Nonce& nonce, size_t bytes);

 private:
  static constexpr size_t kMostBytes = 768;

  // Counters, or what AES makes of them.
  struct alignas(64) Stream {
    Block hash_key;
    Block tag_mask;
    std::array<uint8_t, kMostBytes> text;
  };
  using Encrypt = void(const void* in, const void* round_keys, void* out, uint64_t bytes);

  void make_streams(std::span<const Box> boxes, const Nonce& nonce, size_t bytes);
  void wipe(size_t boxes, size_t bytes);
  // Overwrites the tag's place.
  static Block tag_of(const Stream& stream, uint8_t* ciphertext, size_t bytes);

  Encrypt* encrypt_;
  size_t too_long_bytes_;
  Stream counters_{};
  std::array<Stream, kMostBoxes> streams_{};
  alignas(64) std::array<std::array<Block, 11>, kMostBoxes> round_keys_{};
};

}  // namespace teems::crypto
