// One step of a network on rows, for any instruction set. A group's rows go through all the step's
// layers in registers, one slice of their width after another.
#pragma once

#include "oblivious/kernel_parts.hpp"

namespace teems::oblivious {
namespace {

// Slices that any CPU can swap. Each instruction set offers wider ones with the same three members.
template <class Slice, class Lane>
struct PlainSlices {
  static TEEMS_INLINE Slice load(const void* from) {
    Slice slice;
    __builtin_memcpy(&slice, from, sizeof slice);
    return slice;
  }
  static TEEMS_INLINE void store(void* to, Slice slice) {
    __builtin_memcpy(to, &slice, sizeof slice);
  }
  static TEEMS_INLINE void swap_slices(const uint32_t* mask, Slice& a, Slice& b) {
    const Slice difference = (a ^ b) & static_cast<Lane>(*mask);
    a ^= difference;
    b ^= difference;
  }
};
using Bytes16 = uint32_t __attribute__((vector_size(16)));
using Slices16 = PlainSlices<Bytes16, uint32_t>;
using Slices4 = PlainSlices<uint32_t, uint32_t>;
using Slices1 = PlainSlices<uint8_t, uint8_t>;

// Handles whole slices from byte `at` on, and returns where they end.
template <class Slices, unsigned kRows, bool kUpward>
TEEMS_INLINE size_t switch_slices(uint8_t* const* rows, const uint32_t* masks, size_t at,
                                  size_t width) {
  using Slice = decltype(Slices::load(nullptr));
  for (; at + sizeof(Slice) <= width; at += sizeof(Slice)) {
    Slice slices[kRows];
#pragma GCC unroll 8
    for (unsigned i = 0; i < kRows; i++) slices[i] = Slices::load(rows[i] + at);
    const auto act = [&](unsigned a, unsigned b, unsigned bit) __attribute__((always_inline)) {
      Slices::swap_slices(masks + bit, slices[a], slices[b]);
    };
    for_switches<kUpward ? 0 : 2, kRows>(act);
    for_switches<1, kRows>(act);
    for_switches<kUpward ? 2 : 0, kRows>(act);
    // The first row is stored last, because it also stands in for rows past the end.
#pragma GCC unroll 8
    for (unsigned i = 1; i <= kRows; i++) Slices::store(rows[kRows - i] + at, slices[kRows - i]);
  }
  return at;
}

template <unsigned kRows, bool kUpward>
__attribute__((noinline)) void switch_tails(uint8_t* const* rows, const uint32_t* masks, size_t at,
                                            size_t width) {
  at = switch_slices<Slices16, kRows, kUpward>(rows, masks, at, width);
  at = switch_slices<Slices4, kRows, kUpward>(rows, masks, at, width);
  switch_slices<Slices1, kRows, kUpward>(rows, masks, at, width);
}

template <class Isa, unsigned kRows, bool kUpward>
TEEMS_INLINE void switch_group(uint8_t* const* rows, unsigned word, size_t width) {
  alignas(64) uint32_t masks[16];
  Isa::spread_bits(word, masks);
  // The masks stay in memory, where the compiler cannot tell that each is all ones or all zeros.
  asm volatile("" : : "r"(masks) : "memory");
  const size_t done = switch_slices<Isa, kRows, kUpward>(rows, masks, 0, width);
  if (done == width) [[likely]]
    return;
  uint8_t* copy[kRows];  // Lets `rows` live in registers.
  for (unsigned i = 0; i < kRows; i++) copy[i] = rows[i];
  switch_tails<kRows, kUpward>(copy, masks, done, width);
}

TEEMS_INLINE size_t skewed(const Skew& skew, size_t index) {
  const size_t block = index >> skew.bits;
  return index ^ skew.hash[0][block & 255U] ^ skew.hash[1][(block >> 8U) & 255U];
}

TEEMS_INLINE uint8_t* row_at(const RowJob& job, size_t place) {
  return job.first + static_cast<ptrdiff_t>(place) * job.stride;
}

TEEMS_INLINE uint8_t* find_row(const RowJob& job, size_t index) {
  return row_at(job, index < job.skew->count ? skewed(*job.skew, index) : index);
}

TEEMS_INLINE void fetch_ahead(const RowJob& job, Lookahead& ahead, size_t rows_done) {
  ahead.credit += rows_done * ahead.rate;
  for (; ahead.credit >= 256 && ahead.rows_left != 0; ahead.credit -= 256, ahead.rows_left--) {
    const size_t index = ahead.tile.base | ahead.offset;
    ahead.offset = next_subset(ahead.offset, ahead.tile.bits);
    if (index >= job.count) continue;
    const uint8_t* row = find_row(job, index);
    for (size_t at = 0; at < job.width; at += 64) __builtin_prefetch(row + at, 0, 2);
  }
}

TEEMS_INLINE unsigned word_for(const RowJob& job, const Step& step, size_t first) {
  // A step with fewer than three layers works on parts of a group, each with its share of the word.
  const size_t place_in_group = (first >> step.shift) % kGroupItems;
  return job.switches[step.first_word + group_of(first, step.shift)] >> (place_in_group / 2);
}

// For the groups near the end, where rows may be missing or not skewed.
template <class Isa, unsigned kRows, bool kUpward>
__attribute__((noinline)) void switch_last_group(const RowJob& job, const Step& step,
                                                 size_t first) {
  if constexpr (kRows > 2) {
    if (first + (size_t{kRows / 2} << step.shift) >= job.count) {
      return switch_last_group<Isa, kRows / 2, kUpward>(job, step, first);
    }
  }
  uint8_t* rows[kRows];
#pragma GCC unroll 8
  for (size_t i = 0; i < kRows; i++) {
    const size_t index = first + (i << step.shift);
    rows[i] = find_row(job, index < job.count ? index : first);
  }
  switch_group<Isa, kRows, kUpward>(rows, word_for(job, step, first), job.width);
}

template <class Isa, unsigned kRows, bool kUpward>
void step_rows_by(const RowJob& shared_job, const Step& shared_step, Tile tile, Lookahead& ahead) {
  const RowJob job = shared_job;  // Copies, which no store to a row can alias.
  const Step step = shared_step;
  const size_t group_bits = size_t{kRows - 1} << step.shift;
  const size_t others = tile.bits & ~group_bits;
  const size_t regular = job.skew->count != 0 ? job.skew->count : job.count;
  const size_t backwards = job.stride < 0 ? others : 0;  // Addresses should rise.
  size_t apart[kRows];
  for (size_t i = 0; i < kRows; i++) apart[i] = skewed(*job.skew, i << step.shift);
  size_t offset = 0;
  do {
    const size_t first = tile.base | (offset ^ backwards);
    if ((first | group_bits) < regular) [[likely]] {
      const size_t place = skewed(*job.skew, first);
      uint8_t* rows[kRows];
#pragma GCC unroll 8
      for (size_t i = 0; i < kRows; i++) rows[i] = row_at(job, place ^ apart[i]);
      switch_group<Isa, kRows, kUpward>(rows, word_for(job, step, first), job.width);
    } else if (first + (size_t{1} << step.shift) < job.count) {
      switch_last_group<Isa, kRows, kUpward>(shared_job, shared_step, first);
    }
    if (ahead.rows_left != 0) fetch_ahead(job, ahead, kRows);
    offset = next_subset(offset, others);
  } while (offset != 0);
}

template <class Isa>
void step_rows(const RowJob& job, const Step& step, Tile tile, Lookahead& ahead) {
  if (step.layers == 1) return step_rows_by<Isa, 2, false>(job, step, tile, ahead);
  if (step.layers == 3) {
    return step.upward ? step_rows_by<Isa, 4, true>(job, step, tile, ahead)
                       : step_rows_by<Isa, 4, false>(job, step, tile, ahead);
  }
  return step.upward ? step_rows_by<Isa, 8, true>(job, step, tile, ahead)
                     : step_rows_by<Isa, 8, false>(job, step, tile, ahead);
}

template <class Slices>
TEEMS_INLINE size_t exchange_slices(uint8_t* a, uint8_t* b, size_t at, size_t bytes) {
  constexpr size_t kBytes = sizeof(Slices::load(nullptr));
  for (; at + kBytes <= bytes; at += kBytes) {
    const auto kept = Slices::load(a + at);
    Slices::store(a + at, Slices::load(b + at));
    Slices::store(b + at, kept);
  }
  return at;
}

template <class Isa>
void exchange(uint8_t* a, uint8_t* b, size_t bytes) {
  size_t at = exchange_slices<Isa>(a, b, 0, bytes);
  at = exchange_slices<Slices16>(a, b, at, bytes);
  exchange_slices<Slices1>(a, b, at, bytes);
}

template <class Isa>
void skew_rows(const RowJob& job, Tile tile) {
  for (size_t index = tile.base; index <= (tile.base | tile.bits); index++) {
    if (index >= job.skew->count) return;
    const size_t place = skewed(*job.skew, index);
    if (index < place) exchange<Isa>(row_at(job, index), row_at(job, place), job.width);
  }
}

}  // namespace
}  // namespace teems::oblivious
