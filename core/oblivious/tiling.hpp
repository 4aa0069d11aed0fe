// Orders a network's work so that it stays in cache.
//
// Consecutive steps that together touch few bits of the index fall apart into independent tiles:
// the sets of items that agree in all other bits. A pass takes each tile through as many steps as
// it can, and does so by passes over smaller tiles. There are three sizes, for L3, L2 and L1.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <span>

#include "oblivious/kernels.hpp"
#include "oblivious/network.hpp"
#include "oblivious/workers.hpp"

namespace teems::oblivious {

struct TileShape {
  size_t (*touched)(const Step&);  // The index bits that a tile needs for a step.
  unsigned most_bits;
  // Items that differ only in these bits share a cache set, so a tile takes one digit's worth.
  size_t colliding = 0;
  size_t required = 0;  // Low bits that keep the tile's pieces long enough to stream.
};

struct Tiling {
  TileShape large;
  TileShape medium;
  TileShape small;
};

// As many of the first steps as fit in one tile, and the index bits of their tiles.
struct Pass {
  static Pass longest(std::span<const Step> steps, size_t within, const TileShape& shape);

  // Calls visit(tile, next tile or null) for the tiles inside `whole` that hold an item.
  template <class Visit>
  void for_tiles(Tile whole, size_t count, const Visit& visit) const {
    const size_t others = whole.bits & ~bits;
    for (size_t offset = 0;;) {
      const Tile tile{whole.base | offset, bits};
      offset = (offset - others) & others;
      const Tile next{whole.base | offset, bits};
      if (offset == 0 || next.base >= count) return visit(tile, nullptr);
      visit(tile, &next);
    }
  }

  std::span<const Step> steps;
  size_t bits;
};

// The tiles of a pass over a whole network, by number.
class NumberedTiles {
 public:
  NumberedTiles(const Pass& pass, size_t count);
  [[nodiscard]] size_t size() const { return size_; }
  Tile operator[](size_t number) const;

 private:
  size_t bits_;
  size_t others_;
  size_t size_;
};

// A pass over medium tiles, with the passes over small tiles that make it up.
class MediumPass {
 public:
  MediumPass(std::span<const Step> steps, size_t within, const Tiling& tiling);

  [[nodiscard]] const Pass& pass() const { return pass_; }

  // Calls visit(step, small tile) until this tile has been through all the steps.
  template <class Visit>
  void walk(Tile tile, size_t count, const Visit& visit) const {
    for (const Pass& part : std::span(parts_.data(), part_count_)) {
      part.for_tiles(tile, count, [&](Tile small, const Tile* /*next*/) {
        for (const Step& step : part.steps) visit(step, small);
      });
    }
  }

 private:
  Pass pass_;
  size_t part_count_ = 0;
  std::array<Pass, Network::kMostSteps> parts_;
};

// Workers::for_ranges, but a single range wakes no thread. Calls body(begin, end).
template <class Body>
void spread(Workers& workers, size_t count, size_t grain, const Body& body) {
  if (count <= grain) return body(size_t{0}, count);
  workers.for_ranges(count, grain, [&](size_t begin, size_t end, size_t) { body(begin, end); });
}

// The grain for loops that spend a few cycles on each item.
inline constexpr size_t kLightGrain = size_t{1} << 15;
// For loops whose pieces each leave a result on the stack.
inline constexpr size_t kMostPieces = 256;

// Calls visit(medium pass, tile, next tile or null) for a whole network, in an order that respects
// its steps. Threads share out the large tiles.
template <class Visit>
void sweep(Workers& workers, const Network& network, const Tiling& tiling, const Visit& visit) {
  const size_t count = network.count();
  const auto sweep_large = [&](std::span<const Step> steps, Tile large) {
    while (!steps.empty()) {
      const MediumPass medium(steps, large.bits, tiling);
      medium.pass().for_tiles(large, count,
                              [&](Tile tile, const Tile* next) { visit(medium, tile, next); });
      steps = steps.subspan(medium.pass().steps.size());
    }
  };
  for (auto steps = network.steps(); !steps.empty();) {
    const Pass pass = Pass::longest(steps, (size_t{1} << index_bits(count)) - 1, tiling.large);
    const NumberedTiles tiles(pass, count);
    spread(workers, tiles.size(), 1, [&](size_t begin, size_t end) {
      for (size_t number = begin; number < end; number++) sweep_large(pass.steps, tiles[number]);
    });
    steps = steps.subspan(pass.steps.size());
  }
}

}  // namespace teems::oblivious
