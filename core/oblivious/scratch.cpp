#include "oblivious/scratch.hpp"

#include <algorithm>

#include "oblivious/oblivious.hpp"

namespace teems::oblivious {

// Rows move in place, so neither their width nor the threads add anything.
size_t scratch_bytes(size_t count, size_t /*width*/, size_t /*threads*/) {
  return std::max(
      {compact_scratch_bytes(count), shuffle_scratch_bytes(count), waksman_scratch_bytes(count)});
}

}  // namespace teems::oblivious
