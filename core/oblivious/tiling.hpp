// Orders a network's work so that it stays in cache.
//
// Consecutive steps that together touch few bits of the index fall apart into independent tiles:
// the sets of items that agree in all other bits. A pass takes each outer tile, sized for L2,
// through as many steps as it can, and does so by passes over inner tiles, sized for L1.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "oblivious/kernels.hpp"
#include "oblivious/network.hpp"
#include "oblivious/workers.hpp"

namespace teems::oblivious {

struct Tiling {
  unsigned inner_bits;
  unsigned outer_bits;
  size_t (*touched)(const Step&);  // The index bits that a tile needs for a step.
};

class Pass {
 public:
  // Takes as many of `steps` as fit in one outer tile.
  Pass(std::span<const Step> steps, size_t count, const Tiling& tiling);

  [[nodiscard]] size_t steps() const { return outer_.steps.size(); }
  [[nodiscard]] size_t tiles() const { return tiles_; }
  [[nodiscard]] Tile tile(size_t number) const;

  // Calls visit(step, inner tile) until the outer tile has been through all of this pass.
  template <class Visit>
  void walk(Tile outer, const Visit& visit) const {
    for (size_t i = 0; i < inner_count_; i++) {
      const Stretch& inner = inner_[i];
      const size_t others = outer.bits & ~inner.bits;
      size_t offset = 0;
      do {
        for (const Step& step : inner.steps) visit(step, Tile{outer.base | offset, inner.bits});
        offset = (offset - others) & others;
      } while (offset != 0 && (outer.base | offset) < count_);
    }
  }

  // Calls body(begin, end) on ranges of tile numbers that cover the pass.
  template <class Body>
  void share(Workers& workers, const Body& body) const {
    if (workers.threads() == 1 || tiles_ == 1) return body(size_t{0}, tiles_);
    const size_t grain = std::max<size_t>(1, tiles_ / (16 * workers.threads()));
    workers.for_ranges(tiles_, grain, [&](size_t begin, size_t end, size_t) { body(begin, end); });
  }

 private:
  struct Stretch {
    std::span<const Step> steps;
    size_t bits;
  };
  static Stretch longest(std::span<const Step> steps, size_t within, unsigned most_bits,
                         const Tiling& tiling);

  size_t count_;
  size_t all_bits_;
  Stretch outer_;
  size_t tiles_ = 0;
  size_t inner_count_ = 0;
  std::array<Stretch, Network::kMostSteps> inner_;
};

// Shrinks the outer tiles, down to `least_bits`, until every thread has several.
unsigned outer_bits_for(size_t count, size_t threads, unsigned least_bits, unsigned most_bits);

// Workers::for_ranges, but a single range wakes no thread. Calls body(begin, end).
template <class Body>
void spread(Workers& workers, size_t count, size_t grain, const Body& body) {
  if (count <= grain) return body(size_t{0}, count);
  workers.for_ranges(count, grain, [&](size_t begin, size_t end, size_t) { body(begin, end); });
}

// The grain for loops that spend a few cycles on each item.
inline constexpr size_t kLightGrain = size_t{1} << 15;

}  // namespace teems::oblivious
