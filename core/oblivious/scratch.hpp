// What each family of routines takes from Machine::scratch. None falls as the count rises.
#pragma once

#include <cstddef>

namespace teems::oblivious {

size_t compact_scratch_bytes(size_t count);  // Enough for expand and rewind too.
size_t shuffle_scratch_bytes(size_t count);
size_t waksman_scratch_bytes(size_t count);

}  // namespace teems::oblivious
