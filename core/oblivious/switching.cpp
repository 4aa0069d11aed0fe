#include "oblivious/switching.hpp"

#include <algorithm>
#include <cstring>

#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

// Logarithms of sizes in bytes. A medium tile leaves room in L2 for the next one.
constexpr unsigned kSmallTile = 14;
constexpr unsigned kMediumTile = 18;
constexpr unsigned kLargeTile = 22;
constexpr unsigned kCollisionDistance = 16;
constexpr unsigned kLeastSharedTile = 16;  // Less work than this is not worth a thread.
// A tile is one task, which cannot be interrupted, and narrow rows cost more than their bytes.
constexpr unsigned kMostTileBits = 19;

constexpr size_t kLine = 64;
constexpr size_t kWidestPanelRow = 1024;
constexpr size_t kMostPanelBytes = 32768;

size_t bits_touched_by_rows(const Step& step) { return size_t{step.layers} << step.shift; }

// A step on the lowest digit of panels also permutes the lanes of all eight.
size_t bits_touched_by_panels(const Step& step) {
  return step.shift == 0 ? 7 : bits_touched_by_rows(step);
}

// A chunk spans its whole digit and eight groups.
size_t bits_touched_by_keys(const Step& step) {
  return size_t{7} << std::max<unsigned>(step.shift, kDigitBits) | 7U;
}

Tiling tiling_for(const Machine& machine, size_t count, size_t width,
                  size_t (*touched)(const Step&)) {
  const auto fitting = [&](unsigned bytes_log, unsigned least_bits) {
    return std::max(bytes_log - std::min(bytes_log, index_bits(width)), least_bits);
  };
  unsigned large = std::min(fitting(kLargeTile, 2 * kDigitBits), kMostTileBits);
  if (const size_t threads = machine.workers->threads(); threads > 1) {
    large = std::clamp(index_bits(count / (8 * threads)), fitting(kLeastSharedTile, 2 * kDigitBits),
                       large);
  }
  const unsigned medium = std::min({fitting(kMediumTile, 2 * kDigitBits), large, 15U});
  return {{touched, large}, {touched, medium}, {touched, fitting(kSmallTile, kDigitBits)}};
}

size_t colliding_bits(size_t width) {
  const auto zeros = static_cast<unsigned>(__builtin_ctzll(width));
  return ~size_t{0} << (kCollisionDistance - std::min(kCollisionDistance, zeros));
}

// Rows can be skewed and put back for little only in passes over consecutive rows.
bool worth_skewing(const Network& network, const Tiling& tiling) {
  return index_bits(network.count()) > tiling.medium.most_bits + 2 &&
         network.steps().front().shift == 0 && network.steps().back().shift == 0;
}

Skew no_skew() {
  Skew skew{};
  for (unsigned bit = 0; bit < 64; bit++) skew.of_bit[bit] = uint64_t{1} << bit;
  return skew;
}

// The hash is a CRC, so any `bits` consecutive index bits spread over all of a block.
Skew skew_for(size_t count, unsigned bits) {
  static constexpr std::array<uint16_t, 14> kPrimitivePolynomials = {
      0, 0x3, 0x7, 0xb, 0x13, 0x25, 0x43, 0x83, 0x11d, 0x211, 0x409, 0x805, 0x1053, 0x201b};
  Skew skew = no_skew();
  skew.count = count >> bits << bits;
  skew.bits = bits;
  unsigned index_bit = bits;
  unsigned power = 1U << (bits - 1);
  for (auto& table : skew.hash) {
    for (size_t bit = 1; bit < 256; bit *= 2) {
      power *= 2;
      if (power >> bits != 0) power ^= kPrimitivePolynomials[bits];
      skew.of_bit[index_bit++] ^= power;
      for (size_t i = 0; i < bit; i++) table[bit + i] = static_cast<uint16_t>(table[i] ^ power);
    }
  }
  return skew;
}

// Paced to end with the present tile's last step.
Lookahead lookahead_to(Tile tile, size_t steps, size_t most_pieces) {
  size_t higher_bits = tile.bits;
  for (unsigned i = 0; i < kDigitBits; i++) higher_bits &= higher_bits - 1;
  const size_t pieces = std::min(most_pieces, (kGroupItems + steps - 1) / steps);
  return {tile, 0, tile.bits ^ higher_bits, pieces * kGroupItems};
}

// How items, which are rows or panels, meet the caches.
struct Layout {
  Tiling tiling;
  Skew skew;
};

// Only the first `movable` items can be skewed. Without the skew, only long pieces come from
// memory at full speed, so the lowest `piece_bits` of the index stay together.
Layout layout_for(const Network& network, Tiling tiling, size_t movable, unsigned piece_bits) {
  if (worth_skewing(network, tiling)) {
    const Skew skew = skew_for(movable, tiling.medium.most_bits - 2);
    if (skew.count != 0) return {tiling, skew};
  }
  tiling.large.required = (size_t{1} << piece_bits) - 1;
  return {tiling, no_skew()};
}

