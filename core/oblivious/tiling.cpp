#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

unsigned ones(size_t bits) { return static_cast<unsigned>(__builtin_popcountll(bits)); }
size_t lowest_one(size_t bits) { return bits & (0 - bits); }

}  // namespace

Pass::Stretch Pass::longest(std::span<const Step> steps, size_t within, unsigned most_bits,
                            const Tiling& tiling) {
  if (ones(within) <= most_bits) return {steps, within};
  size_t bits = tiling.touched(steps[0]) & within;
  size_t taken = 1;
  for (; taken < steps.size(); taken++) {
    const size_t wider = bits | (tiling.touched(steps[taken]) & within);
    if (ones(wider) > most_bits) break;
    bits = wider;
  }
  // Spare room goes to the lowest bits, which make the tile's pieces longer.
  while (ones(bits) < most_bits) bits |= lowest_one(within & ~bits);
  return {steps.first(taken), bits};
}

Pass::Pass(std::span<const Step> steps, size_t count, const Tiling& tiling)
    : count_(count),
      all_bits_((size_t{1} << index_bits(count)) - 1),
      outer_(longest(steps, all_bits_, tiling.outer_bits, tiling)) {
  for (auto rest = outer_.steps; !rest.empty(); inner_count_++) {
    inner_[inner_count_] = longest(rest, outer_.bits, tiling.inner_bits, tiling);
    rest = rest.subspan(inner_[inner_count_].steps.size());
  }
  // Bases rise with the tile's number, so the last one that holds an item is found bit by bit.
  size_t last = 0;
  for (size_t bit = (size_t{1} << ones(all_bits_ & ~outer_.bits)) / 2; bit != 0; bit /= 2) {
    if (tile(last | bit).base < count) last |= bit;
  }
  tiles_ = last + 1;
}

Tile Pass::tile(size_t number) const {
  size_t base = 0;
  for (size_t others = all_bits_ & ~outer_.bits; number != 0; number /= 2, others &= others - 1) {
    if (number % 2 != 0) base |= lowest_one(others);
  }
  return {base, outer_.bits};
}

unsigned outer_bits_for(size_t count, size_t threads, unsigned least_bits, unsigned most_bits) {
  if (threads == 1) return most_bits;
  return std::clamp(index_bits(count / (4 * threads)), least_bits, most_bits);
}

}  // namespace teems::oblivious
