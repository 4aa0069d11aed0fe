#include "platform/cpu.hpp"

#include <cstdlib>
#include <stdexcept>
#include <string>

namespace teems::platform {
namespace {

const char* environment(const char* variable) {
  return std::getenv(variable);  // NOLINT(concurrency-mt-unsafe): under the GIL.
}

template <class Choice>
Choice choose(const char* setting, const char* wanted, const std::vector<Choice>& available) {
  if (wanted == nullptr || *wanted == '\0') return available.front();
  std::string names;
  for (const Choice choice : available) {
    if (std::string(wanted) == name_of(choice)) return choice;
    names.append(names.empty() ? "" : ", ").append(name_of(choice));
  }
  throw std::invalid_argument(std::string(setting) + "=" + wanted +
                              " cannot run with this CPU and build; choose from " + names);
}

}  // namespace

uint32_t cpu_features() {
  uint32_t features = 0;
#ifdef __x86_64__
  if (__builtin_cpu_supports("aes") && __builtin_cpu_supports("pclmul") &&
      __builtin_cpu_supports("sse4.2")) {
    features |= crypto::kAesNi;
  }
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2")) features |= crypto::kAvx2;
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl")) {
    features |= crypto::kAvx512;
  }
  // Every CPU with this also has VAES, which older compilers cannot ask for.
  if (__builtin_cpu_supports("vpclmulqdq")) features |= crypto::kVaes;
#endif
  return features;
}

std::vector<oblivious::Simd> available_simd() {
  std::vector<oblivious::Simd> paths;
  if ((cpu_features() & crypto::kAvx512) != 0) paths.push_back(oblivious::Simd::avx512);
  if ((cpu_features() & crypto::kAvx2) != 0) paths.push_back(oblivious::Simd::avx2);
  paths.push_back(oblivious::Simd::portable);
  return paths;
}

std::vector<crypto::Provider> available_crypto() {
  std::vector<crypto::Provider> providers;
  for (const auto provider : {crypto::Provider::ipsec_mb, crypto::Provider::openssl}) {
    if (crypto::make_suite(provider, cpu_features())) providers.push_back(provider);
  }
  return providers;
}

const char* name_of(oblivious::Simd simd) {
  if (simd == oblivious::Simd::avx512) return "avx512";
  return simd == oblivious::Simd::avx2 ? "avx2" : "portable";
}

const char* name_of(crypto::Provider provider) {
  return provider == crypto::Provider::ipsec_mb ? "ipsec-mb" : "openssl";
}

oblivious::Simd simd_named(const char* setting, const char* name) {
  return choose(setting, name, available_simd());
}
crypto::Provider crypto_named(const char* setting, const char* name) {
  return choose(setting, name, available_crypto());
}

oblivious::Simd chosen_simd() { return simd_named("TEEMS_SIMD", environment("TEEMS_SIMD")); }
crypto::Provider chosen_crypto() {
  return crypto_named("TEEMS_CRYPTO", environment("TEEMS_CRYPTO"));
}

}  // namespace teems::platform
