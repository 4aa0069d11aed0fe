// The real ciphers, and a stand-in for MemorySanitizer, which cannot see into their libraries.
#include "audit/jobs.hpp"
#include "crypto/providers.hpp"
#include "enclave/wire.hpp"
#include "platform/cpu.hpp"
#include "platform/native.hpp"

namespace teems::audit {
namespace {

using crypto::Block;
using crypto::Key;
using crypto::Nonce;

// Not cryptography: it only makes each output depend on all inputs, so that taint passes through.
class Mixer {
 public:
  Mixer(std::initializer_list<ConstBytes> parts) {
    for (const ConstBytes part : parts) {
      for (const uint8_t byte : part) state_ = stirred(state_ + byte);
    }
  }

  uint8_t next() { return static_cast<uint8_t>(state_ = stirred(state_)); }

  template <class Array>
  Array take() {
    Array bytes;
    for (uint8_t& byte : bytes) byte = next();
    return bytes;
  }

 private:
  static uint64_t stirred(uint64_t word) {
    word = (word ^ (word << 29U)) * 0xD1342543DE82EF95 + 1;
    return word ^ (word >> 32U) ^ (word >> 47U);
  }

  uint64_t state_ = 0;
};

class StandInSuite final : public crypto::Suite {
 public:
  void seal(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out,
            uint8_t* tag) override {
    apply_stream({key, nonce}, in, out);
    store(tag, Mixer{key, nonce, associated, {out, in.size()}}.take<Block>());
    crypto::release_sealed({out, in.size()}, tag);
  }

  bool open(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out,
            const uint8_t* tag) override {
    const auto due = Mixer{key, nonce, associated, in}.take<Block>();
    apply_stream({key, nonce}, in, out);
    return crypto::release_verdict({out, in.size()}, due, tag);
  }

  void permute(const Key& key, Bytes blocks) override {
    for (size_t at = 0; at < blocks.size(); at += sizeof(Block)) {
      store(&blocks[at], Mixer{key, blocks.subspan(at, sizeof(Block))}.take<Block>());
    }
  }

  crypto::Digest sha256(ConstBytes data) override { return Mixer{data}.take<crypto::Digest>(); }

  Key x25519_public(const Key& secret) override { return crypto::release_public_key(secret); }

  bool x25519(const Key& secret, const Key& point, Key& shared) override {
    for (size_t i = 0; i < shared.size(); i++) shared[i] = secret[i] ^ point[i];
    mark_secret(shared.data(), shared.size());
    return true;
  }

 private:
  static void apply_stream(Mixer stream, ConstBytes in, uint8_t* out) {
    for (size_t i = 0; i < in.size(); i++) out[i] = in[i] ^ stream.next();
  }
};

Key fresh_seed() {
  Key seed{};
  require(platform::NativePlatform().entropy(seed), "the system gave no entropy");
  return seed;
}

}  // namespace

uint32_t Paths::cpu_features() const {
  uint32_t features = platform::cpu_features();
  if (simd < oblivious::Simd::avx512) features &= ~uint32_t{crypto::kAvx512};
  if (simd < oblivious::Simd::avx2) features &= ~uint32_t{crypto::kAvx2};
  return features;
}

std::unique_ptr<crypto::Suite> make_suite(Paths paths) {
  if (paths.provider == kStandInProvider) return std::make_unique<StandInSuite>();
  auto suite =
      crypto::make_suite(static_cast<crypto::Provider>(paths.provider), paths.cpu_features());
  require(suite != nullptr, "this build or CPU lacks the crypto provider");
  return suite;
}

Secrets::Secrets(Paths paths) : suite(make_suite(paths)), random(*suite, fresh_seed()) {}

}  // namespace teems::audit
