// Keeps the values that enclaves declassify while they compute an epoch. For one thread only.
#pragma once

#include "oblivious/secret.hpp"

namespace teems::audit {

// From now on they go on a tape that this process shares with its later copies. A copy that finds
// values there takes those in place of its own, and so differs from the first in its secrets alone.
void keep_releases();
// Tells those since the last call, and clears the tape.
void tell_releases();

// Only what is released while one of these exists is kept.
class Computing {
 public:
  explicit Computing(bool wanted);
  Computing(const Computing&) = delete;
  Computing& operator=(const Computing&) = delete;
  ~Computing();
};

void note_release(const void* data, size_t size);

}  // namespace teems::audit
