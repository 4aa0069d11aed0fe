// The tally's noise and threshold. docs/tally.md derives them, and bounds the sampler's error.
#pragma once

#include <array>

#include "enclave/plan.hpp"
#include "oblivious/secret.hpp"

namespace teems {

// The discrete Laplace distribution: z has a chance in proportion to exp(−|z| / scale).
//
// A sample is 0 or ±(1 + g), where g is geometric. The binary digits of a geometric number are
// independent, so each is one comparison of 128 random bits with a constant.
class Laplace {
 public:
  static Laplace for_counts(const Params& params);
  static Laplace for_sums(const Params& params);

  [[nodiscard]] size_t random_words() const { return 2 * coins_; }
  // In two's complement. Reveals: nothing.
  [[nodiscard]] SecretWord sample(const SecretWord* random) const {
    if (coins_ == 0) return 0;
    const auto coin = [&](size_t i) {
      return is_below(random[2 * i], random[2 * i + 1], chances_[i]);
    };
    SecretWord digits = 0;
    for (size_t i = coins_; --i > 0;) digits = digits + digits + coin(i);
    // The first chance is even, so its coin does not depend on the lowest bit.
    const SecretWord negative = SecretBit::lowest_of(random[1]).mask();
    return (((digits + 1) ^ negative) - negative) & SecretBit::lowest_of(coin(0)).mask();
  }

 private:
  using Chance = std::array<uint64_t, 2>;  // In units of 2^-128, the high word first.

  Laplace() = default;  // Always 0.
  Laplace(uint64_t scale_numerator, uint64_t scale_denominator);

  // The borrow out of a subtraction of 128 bits, as 0 or 1.
  static SecretWord is_below(SecretWord high, SecretWord low, const Chance& chance) {
    const auto borrow = [](SecretWord a, SecretWord b, SecretWord difference) {
      return (difference ^ ((difference ^ b) & (a ^ b))) >> 63U;
    };
    return borrow(high, chance[0], high - chance[0] - borrow(low, chance[1], low - chance[1]));
  }

  std::array<Chance, 52> chances_{};  // Of not being 0, and then of each digit from the lowest.
  size_t coins_ = 0;
};

// No noise on a count is larger, at the least ε.
inline constexpr uint64_t kMostCountNoise = uint64_t{1} << 19U;

// The least noisy count at which a key is released. A poll has none, and gets 0.
uint64_t tally_threshold(const Params& params);

}  // namespace teems
