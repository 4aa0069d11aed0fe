// One step of a network on a tile of rows, for any instruction set: finds the groups, and hands
// them to the slice kernel in batches.
#pragma once

#include "oblivious/slice_kernel.hpp"

namespace teems::oblivious {
namespace {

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

template <unsigned kRows>
struct AddressLanes {
  typedef uint64_t Type __attribute__((vector_size(8 * kRows)));
};
static_assert(sizeof(uint8_t*) == sizeof(uint64_t));

// Finds the rows at fixed index differences from a first one, all at once. The skew is linear, so
// their places differ by fixed amounts too.
template <unsigned kRows>
class Stencil {
 public:
  // The rows differ in these bits, lowest first.
  TEEMS_INLINE Stencil(const RowJob& job, size_t bits) {
#pragma GCC unroll 3
    for (unsigned distance = 1; distance < kRows; distance *= 2, bits &= bits - 1) {
      Lanes chosen{};
#pragma GCC unroll 8
      for (unsigned i = 0; i < kRows; i++) chosen[i] = (i & distance) != 0 ? ~uint64_t{0} : 0;
      apart_ ^= chosen & job.skew->of_bit[__builtin_ctzll(bits)];
    }
  }

  TEEMS_INLINE void find(const RowJob& job, size_t first, uint8_t** rows) const {
    const Lanes places = apart_ ^ skewed(*job.skew, first);
    const Lanes addresses =
        places * static_cast<uint64_t>(job.stride) + reinterpret_cast<uintptr_t>(job.first);
    __builtin_memcpy(rows, &addresses, sizeof addresses);
  }

 private:
  using Lanes = typename AddressLanes<kRows>::Type;
  Lanes apart_{};
};

// Below this index, all rows exist and follow one rule for their place.
TEEMS_INLINE size_t regular_rows(const RowJob& job) {
  return job.skew->count != 0 ? job.skew->count : job.count;
}

// For a group near the end. Its first row stands in for those that are missing.
template <unsigned kRows>
__attribute__((noinline)) void find_last_rows(const RowJob& job, size_t first, unsigned shift,
                                              uint8_t** rows) {
  for (size_t i = 0; i < kRows; i++) {
    const size_t index = first + (i << shift);
    rows[i] = find_row(job, index < job.count ? index : first);
  }
}

// Returns how many rows it has listed. Their last is repeated, to fill a group's share.
TEEMS_INLINE size_t list_fetches(const RowJob& job, Lookahead& ahead, RowBatch& batch) {
  const Stencil<kGroupItems> stencil(job, ahead.piece_bits);
  const size_t others = ahead.tile.bits & ~ahead.piece_bits;
  size_t listed = 0;
  while (listed < ahead.rows_per_batch) {
    const size_t first = ahead.tile.base | ahead.offset;
    if ((first | ahead.piece_bits) < regular_rows(job)) {
      stencil.find(job, first, batch.fetches + listed);
      listed += kGroupItems;
    }
    ahead.offset = next_subset(ahead.offset, others);
    if (ahead.offset == 0 || first >= job.count) ahead.rows_per_batch = 0;
  }
  if (listed != 0) batch.fetches[listed] = batch.fetches[listed + 1] = batch.fetches[listed - 1];
  return listed;
}

template <class Slices, unsigned kRows, bool kUpward>
void step_rows_by(const RowJob& shared_job, const Step& step, Tile tile, Lookahead& ahead) {
  const RowJob job = shared_job;  // A copy, which no store can alias.
  const unsigned shift = step.shift;
  const SwitchWord* words = job.switches + step.first_word;
  const size_t group_bits = size_t{kRows - 1} << shift;
  const size_t others = tile.bits & ~group_bits;
  const size_t regular = regular_rows(job);
  const size_t backwards = job.stride < 0 ? others : 0;  // Addresses should rise.
  const Stencil<kRows> stencil(job, group_bits);

  RowBatch batch;
  size_t offset = 0;
  do {
    size_t groups = 0;
    do {
      const size_t first = tile.base | (offset ^ backwards);
      offset = next_subset(offset, others);
      uint8_t** rows = batch.rows + groups * kRows;
      if ((first | group_bits) < regular) [[likely]] {
        stencil.find(job, first, rows);
      } else if (first + (size_t{1} << shift) < job.count) {
        find_last_rows<kRows>(shared_job, first, shift, rows);
      } else {
        continue;
      }
      // With fewer than three layers a step works on parts of a group, each with its own switches.
      const size_t first_pair = kRows == kGroupItems ? 0 : (first >> shift) % kGroupItems / 2;
      batch.words[groups++] = words[group_of(first, shift)] >> first_pair;
    } while (offset != 0 && groups < RowBatch::kMostRows / kRows);
    batch.groups = groups;
    batch.fetching = 0;
    if (ahead.rows_per_batch != 0) {
      constexpr size_t kFetches = fetches_per_group(kRows);
      batch.fetching = (list_fetches(job, ahead, batch) + kFetches - 1) / kFetches;
    }
    switch_batch<Slices, kRows, kUpward>(batch, job.width);
  } while (offset != 0);
}

// Just above a power of two, most tiles have no row in the upper half of a layer.
TEEMS_INLINE Tile occupied_part(Tile tile, size_t count) {
  while (tile.bits != 0) {
    const size_t top = size_t{1} << (63 - __builtin_clzll(tile.bits));
    if ((tile.base | top) < count) break;
    tile.bits ^= top;
  }
  return tile;
}

template <class Slices>
void step_rows(const RowJob& job, const Step& step, Tile tile, Lookahead& ahead) {
  tile = occupied_part(tile, job.count);
  const size_t layers = step.layers & (tile.bits >> step.shift);
  if (layers == 1) return step_rows_by<Slices, 2, false>(job, step, tile, ahead);
  if (layers == 3) {
    return step.upward ? step_rows_by<Slices, 4, true>(job, step, tile, ahead)
                       : step_rows_by<Slices, 4, false>(job, step, tile, ahead);
  }
  if (layers == 7) {
    return step.upward ? step_rows_by<Slices, 8, true>(job, step, tile, ahead)
                       : step_rows_by<Slices, 8, false>(job, step, tile, ahead);
  }
}

template <class Slices>
TEEMS_INLINE size_t exchange_slices(uint8_t* a, uint8_t* b, size_t at, size_t bytes) {
  constexpr size_t kBytes = sizeof(typename Slices::Slice);
  for (; at + kBytes <= bytes; at += kBytes) {
    const auto kept = Slices::load(a + at);
    Slices::store(a + at, Slices::load(b + at));
    Slices::store(b + at, kept);
  }
  return at;
}

template <class Slices>
void exchange(uint8_t* a, uint8_t* b, size_t bytes) {
  size_t at = exchange_slices<Slices>(a, b, 0, bytes);
  at = exchange_slices<Slices16>(a, b, at, bytes);
  exchange_slices<Slices1>(a, b, at, bytes);
}

template <class Slices>
void skew_rows(const RowJob& job, Tile tile) {
  for (size_t index = tile.base; index <= (tile.base | tile.bits); index++) {
    if (index >= job.skew->count) return;
    const size_t place = skewed(*job.skew, index);
    if (index < place) exchange<Slices>(row_at(job, index), row_at(job, place), job.width);
  }
}

}  // namespace
}  // namespace teems::oblivious
