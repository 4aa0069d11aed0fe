#include "oblivious/tiling.hpp"

namespace teems::oblivious {
namespace {

unsigned ones(size_t bits) { return static_cast<unsigned>(__builtin_popcountll(bits)); }
size_t lowest_one(size_t bits) { return bits & (0 - bits); }

}  // namespace

Pass Pass::longest(std::span<const Step> steps, size_t within, const TileShape& shape) {
  const auto fits = [&](size_t bits) {
    return ones(bits) <= shape.most_bits && ones(bits & shape.colliding) <= kDigitBits;
  };
  if (fits(within)) return {steps, within};
  size_t bits = (shape.touched(steps[0]) | shape.required) & within;
  size_t taken = 1;
  for (; taken < steps.size(); taken++) {
    const size_t wider = bits | (shape.touched(steps[taken]) & within);
    if (!fits(wider)) break;
    bits = wider;
  }
  // Spare room goes to the lowest bits, which make the tile's pieces longer.
  while (bits != within && fits(bits | lowest_one(within & ~bits))) {
    bits |= lowest_one(within & ~bits);
  }
  return {steps.first(taken), bits};
}

NumberedTiles::NumberedTiles(const Pass& pass, size_t count)
    : bits_(pass.bits), others_(((size_t{1} << index_bits(count)) - 1) & ~pass.bits) {
  // Bases rise with the number, so the last tile that holds an item is found bit by bit.
  size_t last = 0;
  for (size_t bit = (size_t{1} << ones(others_)) / 2; bit != 0; bit /= 2) {
    if ((*this)[last | bit].base < count) last |= bit;
  }
  size_ = last + 1;
}

Tile NumberedTiles::operator[](size_t number) const {
  size_t base = 0;
  for (size_t others = others_; number != 0; number /= 2, others &= others - 1) {
    if (number % 2 != 0) base |= lowest_one(others);
  }
  return {base, bits_};
}

MediumPass::MediumPass(std::span<const Step> steps, size_t within, const Tiling& tiling)
    : pass_(Pass::longest(steps, within, tiling.medium)) {
  for (auto rest = pass_.steps; !rest.empty(); part_count_++) {
    parts_[part_count_] = Pass::longest(rest, pass_.bits, tiling.small);
    rest = rest.subspan(parts_[part_count_].steps.size());
  }
}

}  // namespace teems::oblivious