Layout layout_of_rows(const Machine& machine, const Network& network, Rows rows) {
  const Tiling tiling = tiling_for(machine, rows.count, rows.width, bits_touched_by_rows);
  Layout layout = layout_for(network, tiling, rows.count, tiling.large.most_bits / 2 - 2);
  if (layout.skew.count == 0) layout.tiling.medium.colliding = colliding_bits(rows.width);
  return layout;
}

// Panels are long enough to stream even when they collide, so fewer passes matter more.
Layout layout_of_panels(const Machine& machine, const Network& network, size_t panel_bytes,
                        size_t movable) {
  Tiling tiling = tiling_for(machine, network.count(), panel_bytes, bits_touched_by_panels);
  tiling.small.most_bits++;
  return layout_for(network, tiling, movable, tiling.large.most_bits / 2 - 3);
}

RowJob job_for(Rows rows, size_t rows_per_item, Numbering numbering, const SwitchWord* switches,
               const Skew& skew) {
  const size_t width = rows.width * rows_per_item;
  const size_t count = (rows.count + rows_per_item - 1) / rows_per_item;
  const auto stride = static_cast<ptrdiff_t>(width);
  if (numbering == Numbering::from_first_row) {
    return {rows.data, stride, width, count, switches, &skew};
  }
  return {rows.data + rows.count * rows.width - width, -stride, width, count, switches, &skew};
}

void move_single_rows(const Machine& machine, const Network& network, const SwitchWord* switches,
                      Rows rows, Numbering numbering) {
  const Kernels& kernels = kernels_for(machine.simd);
  const Layout layout = layout_of_rows(machine, network, rows);
  const RowJob job = job_for(rows, 1, numbering, switches, layout.skew);
  const auto visit = [&](const MediumPass& medium, Tile tile, const Tile* next) {
    const auto steps = medium.pass().steps;
    Lookahead ahead = next != nullptr ? lookahead_to(*next, steps.size(), 3) : Lookahead{};
    if (&steps.front() == &network.steps().front()) kernels.skew_rows(job, tile);
    medium.walk(tile, job.count,
                [&](const Step& step, Tile small) { kernels.step_rows(job, step, small, ahead); });
    if (&steps.back() == &network.steps().back()) kernels.skew_rows(job, tile);
  };
  sweep(*machine.workers, network, layout.tiling, visit);
}

// Panels meet the lowest digit at the start or on the way down, which leaves out a reversed sort.
bool suits_panels(const Network& network) {
  const auto steps = network.steps();
  const auto later =
      std::find_if(steps.begin(), steps.end(), [](const Step& step) { return step.shift != 0; });
  return std::none_of(later, steps.end(),
                      [](const Step& step) { return step.shift == 0 && step.upward; });
}

// How many digits of a row's index lie within a panel. 0 is for single rows.
unsigned panel_digits(const Kernels& kernels, const Network& network, Rows rows) {
  const auto fits = [&](unsigned digits) {
    const size_t panel_rows = size_t{1} << (digits * kDigitBits);
    return kernels.panels[digits - 1] != nullptr && rows.count >= kGroupItems * panel_rows &&
           rows.width % (digits * kLine) == 0 && panel_rows * rows.width <= kMostPanelBytes;
  };
  if (!fits(1) || rows.width > kWidestPanelRow || !suits_panels(network)) return 0;
  const auto steps = network.steps();
  const auto saved = std::count_if(steps.begin(), steps.end(),
                                   [](const Step& step) { return step.shift == kDigitBits; });
  return saved >= 2 && fits(2) ? 2 : 1;
}

// Panels that start within a cache line slide onto one by a few bytes, with no pass of their own:
// each carries the bytes that it loses round to its other end, and is rotated once it is in cache.
void carry_ends(uint8_t* panels, size_t count, size_t panel_bytes, ptrdiff_t slide) {
  for (size_t i = count; slide > 0 && i-- > 0;) {
    std::memcpy(panels + (i + 1) * panel_bytes, panels + i * panel_bytes, slide);
  }
  for (size_t i = 0; slide < 0 && i < count; i++) {
    std::memcpy(panels + i * panel_bytes + slide, panels + (i + 1) * panel_bytes + slide, -slide);
  }
}

void rotate_panels(const PanelJob& job, Tile tile, ptrdiff_t slide) {
  const size_t carried = slide < 0 ? -slide : slide;
  const size_t rest = job.panels.width - carried;
  std::array<uint8_t, kLine> end;
  for (size_t offset = 0; slide != 0 && (tile.base | offset) < job.in_place;) {
    uint8_t* panel =
        job.panels.first + static_cast<ptrdiff_t>(tile.base | offset) * job.panels.stride;
    std::memcpy(end.data(), panel + (slide > 0 ? rest : 0), carried);
    std::memmove(panel + (slide > 0 ? carried : 0), panel + (slide > 0 ? 0 : carried), rest);
    std::memcpy(panel + (slide > 0 ? 0 : rest), end.data(), carried);
    offset = (offset - tile.bits) & tile.bits;
    if (offset == 0) return;
  }
}

