// Untrusted: what this CPU offers, and what the environment asks for.
#pragma once

#include <cstdint>
#include <vector>

#include "crypto/crypto.hpp"
#include "oblivious/oblivious.hpp"

namespace teems::platform {

// A set of crypto::CpuFeature.
uint32_t cpu_features();

// What can run here, best first.
std::vector<oblivious::Simd> available_simd();
std::vector<crypto::Provider> available_crypto();

const char* name_of(oblivious::Simd simd);
const char* name_of(crypto::Provider provider);

// The best if `name` is null or empty. For one that is unknown or cannot run here, throws a
// std::invalid_argument that names the setting.
oblivious::Simd simd_named(const char* setting, const char* name);
crypto::Provider crypto_named(const char* setting, const char* name);

// Those that TEEMS_SIMD and TEEMS_CRYPTO name; read at every call.
oblivious::Simd chosen_simd();
crypto::Provider chosen_crypto();

}  // namespace teems::platform
