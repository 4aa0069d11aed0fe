// Untrusted: the two plain routines that the benchmarks are measured against.
#pragma once

#include <cstddef>

namespace teems::bench {

// Both take 2^log_rows rows of 256 bytes in huge pages, and return this thread's CPU seconds.

// A recursive bitonic sort that moves whole rows at each comparison, in the CPU's widest vectors.
double time_textbook_sort(unsigned log_rows);
double time_copy(unsigned log_rows);

}  // namespace teems::bench
