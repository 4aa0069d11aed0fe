#include "world.hpp"

#include <sanitizer/asan_interface.h>

#include <bit>

#include "platform/cpu.hpp"

namespace teems::hostile {
namespace {

using Words = std::array<uint64_t, 4>;

// The factor is made odd, so that no bit of the point is lost.
crypto::Key multiply(const crypto::Key& secret, Words point) {
  const auto factors = load<Words>(secret.data());
  for (size_t i = 0; i < point.size(); i++) point[i] *= factors[i] | 1U;
  return load<crypto::Key>(bytes_of(point).data());
}

std::unique_ptr<crypto::Suite> fastest_suite() {
  static const crypto::Provider provider = platform::chosen_crypto();
  static const uint32_t features = platform::cpu_features();
  return crypto::make_suite(provider, features);
}

class WatchedSuite final : public crypto::Suite {
 public:
  explicit WatchedSuite(World& world) : world_(&world) {}

  void seal(ConstBytes key, const crypto::Nonce& nonce, ConstBytes associated, ConstBytes in,
            uint8_t* out, uint8_t* tag) override {
    if (world_->rules.record_nonces) world_->note_nonce(key, nonce);
    if (world_->rules.clear_cipher) {
      if (!in.empty()) std::memmove(out, in.data(), in.size());
      store(tag, crypto::Block{});
    } else {
      real_->seal(key, nonce, associated, in, out, tag);
    }
  }

  bool open(ConstBytes key, const crypto::Nonce& nonce, ConstBytes associated, ConstBytes in,
            uint8_t* out, const uint8_t* tag) override {
    if (!world_->rules.clear_cipher) return real_->open(key, nonce, associated, in, out, tag);
    if (!in.empty()) std::memmove(out, in.data(), in.size());
    return copy_in<crypto::Block>(tag)[0] != 0xFF;
  }

  void permute(const crypto::Key& key, Bytes blocks) override { real_->permute(key, blocks); }
  crypto::Digest sha256(ConstBytes data) override { return real_->sha256(data); }

  crypto::Key x25519_public(const crypto::Key& secret) override {
    return world_->rules.toy_curve ? multiply(secret, {9, 9, 9, 9}) : real_->x25519_public(secret);
  }

  bool x25519(const crypto::Key& secret, const crypto::Key& point, crypto::Key& shared) override {
    if (!world_->rules.toy_curve) return real_->x25519(secret, point, shared);
    shared = multiply(secret, load<Words>(point.data()));
    return shared != crypto::Key{};
  }

 private:
  World* world_;
  std::unique_ptr<crypto::Suite> real_ = fastest_suite();
};

// Blocks by the logarithm of their size. Fresh pages would cost more than a small fleet's epochs.
std::array<std::vector<uint8_t*>, 64>& spare_blocks() {
  static auto* const spares = new std::array<std::vector<uint8_t*>, 64>;
  return *spares;
}

}  // namespace

World::World(uint64_t seed, const Rules& rules) : rules(rules), prng(seed), suite(make_suite()) {
  prng.fill(sealing_key);
  prng.fill(door_key);
}

std::unique_ptr<crypto::Suite> World::make_suite() { return std::make_unique<WatchedSuite>(*this); }

void World::note_nonce(ConstBytes key, const crypto::Nonce& nonce) {
  auto& entry = nonces_.emplace_back();
  std::memcpy(entry.data(), key.data(), key.size());
  std::memcpy(&entry[4], nonce.data(), nonce.size());
}

void World::check_nonces() {
  std::sort(nonces_.begin(), nonces_.end());
  require(std::adjacent_find(nonces_.begin(), nonces_.end()) == nonces_.end(),
          "a key was used twice with one nonce");
}

bool SeededPlatform::entropy(Bytes out) {
  Prng stuck(0);
  (world_->rules.stuck_entropy ? stuck : world_->prng).fill(out);
  return true;
}

uint8_t* SeededPlatform::allocate(size_t bytes) {
  if (bytes > world_->rules.enclave_bytes) return nullptr;
  const size_t size_class = std::bit_width(bytes);
  auto& spares = spare_blocks()[size_class];
  if (spares.empty()) {
    spares.push_back(static_cast<uint8_t*>(std::aligned_alloc(64, size_t{1} << size_class)));
  }
  uint8_t* block = spares.back();
  spares.pop_back();
  ASAN_UNPOISON_MEMORY_REGION(block, bytes);
  std::memset(block, 0, bytes);
  return block;
}

void SeededPlatform::release(uint8_t* memory, size_t bytes) {
  ASAN_POISON_MEMORY_REGION(memory, bytes);
  spare_blocks()[std::bit_width(bytes)].push_back(memory);
}

// As on SGX, a blob opens only where it was sealed. Its nonce comes first.
bool SeededPlatform::seal_key(const crypto::Key& key, SealedKey& sealed) {
  crypto::Nonce nonce;
  world_->prng.fill(nonce);
  store(sealed.data(), nonce);
  uint8_t* body = &sealed[sizeof nonce];
  world_->suite->seal(world_->sealing_key, nonce, {}, key, body, body + key.size());
  return true;
}

bool SeededPlatform::unseal_key(const SealedKey& sealed, crypto::Key& key) {
  const uint8_t* body = &sealed[sizeof(crypto::Nonce)];
  return world_->suite->open(world_->sealing_key, load<crypto::Nonce>(sealed.data()), {},
                             {body, key.size()}, key.data(), body + key.size());
}

}  // namespace teems::hostile
