// AES-GCM from intel-ipsec-mb and the rest from BearSSL. Both are entered by named implementation,
// past their selectors, which would run cpuid: that faults inside an enclave.
#include "crypto/providers.hpp"

#ifdef TEEMS_WITH_IPSEC_MB

#include <bearssl.h>
#include <intel-ipsec-mb.h>

#include <algorithm>
#include <cstring>
#include <type_traits>

#include "crypto/batched_gcm.hpp"
#include "crypto/ipsec_mb_ecb.hpp"

using GcmPrecompute = std::remove_pointer_t<aes_gcm_precomp_t>;
using GcmCipher = std::remove_pointer_t<aes_gcm_enc_dec_t>;

// In the static library, but not in its header.
extern "C" {
GcmPrecompute aes_gcm_precomp_128_vaes_avx512, aes_gcm_precomp_256_vaes_avx512;
GcmCipher aes_gcm_enc_128_vaes_avx512, aes_gcm_enc_256_vaes_avx512;
GcmCipher aes_gcm_dec_128_vaes_avx512, aes_gcm_dec_256_vaes_avx512;
}

namespace teems::crypto {
namespace {

// The library's one-call key set-up would link every family and key size into an enclave.
struct Gcm {
  void (*expand_key)(const void* key, void* round_keys);
  GcmPrecompute* precompute_hash_keys;
  GcmCipher* encrypt;
  GcmCipher* decrypt;
};

struct GcmFamily {
  Gcm aes128;
  Gcm aes256;
};

constexpr GcmFamily kSseFamily = {
    {aes_keyexp_128_enc_sse, aes_gcm_precomp_128_sse, aes_gcm_enc_128_sse, aes_gcm_dec_128_sse},
    {aes_keyexp_256_enc_sse, aes_gcm_precomp_256_sse, aes_gcm_enc_256_sse, aes_gcm_dec_256_sse}};
// Also for AVX-512 without VAES, whose own entry points are no faster at any length.
constexpr GcmFamily kAvx2Family = {{aes_keyexp_128_enc_avx2, aes_gcm_precomp_128_avx_gen4,
                                    aes_gcm_enc_128_avx_gen4, aes_gcm_dec_128_avx_gen4},
                                   {aes_keyexp_256_enc_avx2, aes_gcm_precomp_256_avx_gen4,
                                    aes_gcm_enc_256_avx_gen4, aes_gcm_dec_256_avx_gen4}};
constexpr GcmFamily kVaesFamily = {{aes_keyexp_128_enc_avx2, aes_gcm_precomp_128_vaes_avx512,
                                    aes_gcm_enc_128_vaes_avx512, aes_gcm_dec_128_vaes_avx512},
                                   {aes_keyexp_256_enc_avx2, aes_gcm_precomp_256_vaes_avx512,
                                    aes_gcm_enc_256_vaes_avx512, aes_gcm_dec_256_vaes_avx512}};

// VAES sets a key up with 48 powers of the hash key instead of 8; a shorter text cannot repay that.
constexpr size_t kLongTextBytes = 256;
constexpr size_t kPermuteChunkBytes = 2048;

class IpsecMbSuite final : public Suite {
 public:
  explicit IpsecMbSuite(uint32_t features)
      : batched_(features),
        decrypt_blocks_(has_all(features, kAvx2) ? ecb_for(features).decrypt_256 : nullptr),
        for_short_(has_all(features, kAvx2) ? &kAvx2Family : &kSseFamily),
        for_long_(has_all(features, kAvx512 | kVaes) ? &kVaesFamily : for_short_) {}

  void seal(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out,
            uint8_t* tag) override {
    prepare(key, in.size())
        .encrypt(&schedule_, &context_, out, in.data(), in.size(), nonce.data(), associated.data(),
                 associated.size(), tag, kTagBytes);
    release_sealed({out, in.size()}, tag);
  }

