// All of this is public arithmetic, in integers so that every build agrees on every bit.
#include "channels/tally_noise.hpp"

namespace teems {
namespace {

// From 0 to 1 in units of 2^-128. Its complement is 1 minus it, but for one unit.
__extension__ using Fraction = unsigned __int128;

constexpr uint64_t kEpsilonUnits = 1000000;
constexpr uint64_t kNegligibleExponent = 80;  // exp(−80) is below 2^-115.
constexpr Fraction kSamplerAllowance = Fraction{1} << 64U;

// The numerator is below the denominator, which is below 2^127.
Fraction ratio(Fraction numerator, Fraction denominator) {
  Fraction quotient = 0;
  for (int bit = 0; bit < 128; bit++) {
    numerator <<= 1U;
    const bool fits = numerator >= denominator;
    numerator -= fits ? denominator : 0;
    quotient = quotient << 1U | (fits ? 1 : 0);
  }
  return quotient;
}

// Up to three units too small.
Fraction product(Fraction a, Fraction b) {
  const Fraction a_low = static_cast<uint64_t>(a);
  const Fraction b_low = static_cast<uint64_t>(b);
  return (a >> 64U) * (b >> 64U) + ((a >> 64U) * b_low >> 64U) + (a_low * (b >> 64U) >> 64U);
}

// In 32-bit steps, since an enclave has no library routine for wider ones.
Fraction divided(Fraction value, uint32_t divisor) {
  Fraction quotient = 0;
  uint64_t rest = 0;
  for (unsigned shift = 128; shift > 0; shift -= 32) {
    rest = rest << 32U | static_cast<uint32_t>(value >> (shift - 32));
    quotient = quotient << 32U | rest / divisor;
    rest %= divisor;
  }
  return quotient;
}

// exp(−numerator / denominator), for an exponent below 80: Taylor's series for a 128th of it,
// squared seven times. The error is below 2^-117.
Fraction exp_of_minus(Fraction numerator, uint64_t denominator) {
  const Fraction small = ratio(numerator, Fraction{denominator} << 7U);
  Fraction result = ~Fraction{0};
  for (uint32_t term = 32; term > 0; term--) result = ~divided(product(small, result), term);
  for (int i = 0; i < 7; i++) result = product(result, result);
  return result;
}

// odds / (1 + odds).
Fraction chance_at(Fraction odds) {
  return ratio(odds >> 2U, (Fraction{1} << 126U) + (odds >> 2U));
}

// Over ε. A replaced report moves two counts by 1, and sums take half of ε if there are any.
uint64_t count_scale(const Params& params) {
  return (params.tally_bound == 0 ? 2 : 4) * kEpsilonUnits;
}

}  // namespace

Laplace::Laplace(uint64_t scale_numerator, uint64_t scale_denominator) : coins_(1) {
  const auto words = [](Fraction chance) {
    return Chance{static_cast<uint64_t>(chance >> 64U), static_cast<uint64_t>(chance)};
  };
  const Fraction end = Fraction{kNegligibleExponent} * scale_numerator;
  for (Fraction exponent = scale_denominator; exponent < end; exponent <<= 1U) {
    const Fraction chance = chance_at(exp_of_minus(exponent, scale_numerator));
    if (coins_ == 1) chances_[0] = words(chance << 1U);
    chances_[coins_++] = words(chance);
  }
}

Laplace Laplace::for_counts(const Params& params) {
  if (params.tally_insecure_exact != 0) return {};
  return {count_scale(params), params.tally_epsilon};
}

Laplace Laplace::for_sums(const Params& params) {
  if (params.tally_insecure_exact != 0 || params.tally_bound == 0) return {};
  return {count_scale(params) * params.tally_bound, params.tally_epsilon};
}

// With p = exp(−1 / scale), a lone report reaches 1 + t with the chance p^t / (1 + p).
uint64_t tally_threshold(const Params& params) {
  if (params.tally_window == 0 || params.tally_keys != 0) return 0;
  if (params.tally_insecure_exact != 0) return 1;
  Fraction power = 1;
  for (uint32_t i = 0; i < params.tally_delta_places; i++) power *= 10;
  const Fraction delta = ratio(params.tally_delta_digits, power) - kSamplerAllowance;
  const uint64_t scale = count_scale(params);
  const Fraction allowed = delta + product(delta, exp_of_minus(params.tally_epsilon, scale));
  uint64_t too_low = 0;
  for (uint64_t step = kMostCountNoise; step > 0; step /= 2) {
    const uint64_t exponent = (too_low + step) * params.tally_epsilon;
    const bool is_negligible = exponent >= kNegligibleExponent * scale;
    if (!is_negligible && exp_of_minus(exponent, scale) > allowed) too_low += step;
  }
  return too_low + 2;
}

}  // namespace teems
