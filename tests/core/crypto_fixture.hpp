// Runs a test on every provider, and on every family of entry points, that this CPU has.
#pragma once

#include <gtest/gtest.h>

#include <array>
#include <numeric>
#include <string>
#include <vector>

#include "crypto/crypto.hpp"
#include "platform/cpu.hpp"

namespace teems::crypto {

struct Path {
  const char* name;
  Provider provider;
  uint32_t features;
};

inline std::vector<Path> available_paths() {
  std::vector<Path> paths;
  for (const Path& path :
       {Path{"openssl", Provider::openssl, 0}, Path{"ipsec_mb_sse", Provider::ipsec_mb, kAesNi},
        Path{"ipsec_mb_avx2", Provider::ipsec_mb, kAesNi | kAvx2},
        Path{"ipsec_mb_vaes_avx2", Provider::ipsec_mb, kAesNi | kAvx2 | kVaes},
        Path{"ipsec_mb_vaes", Provider::ipsec_mb, kAesNi | kAvx2 | kAvx512 | kVaes}}) {
    const bool cpu_has_it = (platform::cpu_features() & path.features) == path.features;
    if (cpu_has_it && make_suite(path.provider, path.features)) paths.push_back(path);
  }
  return paths;
}

inline std::ostream& operator<<(std::ostream& stream, const Path& path) {
  return stream << path.name;
}

class OnEveryPath : public testing::TestWithParam<Path> {
 protected:
  Suite& suite() { return *suite_; }

 private:
  std::unique_ptr<Suite> suite_ = make_suite(GetParam().provider, GetParam().features);
};

// The bytes first, first + 1, and so on.
inline std::vector<uint8_t> counting(uint8_t first, size_t size) {
  std::vector<uint8_t> bytes(size);
  std::iota(bytes.begin(), bytes.end(), first);
  return bytes;
}

template <class Array>
Array counting(uint8_t first) {
  Array bytes{};
  std::iota(bytes.begin(), bytes.end(), first);
  return bytes;
}

inline std::string hex(ConstBytes bytes) {
  constexpr std::string_view kDigits = "0123456789abcdef";
  std::string text;
  for (const uint8_t byte : bytes) text.append({kDigits[byte / 16], kDigits[byte % 16]});
  return text;
}

// The ciphertext, then the tag.
inline std::vector<uint8_t> sealed(Suite& suite, ConstBytes key, const Nonce& nonce,
                                   ConstBytes associated, ConstBytes text) {
  std::vector<uint8_t> box(text.size() + kTagBytes);
  suite.seal(key, nonce, associated, text, box.data(), &box[text.size()]);
  return box;
}

}  // namespace teems::crypto
