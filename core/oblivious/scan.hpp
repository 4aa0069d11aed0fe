// Segmented scans. A segment runs from an item whose `starts` byte is not zero to just before the
// next such item. Each routine reveals only counts and widths, and takes no scratch memory.
#pragma once

#include "oblivious/oblivious.hpp"

namespace teems::oblivious {

// On unsigned words. A sum wraps around, and `copy` repeats a segment's first value.
enum class Scan : uint8_t { sum, min, max, copy };

// The result for a stretch of one segment, from the results for its two parts.
inline SecretWord combine(Scan kind, SecretWord earlier, SecretWord later) {
  if (kind == Scan::sum) return earlier + later;
  if (kind == Scan::min) return select(less(later, earlier), later, earlier);
  if (kind == Scan::max) return select(less(earlier, later), later, earlier);
  return earlier;
}

// Reads and writes all the bytes either way. The two must not overlap.
void copy_if(SecretBit condition, ConstBytes from, uint8_t* to);

// Sets starts[i] to 1 for the first key and each that differs from the one before, and else to 0.
void find_starts(const Machine& machine, Keys keys, Bytes starts);

// Replaces each value by the result for its segment up to and including it.
void scan(const Machine& machine, Scan kind, std::span<SecretWord> values, ConstBytes starts);

// Continues a segment that began elsewhere and had reached `carry`: combines that into the scanned
// values before the first start. If starts[0] is not zero, there are none.
void carry_into(Scan kind, SecretWord carry, std::span<SecretWord> values, ConstBytes starts);

// Scan::copy for whole rows: each becomes the first of its segment.
void copy_first_rows(const Machine& machine, Rows rows, ConstBytes starts);

}  // namespace teems::oblivious
