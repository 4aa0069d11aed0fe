// A platform that replays from a seed, and ciphers that keep a record of every nonce.
#pragma once

#include <algorithm>
#include <stdexcept>
#include <vector>

#include "enclave/keys.hpp"
#include "oblivious/raw.hpp"
#include "platform/native.hpp"

namespace teems::hostile {

using Buffer = std::vector<uint8_t>;

class Violation : public std::logic_error {
  using std::logic_error::logic_error;
};

inline void require(bool holds, const char* otherwise) {
  if (!holds) throw Violation(otherwise);
}

// SplitMix64, which gives the same numbers under every standard library.
class Prng final : public oblivious::Random {
 public:
  explicit Prng(uint64_t seed) : state_(seed) {}

  uint64_t next() {
    uint64_t mixed = state_ += 0x9E3779B97F4A7C15;
    mixed = (mixed ^ (mixed >> 30U)) * 0xBF58476D1CE4E5B9;
    mixed = (mixed ^ (mixed >> 27U)) * 0x94D049BB133111EB;
    return mixed ^ (mixed >> 31U);
  }
  uint32_t below(size_t bound) { return static_cast<uint32_t>(next() % bound); }
  bool one_in(size_t odds) { return below(odds) == 0; }
  template <class Items>
  auto& pick(Items& items) {
    return items[below(items.size())];
  }
  void fill(Bytes out) override {
    for (uint8_t& byte : out) byte = static_cast<uint8_t>(next());
  }

 private:
  uint64_t state_;
};

struct Rules {
  // Products of words stand in for X25519, which would otherwise take nearly all the time.
  bool toy_curve = false;
  // Nothing is encrypted, and only a tag that starts with 0xFF fails.
  bool clear_cipher = false;
  bool record_nonces = true;
  // A broken platform, to show that the checks notice.
  bool stuck_entropy = false;
  size_t enclave_bytes = size_t{8} << 20U;
};

// What all the enclaves and clients of one run share.
class World {
 public:
  explicit World(uint64_t seed, const Rules& rules = {});

  std::unique_ptr<crypto::Suite> make_suite();
  void note_nonce(ConstBytes key, const crypto::Nonce& nonce);
  void check_nonces();

  Rules rules;
  Prng prng;
  crypto::Key sealing_key{};
  crypto::Key door_key{};
  std::unique_ptr<crypto::Suite> suite;  // For the clients.

 private:
  std::vector<std::array<uint64_t, 6>> nonces_;
};

class SeededPlatform final : public platform::NativePlatform {
 public:
  SeededPlatform(World& world, HelperCalls* helper_calls)
      : NativePlatform(helper_calls), world_(&world) {}

  bool entropy(Bytes out) override;
  std::unique_ptr<crypto::Suite> make_suite(const Config&) override { return world_->make_suite(); }
  uint8_t* allocate(size_t bytes) override;
  void release(uint8_t* memory, size_t bytes) override;
  bool seal_key(const crypto::Key& key, SealedKey& sealed) override;
  bool unseal_key(const SealedKey& sealed, crypto::Key& key) override;

 private:
  World* world_;
};

}  // namespace teems::hostile
