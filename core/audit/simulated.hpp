// Runs the audit's fleets in the signed enclave, under Intel's simulator.
#pragma once

#include "platform/backend.hpp"

namespace teems::audit {

// For all later fleets. The offsets in the image are those of its two empty marks, which are sent
// to the driver's own.
void choose_simulated(const char* runtime, const char* image, size_t mark_secret_at,
                      size_t mark_public_at);

// Null unless one was chosen. Tells where its code starts, and where the driver's does.
std::unique_ptr<platform::Backend> load_simulated(size_t threads);

}  // namespace teems::audit
