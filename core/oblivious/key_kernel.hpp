// One step of a network on keys, for any instruction set. Each lane of a vector serves one group,
// so a chunk of eight vectors goes through three layers in registers and yields a word per lane.
#pragma once

#include "oblivious/kernel_parts.hpp"

namespace teems::oblivious {
namespace {

template <class Isa, Rule kRule, bool kRecord>
class Chunk {
 public:
  // The eight vectors are `pitch` keys apart. On the lowest digit they are consecutive, and are
  // transposed to bring the groups into lanes.
  static TEEMS_INLINE void run(uint64_t* high, uint64_t* low, size_t pitch, const Step step,
                               SwitchWord* words) {
    Chunk chunk;
    load(chunk.high_, high, pitch, step);
    if constexpr (kPairs) load(chunk.low_, low, pitch, step);
    chunk.words_ = kRule == Rule::follow ? Isa::load_words(words) : typename Isa::Words{};
    if (!kOrders && step.upward) {
      chunk.layer<0>(step), chunk.layer<1>(step), chunk.layer<2>(step);
    } else {
      chunk.layer<2>(step), chunk.layer<1>(step), chunk.layer<0>(step);
    }
    if constexpr (kRecord) Isa::store_words(words, chunk.words_);
    store(chunk.high_, high, pitch, step);
    if constexpr (kPairs) store(chunk.low_, low, pitch, step);
  }

 private:
  using Vector = typename Isa::Vector;
  static constexpr bool kPairs = kRule == Rule::order_pairs;
  static constexpr bool kOrders = kPairs || kRule == Rule::order;

  static TEEMS_INLINE void load(Vector* to, const uint64_t* from, size_t pitch, const Step step) {
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroupItems; i++) {
      to[i] = Isa::load(from + i * pitch);
      if constexpr (kOrders) to[i] = Isa::bias(to[i]);
    }
    if (step.shift == 0) Isa::groups_to_lanes(to);
  }

  static TEEMS_INLINE void store(Vector* from, uint64_t* to, size_t pitch, const Step step) {
    if (step.shift == 0) Isa::lanes_to_groups(from);
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroupItems; i++) {
      Isa::store(to + i * pitch, kOrders ? Isa::bias(from[i]) : from[i]);
    }
  }

  [[nodiscard]] TEEMS_INLINE auto decide(unsigned a, unsigned b, unsigned index_bit,
                                         unsigned word_bit) const {
    if constexpr (kRule == Rule::order) {
      return Isa::greater(high_[a], high_[b]);
    } else if constexpr (kPairs) {
      return Isa::greater(high_[a], low_[a], high_[b], low_[b]);
    } else if constexpr (kRule == Rule::route) {
      return Isa::has_bit(high_[a] | high_[b], index_bit);
    } else {
      return Isa::recall(words_, word_bit);
    }
  }

  template <unsigned kLayer>
  TEEMS_INLINE void layer(const Step step) {
    if ((step.layers & (1U << kLayer)) == 0) return;
    for_switches<kLayer, kGroupItems>([&](unsigned a, unsigned b,
                                          unsigned word_bit) __attribute__((always_inline)) {
      const auto crossed = decide(a, b, step.shift + kLayer, word_bit);
      Isa::swap_lanes(crossed, high_[a], high_[b]);
      if constexpr (kPairs) Isa::swap_lanes(crossed, low_[a], low_[b]);
      if constexpr (kRecord) words_ = Isa::record(words_, crossed, word_bit);
    });
  }

  Vector high_[kGroupItems];
  Vector low_[kGroupItems];
  typename Isa::Words words_;
};

// A stand-in for a chunk that reaches past the last key, filled up with keys that never move.
template <class Isa>
struct PaddedChunk {
  static constexpr size_t kLanes = Isa::kLanes;

  void read(const uint64_t* from, size_t present, size_t pitch, uint64_t padding) {
    for (size_t i = 0; i < kGroupItems; i++) {
      const size_t at = i * pitch;
      if (at + kLanes <= present) {
        Isa::store(keys[i], Isa::load(from + at));
        continue;
      }
      Isa::store(keys[i], Isa::splat(padding));
      for (size_t lane = 0; at + lane < present; lane++) keys[i][lane] = from[at + lane];
    }
  }

