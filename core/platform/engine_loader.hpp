// Untrusted: adds an engine that was compiled apart from the library to the native backend.
#pragma once

#include "enclave/registry.hpp"

namespace teems::platform {

// Such a library has its own copy of all the trusted code that it calls, and exports one function.
// That takes the marks for a tracker of secrets, and returns the library's engines.
using Mark = void (*)(const void* data, size_t size);
using EngineEntry = size_t (*)(Mark secret, Mark revealed, const Engine** first);

// Does nothing if the engine is registered already. Throws std::invalid_argument.
const Engine& load_engine(const char* path);

}  // namespace teems::platform