  bool open(ConstBytes key, const Nonce& nonce, ConstBytes associated, ConstBytes in, uint8_t* out,
            const uint8_t* tag) override {
    Block expected{};
    prepare(key, in.size())
        .decrypt(&schedule_, &context_, out, in.data(), in.size(), nonce.data(), associated.data(),
                 associated.size(), expected.data(), kTagBytes);
    return release_verdict({out, in.size()}, expected, tag);
  }

  void seal_each(std::span<Box> boxes, const Nonce& nonce, size_t bytes) override {
    if (!batched_.suits(bytes)) return Suite::seal_each(boxes, nonce, bytes);
    batched_.seal(boxes, nonce, bytes);
  }

  void open_each(std::span<Box> boxes, const Nonce& nonce, size_t bytes) override {
    if (!batched_.suits(bytes)) return Suite::open_each(boxes, nonce, bytes);
    batched_.open(boxes, nonce, bytes);
  }

  void permute(const Key& key, Bytes blocks) override {
    if (decrypt_blocks_ != nullptr) {
      alignas(16) std::array<std::array<Block, 15>, 2> round_keys;
      aes_keyexp_256_avx2(key.data(), &round_keys[0], &round_keys[1]);
      return decrypt_blocks_(blocks.data(), &round_keys[1], blocks.data(), blocks.size());
    }
    // BearSSL has no ECB, but its CBC decryption is ECB plus an XOR with the previous input block.
    br_aes_x86ni_cbcdec_keys schedule;
    br_aes_x86ni_cbcdec_init(&schedule, key.data(), key.size());
    std::array<uint8_t, kPermuteChunkBytes> input;
    for (size_t start = 0; start < blocks.size(); start += input.size()) {
      const Bytes chunk = blocks.subspan(start, std::min(input.size(), blocks.size() - start));
      std::memcpy(input.data(), chunk.data(), chunk.size());
      Block zero_iv{};
      br_aes_x86ni_cbcdec_run(&schedule, zero_iv.data(), chunk.data(), chunk.size());
      for (size_t i = sizeof(Block); i < chunk.size(); i++) chunk[i] ^= input[i - sizeof(Block)];
    }
  }

  Digest sha256(ConstBytes data) override {
    br_sha256_context context;
    br_sha256_init(&context);
    br_sha256_update(&context, data.data(), data.size());
    Digest digest{};
    br_sha256_out(&context, digest.data());
    return digest;
  }

  Key x25519_public(const Key& secret) override {
    Key point{};
    br_ec_c25519_m31.mulgen(point.data(), secret.data(), secret.size(), BR_EC_curve25519);
    return release_public_key(point);
  }

  bool x25519(const Key& secret, const Key& point, Key& shared) override {
    Key product = point;
    br_ec_c25519_m31.mul(product.data(), product.size(), secret.data(), secret.size(),
                         BR_EC_curve25519);
    shared = product;
    mark_secret(shared.data(), shared.size());
    return declassify(!equal_bytes(shared, Key{}), "the public point alone decides a zero product");
  }

 private:
  const Gcm& prepare(ConstBytes key, size_t text_bytes) {
    const GcmFamily& family = text_bytes < kLongTextBytes ? *for_short_ : *for_long_;
    const Gcm& gcm = key.size() == sizeof(Key) ? family.aes256 : family.aes128;
    gcm.expand_key(key.data(), schedule_.expanded_keys);
    gcm.precompute_hash_keys(&schedule_);
    return gcm;
  }

  BatchedGcm batched_;
  AesEcb* decrypt_blocks_;
  alignas(64) gcm_key_data schedule_{};
  gcm_context_data context_{};
  const GcmFamily* for_short_;
  const GcmFamily* for_long_;
};

}  // namespace

std::unique_ptr<Suite> make_ipsec_mb_suite(uint32_t cpu_features) {
  if (!has_all(cpu_features, kAesNi)) return nullptr;
  return std::make_unique<IpsecMbSuite>(cpu_features);
}

}  // namespace teems::crypto

#else

std::unique_ptr<teems::crypto::Suite> teems::crypto::make_ipsec_mb_suite(uint32_t /*features*/) {
  return nullptr;
}

#endif
