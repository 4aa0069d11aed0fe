// The innermost loop on rows, for any instruction set. A group's rows go through all of a step's
// layers in registers, one slice of their width after another.
#pragma once

#include "oblivious/kernel_parts.hpp"

namespace teems::oblivious {
namespace {

// Groups whose addresses are worked out, which leaves the registers to the loop that moves them.
struct RowBatch {
  static constexpr size_t kMostRows = 64;

  alignas(64) uint8_t* rows[kMostRows];
  alignas(64) uint8_t* fetches[kMostRows];  // Rows to prefetch, a few with each group.
  unsigned words[kMostRows / 2];
  size_t groups;
  size_t fetching;  // How many groups have rows to prefetch.
};

// Enough for a whole tile in the course of three steps.
constexpr size_t fetches_per_group(size_t rows) { return (rows + 2) / 3; }

// Swaps slices of rows under the switches of one word. This kind suits any CPU; each instruction
// set offers wider ones with the same members.
template <class Piece, class Lane>
class PlainSlices {
 public:
  using Slice = Piece;
  static constexpr size_t kAbreast = 1;  // How many slices of each row the registers hold.

  TEEMS_INLINE PlainSlices(unsigned word, unsigned rows) {
#pragma GCC unroll 12
    for (unsigned bit = 0; bit < kGroupSwitches; bit++) {
      if (!has_switch(rows, bit)) continue;
      auto mask = static_cast<uint32_t>(with_carries(0 - ((word >> bit) & 1U)));
      TEEMS_PIN("+r", mask);
      masks_[bit] = Slice{} | static_cast<Lane>(mask);
    }
  }
  static TEEMS_INLINE Slice load(const void* from) {
    Slice slice;
    __builtin_memcpy(&slice, from, sizeof slice);
    return slice;
  }
  static TEEMS_INLINE void store(void* to, Slice slice) {
    __builtin_memcpy(to, &slice, sizeof slice);
  }
  [[nodiscard]] TEEMS_INLINE Slice mask(unsigned bit) const { return masks_[bit]; }
  static TEEMS_INLINE void swap(Slice mask, Slice& a, Slice& b) {
    const Slice difference = (a ^ b) & mask;
    a ^= difference;
    b ^= difference;
  }

 private:
  Slice masks_[kGroupSwitches];
};
using Bytes16 = uint32_t __attribute__((vector_size(16)));
using Slices16 = PlainSlices<Bytes16, uint32_t>;
using Slices4 = PlainSlices<uint32_t, uint32_t>;
using Slices1 = PlainSlices<uint8_t, uint8_t>;

template <class Slices, size_t kAbreast, unsigned kRows, bool kUpward>
TEEMS_INLINE void switch_slices(Slices& switches, uint8_t* const* rows, size_t at) {
  using Slice = typename Slices::Slice;
  Slice slices[kRows * kAbreast];
  const auto address = [&](size_t i) __attribute__((always_inline)) {
    return rows[i / kAbreast] + at + i % kAbreast * sizeof(Slice);
  };
  const auto act = [&](unsigned a, unsigned b, unsigned bit) __attribute__((always_inline)) {
    const auto mask = switches.mask(bit);
#pragma GCC unroll 2
    for (size_t i = 0; i < kAbreast; i++) {
      Slices::swap(mask, slices[a * kAbreast + i], slices[b * kAbreast + i]);
    }
  };
#pragma GCC unroll 16
  for (size_t i = 0; i < kRows * kAbreast; i++) slices[i] = Slices::load(address(i));
  for_switches<kUpward ? 0 : 2, kRows>(act);
  for_switches<1, kRows>(act);
  for_switches<kUpward ? 2 : 0, kRows>(act);
  // The first row is stored last, because it also stands in for rows past the end.
#pragma GCC unroll 16
  for (size_t i = 1; i <= kRows * kAbreast; i++) {
    Slices::store(address(kRows * kAbreast - i), slices[kRows * kAbreast - i]);
  }
}

// Handles the bytes from `begin` to `end` of every row, in blocks of kBlock.
template <class Slices, size_t kBlock, unsigned kRows, bool kUpward>
__attribute__((noinline)) void switch_blocks(const RowBatch& batch, size_t begin, size_t end) {
  constexpr size_t kSliceBytes = sizeof(typename Slices::Slice);
  constexpr size_t kAbreast = kBlock >= kSliceBytes * Slices::kAbreast ? Slices::kAbreast : 1;
  for (size_t group = 0; group < batch.groups; group++) {
    Slices switches(batch.words[group], kRows);
    size_t block = begin;
    do {
      uint8_t* rows[kRows];
#pragma GCC unroll 8
      for (unsigned i = 0; i < kRows; i++) {
        uint8_t* row = batch.rows[group * kRows + i] + block;
        TEEMS_PIN("+r", row);  // Or the compiler keeps an address for each slice, on the stack.
        rows[i] = row;
      }
#pragma GCC unroll 8
      for (size_t at = 0; at < kBlock; at += kSliceBytes * kAbreast) {
        // Prefetches wait for one another, so they are spread among the work.
        constexpr size_t kFetches = fetches_per_group(kRows);
        if (kBlock >= 64 && at % 64 == 0 && group < batch.fetching) {
#pragma GCC unroll 3
          for (size_t i = 0; i < kFetches; i++) {
            const uint8_t* line = batch.fetches[group * kFetches + i] + block + at;
            __builtin_prefetch(line, 0, 2);
            if (kSliceBytes * kAbreast > 64) __builtin_prefetch(line + 64, 0, 2);
          }
        }
        switch_slices<Slices, kAbreast, kRows, kUpward>(switches, rows, at);
      }
      block += kBlock;
    } while (block != end);
  }
}

template <class Slices, size_t kBlock, unsigned kRows, bool kUpward>
TEEMS_INLINE void switch_whole_blocks(const RowBatch& batch, size_t& done, size_t width) {
  const size_t end = width / kBlock * kBlock;
  if (done != end) switch_blocks<Slices, kBlock, kRows, kUpward>(batch, done, end);
  done = end;
}

template <class Slices, unsigned kRows, bool kUpward>
void switch_batch(const RowBatch& batch, size_t width) {
  size_t done = 0;
  if constexpr (sizeof(typename Slices::Slice) > 16) {
    switch_whole_blocks<Slices, 256, kRows, kUpward>(batch, done, width);
  }
  switch_whole_blocks<Slices, 64, kRows, kUpward>(batch, done, width);
  switch_whole_blocks<Slices16, 16, kRows, kUpward>(batch, done, width);
  switch_whole_blocks<Slices4, 4, kRows, kUpward>(batch, done, width);
  switch_whole_blocks<Slices1, 1, kRows, kUpward>(batch, done, width);
}

}  // namespace
}  // namespace teems::oblivious
