// Typed columns of a table, and the passes that read them in order. Each routine reveals only the
// number of rows and the columns' types and places.
#pragma once

#include <algorithm>

#include "oblivious/oblivious.hpp"

namespace teems::oblivious {

// A float is missing if it is a NaN, and a time if it is the lowest signed number.
enum class ColumnType : uint8_t { unsigned_integer, signed_integer, floating, time };

// One little-endian value of 1, 2, 4 or 8 bytes in each row. Floats have at least 2, and times 8.
struct Column {
  uint8_t* data;
  ptrdiff_t stride;
  size_t bytes;
  ColumnType type;

  [[nodiscard]] unsigned bits() const { return static_cast<unsigned>(8 * bytes); }
  [[nodiscard]] uint8_t* at(size_t row) const {
    return data + static_cast<ptrdiff_t>(row) * stride;
  }
  [[nodiscard]] SecretWord load(size_t row) const;

  [[nodiscard]] SecretBit is_missing(SecretWord value) const;
  // An unsigned number of as many bits, in the values' order. The two zeros of a float are equal,
  // and so are all missing values, which come last.
  [[nodiscard]] SecretWord ordinal(SecretWord value) const;
};

using Columns = std::span<const Column>;

// Sets starts[i] to 1 for the first row and each that differs from the one before, and else to 0.
void find_starts(const Machine& machine, Columns keys, Bytes starts);

// All skip missing values. With nothing left, a sum or count is 0 and the others are missing.
// There is no mean, because a division's time depends on its operands.
enum class Aggregate : uint8_t { sum, count, min, max, first, last };

// Writes for each row the aggregate of its segment up to and including it. A sum or count takes 8
// bytes, and the others those of a value. Floats of 2 bytes have no sum.
void scan_column(const Machine& machine, Aggregate aggregate, const Column& values,
                 ConstBytes starts, const Column& results);

// Calls body(begin, end) on consecutive pieces, one at a time. Between them, workers that serve an
// impatient caller can stop.
template <class Body>
void in_order(Workers& workers, size_t count, size_t grain, const Body& body) {
  for (size_t begin = 0; begin < count; begin += grain) {
    workers.for_each(1, [&](size_t, size_t) { body(begin, std::min(begin + grain, count)); });
  }
}

}  // namespace teems::oblivious
