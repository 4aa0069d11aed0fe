// What each instruction set provides: one step of a network on one tile, for keys and for rows.
//
// Only plain data crosses this boundary. An inline function that both sides used could be linked in
// its AVX-512 form and then run on a CPU that lacks it.
#pragma once

#include <cstddef>
#include <cstdint>

#include "oblivious/network.hpp"

namespace teems::oblivious {

// The items whose index is `base` plus any subset of `bits`.
struct Tile {
  size_t base;
  size_t bits;
};

// What decides a switch between two keys.
enum class Rule : uint8_t {
  order,        // The smaller goes first.
  order_pairs,  // The same for keys of two words.
  route,        // A key is its index XOR its destination, or 0 if it may go anywhere.
  follow,       // The switch is set already.
};

struct KeyJob {
  Rule rule;
  uint64_t* high;
  uint64_t* low;
  size_t count;
  SwitchWord* switches;  // Null if nobody needs them.
};

// While a long network runs, row i < `count` lives at i ^ (a linear hash of i >> `bits`), within
// its block of 2^bits. Rows a power of two apart would otherwise compete for the same cache sets.
struct Skew {
  size_t count;
  unsigned bits;
  uint16_t hash[2][256];
  uint64_t of_bit[64];  // The place of the row whose index has just this bit.
};

struct RowJob {
  uint8_t* first;
  ptrdiff_t stride;  // Negative if the network numbers the rows from the end.
  size_t width;
  size_t count;
  const SwitchWord* switches;
  const Skew* skew;
};

// The same rows, 8 or 64 to a panel; see panel_kernel.hpp.
struct PanelJob {
  RowJob panels;
  size_t rows;
  size_t in_place;      // How many panels stay in the array.
  uint8_t* last_panel;  // A copy of the other rows, which fit in one.
  const Step* row_steps;
};

// The tile that a thread needs next, which is fetched bit by bit during work on the present one.
struct Lookahead {
  Tile tile;
  size_t offset;
  size_t piece_bits;      // The tile's lowest three.
  size_t rows_per_batch;  // At most 24; 0 once all is fetched.
};

struct PanelKernels {
  // Also takes the rows through the network's first steps, which stay within a panel.
  void (*make)(const PanelJob& job, const Step* steps, size_t step_count, Tile tile);
  void (*step)(const PanelJob& job, const Step& step, Tile tile, Lookahead& lookahead);
  void (*unmake)(const PanelJob& job, Tile tile);
};

// Eight words, cut in halves so that each kind of half fills a vector.
inline constexpr size_t kBlockWords = 8;
struct alignas(32) WordBlock {
  uint32_t low[kBlockWords];
  uint32_t high[kBlockWords];
};

struct Kernels {
  void (*step_keys)(const KeyJob& job, const Step& step, Tile tile);
  // The step's layers must be the lowest of its digit.
  void (*step_rows)(const RowJob& job, const Step& step, Tile tile, Lookahead& lookahead);
  // Moves a tile of consecutive rows to their skewed places, or back.
  void (*skew_rows)(const RowJob& job, Tile tile);
  void (*exchange)(uint8_t* a, uint8_t* b, size_t bytes);
  // Finds the table's words at `count` secret places, by reading all of it. `places` and `found`
  // have room for whole blocks.
  void (*look_up)(const WordBlock* table, size_t blocks, const uint32_t* places, size_t count,
                  WordBlock* found);
  // By the digits of a row's index that lie within a panel, less one. Null where there is none.
  const PanelKernels* panels[2];
};

// Wider vectors would gain little, so AVX-512 uses this too.
void look_up_with_avx2(const WordBlock* table, size_t blocks, const uint32_t* places, size_t count,
                       WordBlock* found);

extern const Kernels kPortableKernels;
extern const Kernels kAvx2Kernels;
extern const Kernels kAvx512Kernels;

}  // namespace teems::oblivious
