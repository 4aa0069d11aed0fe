#include "crypto/crypto.hpp"

#include "crypto/providers.hpp"

namespace teems::crypto {

void Suite::seal_each(std::span<Box> boxes, const Nonce& nonce, size_t bytes) {
  for (Box& box : boxes) seal(*box.key, nonce, {}, {box.text, bytes}, box.text, box.text + bytes);
}

void Suite::open_each(std::span<Box> boxes, const Nonce& nonce, size_t bytes) {
  for (Box& box : boxes) {
    box.authentic = open(*box.key, nonce, {}, {box.text, bytes}, box.text, box.text + bytes);
  }
}

std::unique_ptr<Suite> make_suite(Provider provider, uint32_t cpu_features) {
  switch (provider) {
    case Provider::openssl:
      return make_openssl_suite();
    case Provider::ipsec_mb:
      return make_ipsec_mb_suite(cpu_features);
  }
  return nullptr;
}

}  // namespace teems::crypto
