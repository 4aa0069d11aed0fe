// The taint tracker that this program runs under: MemorySanitizer if it was built with it, and
// otherwise valgrind. Both take a secret for an undefined value.
#pragma once

#include "oblivious/secret.hpp"

namespace teems::audit {

// Makes the tracker report any byte that is tainted.
void expect_public(ConstBytes bytes);

// Whether every byte has a tainted bit. False under no tracker.
bool is_secret(ConstBytes bytes);

// The counts are written at exit, by code that the tracker cannot follow.
void stop_tracking();

}  // namespace teems::audit
