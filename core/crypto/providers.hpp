// The providers behind make_suite. A build defines TEEMS_WITH_OPENSSL, TEEMS_WITH_IPSEC_MB or both.
#pragma once

#include "crypto/crypto.hpp"

namespace teems::crypto {

// Each is null where the build lacks its libraries or the CPU cannot run them.
std::unique_ptr<Suite> make_openssl_suite();
std::unique_ptr<Suite> make_ipsec_mb_suite(uint32_t cpu_features);

inline bool has_all(uint32_t features, uint32_t wanted) { return (features & wanted) == wanted; }

inline bool release_verdict(ConstBytes plaintext, const Block& expected, const uint8_t* tag) {
  mark_secret(plaintext.data(), plaintext.size());
  return declassify(equal_bytes(expected, {tag, kTagBytes}),
                    "whoever supplied a ciphertext knows whether it is authentic");
}

inline void release_sealed(ConstBytes ciphertext, const uint8_t* tag) {
  declassify(ciphertext, "a ciphertext hides its plaintext");
  declassify({tag, kTagBytes}, "a tag hides its key and plaintext");
}

inline Key release_public_key(Key key) {
  declassify(key, "a public key hides its secret");
  return key;
}

}  // namespace teems::crypto