  void write(uint64_t* to, size_t present, size_t pitch) const {
    for (size_t i = 0, at = 0; i < kGroupItems && at < present; i++, at += pitch) {
      if (at + kLanes <= present) {
        Isa::store(to + at, Isa::load(keys[i]));
        continue;
      }
      for (size_t lane = 0; at + lane < present; lane++) to[at + lane] = keys[i][lane];
    }
  }

  alignas(64) uint64_t keys[kGroupItems][kLanes];
};

// See Step::turn.
template <class Isa>
void turn_keys(uint64_t* keys, size_t count, size_t turn, Tile tile) {
  const auto mask_at = [&](size_t difference) {
    return 0 - static_cast<uint64_t>(__builtin_parityll(difference & turn));
  };
  uint64_t lane_masks[Isa::kLanes];
  for (size_t lane = 0; lane < Isa::kLanes; lane++) lane_masks[lane] = mask_at(lane);
  const auto by_lane = Isa::load(lane_masks);
  const size_t others = tile.bits & ~(Isa::kLanes - 1);
  size_t offset = 0;
  do {
    size_t at = tile.base | offset;
    if (at + Isa::kLanes > count) {
      for (; at < count; at++) keys[at] ^= mask_at(at ^ (count - 1));
      return;
    }
    Isa::store(keys + at, Isa::load(keys + at) ^ by_lane ^ Isa::splat(mask_at(at ^ (count - 1))));
    offset = next_subset(offset, others);
  } while (offset != 0);
}

template <class Isa, Rule kRule, bool kRecord>
void step_keys_by(const KeyJob job, const Step step, Tile tile) {
  constexpr bool kPairs = kRule == Rule::order_pairs;
  constexpr uint64_t kPadding = kRule == Rule::route ? 0 : ~uint64_t{0};
  const size_t pitch = step.shift == 0 ? Isa::kLanes : size_t{1} << step.shift;
  const size_t chunk_bits = (kGroupItems - 1) * pitch + Isa::kLanes - 1;
  const size_t others = tile.bits & ~chunk_bits;
  const size_t nearest_partner = size_t{1} << step.shift;
  PaddedChunk<Isa> padded_high;
  PaddedChunk<Isa> padded_low;
  size_t offset = 0;
  do {
    const size_t at = tile.base | offset;
    if (at + nearest_partner >= job.count) return;
    SwitchWord* words = nullptr;
    if constexpr (kRecord || kRule == Rule::follow) {
      words = job.switches + step.first_word + group_of(at, step.shift);
    }
    uint64_t* high = job.high + at;
    uint64_t* low = kPairs ? job.low + at : nullptr;
    const size_t present = job.count - at;
    if (chunk_bits < present) [[likely]] {
      Chunk<Isa, kRule, kRecord>::run(high, low, pitch, step, words);
    } else {
      padded_high.read(high, present, pitch, kPadding);
      if constexpr (kPairs) padded_low.read(low, present, pitch, kPadding);
      Chunk<Isa, kRule, kRecord>::run(padded_high.keys[0], padded_low.keys[0], Isa::kLanes, step,
                                      words);
      padded_high.write(high, present, pitch);
      if constexpr (kPairs) padded_low.write(low, present, pitch);
    }
    offset = next_subset(offset, others);
  } while (offset != 0);
}

template <class Isa>
void step_keys(const KeyJob& job, const Step& step, Tile tile) {
  if (step.turn != 0 && job.rule != Rule::follow) {
    turn_keys<Isa>(job.high, job.count, step.turn, tile);
    if (job.rule == Rule::order_pairs) turn_keys<Isa>(job.low, job.count, step.turn, tile);
  }
  const bool record = job.switches != nullptr;
  switch (job.rule) {
    case Rule::order:
      return record ? step_keys_by<Isa, Rule::order, true>(job, step, tile)
                    : step_keys_by<Isa, Rule::order, false>(job, step, tile);
    case Rule::order_pairs:
      return record ? step_keys_by<Isa, Rule::order_pairs, true>(job, step, tile)
                    : step_keys_by<Isa, Rule::order_pairs, false>(job, step, tile);
    case Rule::route:
      return step_keys_by<Isa, Rule::route, true>(job, step, tile);
    case Rule::follow:
      return step_keys_by<Isa, Rule::follow, false>(job, step, tile);
  }
}

}  // namespace
}  // namespace teems::oblivious
