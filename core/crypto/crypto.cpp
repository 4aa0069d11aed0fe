#include "crypto/crypto.hpp"

#include "crypto/providers.hpp"

namespace teems::crypto {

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
