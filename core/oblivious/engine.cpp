#include "oblivious/engine.hpp"

#include <algorithm>

#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

// Powers of two. An outer tile leaves room in L2 for the next one.
constexpr unsigned kInnerTileBytesLog = 14;
constexpr unsigned kOuterTileBytesLog = 18;
constexpr unsigned kSharedTileBytesLog = 16;  // Less work than this is not worth a thread.

size_t bits_touched_by_rows(const Step& step) { return size_t{step.layers} << step.shift; }

// A chunk spans its whole digit and eight groups.
size_t bits_touched_by_keys(const Step& step) {
  return size_t{7} << std::max<unsigned>(step.shift, kDigitBits) | 7U;
}

Tiling tiling_for(const Machine& machine, size_t count, size_t width,
                  size_t (*touched)(const Step&)) {
  const auto fitting = [&](unsigned bytes_log, unsigned least) {
    return std::clamp(bytes_log - std::min(bytes_log, index_bits(width)), least, 15U);
  };
  const unsigned outer = outer_bits_for(count, machine.workers->threads(),
                                        fitting(kSharedTileBytesLog, 2 * kDigitBits),
                                        fitting(kOuterTileBytesLog, 2 * kDigitBits));
  return {fitting(kInnerTileBytesLog, kDigitBits), outer, touched};
}

// Rows can be skewed and put back for little only in passes over consecutive rows.
bool worth_skewing(const Network& network, const Tiling& tiling) {
  return index_bits(network.count()) > tiling.outer_bits + 2 &&
         network.steps().front().shift == 0 && network.steps().back().shift == 0;
}

// The hash is a CRC, so any `bits` consecutive index bits spread over all of a block.
Skew skew_for(size_t count, unsigned bits) {
  static constexpr std::array<uint16_t, 14> kPrimitivePolynomials = {
      0, 0x3, 0x7, 0xb, 0x13, 0x25, 0x43, 0x83, 0x11d, 0x211, 0x409, 0x805, 0x1053, 0x201b};
  Skew skew{count >> bits << bits, bits, {}};
  unsigned power = 1U << (bits - 1);
  for (auto& table : skew.hash) {
    for (size_t bit = 1; bit < 256; bit *= 2) {
      power *= 2;
      if (power >> bits != 0) power ^= kPrimitivePolynomials[bits];
      for (size_t i = 0; i < bit; i++) table[bit + i] = static_cast<uint16_t>(table[i] ^ power);
    }
  }
  return skew;
}

Lookahead lookahead_to(Tile tile, size_t steps) {
  const size_t rows = size_t{1} << static_cast<unsigned>(__builtin_popcountll(tile.bits));
  return {tile, 0, rows, 256 / steps + 1, 0};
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
  if (rule == Rule::order && !keys.low.empty()) rule = Rule::order_pairs;
  const KeyJob job{rule, reinterpret_cast<uint64_t*>(keys.high.data()),
                   reinterpret_cast<uint64_t*>(keys.low.data()), network.count(), switches};
  const Kernels& kernels = kernels_for(machine.simd);
  const size_t key_bytes = keys.low.empty() ? 8 : 16;
  const Tiling tiling = tiling_for(machine, job.count, key_bytes, bits_touched_by_keys);
  for (auto steps = network.steps(); !steps.empty();) {
    const Pass pass(steps, job.count, tiling);
    pass.share(*machine.workers, [&](size_t begin, size_t end) {
      for (size_t number = begin; number < end; number++) {
        pass.walk(pass.tile(number),
                  [&](const Step& step, Tile tile) { kernels.step_keys(job, step, tile); });
      }
    });
    steps = steps.subspan(pass.steps());
  }
}

void sort_keys(const Machine& machine, Keys keys) {
  move_keys(machine, Network::sorter(keys.high.size()), Rule::order, keys, nullptr);
}

void move_rows(const Machine& machine, const Network& network, const SwitchWord* switches,
               Rows rows, Numbering numbering) {
  if (network.steps().empty()) return;
  const Kernels& kernels = kernels_for(machine.simd);
  const Tiling tiling = tiling_for(machine, rows.count, rows.width, bits_touched_by_rows);
  const Skew skew =
      worth_skewing(network, tiling) ? skew_for(rows.count, tiling.outer_bits - 2) : Skew{};
  const auto width = static_cast<ptrdiff_t>(rows.width);
  RowJob job{rows.data, width, rows.width, rows.count, switches, &skew};
  if (numbering == Numbering::from_last_row) {
    job.first += (rows.count - 1) * rows.width;
    job.stride = -width;
  }
  for (auto steps = network.steps(); !steps.empty();) {
    const Pass pass(steps, rows.count, tiling);
    const bool first_pass = steps.size() == network.steps().size();
    steps = steps.subspan(pass.steps());
    pass.share(*machine.workers, [&](size_t begin, size_t end) {
      for (size_t number = begin; number < end; number++) {
        const Tile outer = pass.tile(number);
        Lookahead ahead{};
        if (number + 1 < end) ahead = lookahead_to(pass.tile(number + 1), pass.steps());
        if (first_pass) kernels.skew_rows(job, outer);
        pass.walk(outer,
                  [&](const Step& step, Tile tile) { kernels.step_rows(job, step, tile, ahead); });
        if (steps.empty()) kernels.skew_rows(job, outer);
      }
    });
  }
}

}  // namespace teems::oblivious