void move_panels(const Machine& machine, const Network& of_rows, const SwitchWord* switches,
                 Rows rows, Numbering numbering, unsigned digits) {
  const Kernels& kernels = kernels_for(machine.simd);
  const PanelKernels& panels = *kernels.panels[digits - 1];
  const Network network = of_rows.of_panels(digits);
  const size_t panel_rows = size_t{1} << (digits * kDigitBits);
  const size_t panel_bytes = panel_rows * rows.width;
  const bool forwards = numbering == Numbering::from_first_row;
  // Towards the last panel, whose copy leaves room.
  const auto off_line = static_cast<ptrdiff_t>(reinterpret_cast<uintptr_t>(rows.data) % kLine);
  const ptrdiff_t slide = forwards ? -off_line & ptrdiff_t{kLine - 1} : -off_line;
  const size_t in_place = (rows.count - (slide != 0 ? 1 : 0)) / panel_rows;
  const Layout layout = layout_of_panels(machine, network, panel_bytes, in_place);

  alignas(kLine) std::array<uint8_t, kMostPanelBytes> last_panel;
  const size_t last_bytes = rows.count * rows.width - in_place * panel_bytes;
  uint8_t* const whole_panels = rows.data + (forwards ? 0 : last_bytes);
  uint8_t* const last_rows = rows.data + (forwards ? in_place * panel_bytes : 0);
  uint8_t* const last_copy = last_panel.data() + (forwards ? 0 : panel_bytes - last_bytes);
  std::memset(last_panel.data(), 0, panel_bytes);
  std::memcpy(last_copy, last_rows, last_bytes);
  carry_ends(whole_panels, in_place, panel_bytes, slide);

  const PanelJob job{job_for({rows.data + slide, rows.count, rows.width}, panel_rows, numbering,
                             switches, layout.skew),
                     rows.count, in_place, last_panel.data(), of_rows.steps().data()};
  const size_t first_step_count = network.steps().front().next_row_step - 1;
  const auto visit = [&](const MediumPass& medium, Tile tile, const Tile* next) {
    const auto steps = medium.pass().steps;
    // A tile of wide panels leaves no room in L2 for the next.
    Lookahead ahead =
        next != nullptr && digits == 1 ? lookahead_to(*next, steps.size(), 4) : Lookahead{};
    if (&steps.front() == &network.steps().front()) {
      rotate_panels(job, tile, slide);
      panels.make(job, job.row_steps, first_step_count, tile);
      kernels.skew_rows(job.panels, tile);
    }
    medium.walk(tile, network.count(),
                [&](const Step& step, Tile small) { panels.step(job, step, small, ahead); });
    if (&steps.back() == &network.steps().back()) {
      panels.unmake(job, tile);
      kernels.skew_rows(job.panels, tile);
      rotate_panels(job, tile, -slide);
    }
  };
  sweep(*machine.workers, network, layout.tiling, visit);

  carry_ends(whole_panels + slide, in_place, panel_bytes, -slide);
  std::memcpy(last_rows, last_copy, last_bytes);
}

}  // namespace

const Kernels& kernels_for([[maybe_unused]] Simd simd) {
#if defined(__x86_64__)
  if (simd == Simd::avx512) return kAvx512Kernels;
  if (simd == Simd::avx2) return kAvx2Kernels;
#endif
  return kPortableKernels;
}

void move_keys(const Machine& machine, const Network& network, Rule rule, Keys keys,
               SwitchWord* switches) {
#ifdef TEEMS_MEMORY_SANITIZER
  // To the sanitizer, a comparison of vectors is secret only if a lane's lowest bit is.
  if (rule == Rule::order) {
    for (SecretWord& key : keys.high) key = key + 0;
    for (SecretWord& key : keys.low) key = key + 0;
  }
#endif
  if (rule == Rule::order && !keys.low.empty()) rule = Rule::order_pairs;
  const KeyJob job{rule, reinterpret_cast<uint64_t*>(keys.high.data()),
                   reinterpret_cast<uint64_t*>(keys.low.data()), network.count(), switches};
  const Kernels& kernels = kernels_for(machine.simd);
  const size_t key_bytes = keys.low.empty() ? 8 : 16;
  Tiling tiling = tiling_for(machine, job.count, key_bytes, bits_touched_by_keys);
  tiling.medium.colliding = colliding_bits(sizeof(SecretWord));
  const auto visit = [&](const MediumPass& medium, Tile tile, const Tile* /*next*/) {
    medium.walk(tile, job.count,
                [&](const Step& step, Tile small) { kernels.step_keys(job, step, small); });
  };
  sweep(*machine.workers, network, tiling, visit);
}

void sort_keys(const Machine& machine, Keys keys) {
  move_keys(machine, Network::sorter(keys.high.size()), Rule::order, keys, nullptr);
}

void move_rows(const Machine& machine, const Network& network, const SwitchWord* switches,
               Rows rows, Numbering numbering) {
  if (network.steps().empty()) return;
  const unsigned digits = panel_digits(kernels_for(machine.simd), network, rows);
  if (digits == 0) return move_single_rows(machine, network, switches, rows, numbering);
  move_panels(machine, network, switches, rows, numbering, digits);
}

}  // namespace teems::oblivious
