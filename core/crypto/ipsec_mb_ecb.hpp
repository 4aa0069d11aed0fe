// Plain AES on whole blocks, which is in intel-ipsec-mb's static library, but not in its header.
#pragma once

#include <intel-ipsec-mb.h>

#include "crypto/providers.hpp"

using AesEcb = void(const void* in, const void* round_keys, void* out, uint64_t bytes);

extern "C" {
AesEcb aes_ecb_enc_128_avx, aes_ecb_enc_128_vaes_avx2;
AesEcb aes_ecb_dec_256_avx, aes_ecb_dec_256_vaes_avx2;
}

namespace teems::crypto {

struct Ecb {
  AesEcb* encrypt_128;
  AesEcb* decrypt_256;
};

// For a CPU with AVX2.
inline Ecb ecb_for([[maybe_unused]] uint32_t cpu_features) {
#if IMB_VERSION_NUM >= IMB_VERSION(1, 3, 0)
  if (has_all(cpu_features, kVaes)) return {aes_ecb_enc_128_vaes_avx2, aes_ecb_dec_256_vaes_avx2};
#endif
  return {aes_ecb_enc_128_avx, aes_ecb_dec_256_avx};
}

}  // namespace teems::crypto
