// Shared by the key and row kernels. Each instruction set's file gets a private copy.
#pragma once

#include <cstddef>
#include <cstdint>

#include "oblivious/kernels.hpp"
#include "oblivious/secret.hpp"

#ifdef TEEMS_MEMORY_SANITIZER  // It would take minutes to compile all the copies.
#define TEEMS_INLINE inline
#else
#define TEEMS_INLINE inline __attribute__((always_inline))
#endif

// Hides where a register's value came from, so that the compiler can neither turn a mask into a
// branch nor fold a load or store into a blend, where the mask would decide what memory is touched.
// MemorySanitizer takes any assembly operand for a use of the secret.
#ifdef TEEMS_MEMORY_SANITIZER
#define TEEMS_PIN(constraint, value) static_cast<void>(value)
#else
#define TEEMS_PIN(constraint, value) asm volatile("" : constraint(value))
#endif

namespace teems::oblivious {
namespace {

// The subsets of `bits` in rising order; 0 follows the last.
TEEMS_INLINE size_t next_subset(size_t subset, size_t bits) { return (subset - bits) & bits; }

// The number of an item's group: its index without the step's digit.
TEEMS_INLINE size_t group_of(size_t index, unsigned shift) {
  const size_t below = (size_t{1} << shift) - 1;
  return ((index >> kDigitBits) & ~below) | (index & below);
}

inline constexpr unsigned kGroupSwitches = 12;

// Whether the first `items` of a group use this bit of the switch word.
TEEMS_INLINE bool has_switch(unsigned items, unsigned bit) {
  return (2U << (bit / 4)) <= items && bit % 4 < items / 2;
}

// Calls act(lower item, upper item, bit in the switch word) for a layer's switches on a group.
template <unsigned kLayer, unsigned kItems, class Act>
TEEMS_INLINE void for_switches(const Act& act) {
  constexpr unsigned kDistance = 1U << kLayer;
  if constexpr (kDistance < kItems) {
#pragma GCC unroll 4
    for (unsigned pair = 0; pair < kItems / 2; pair++) {
      const unsigned lower = pair / kDistance * 2 * kDistance + pair % kDistance;
      act(lower, lower + kDistance, 4 * kLayer + pair);
    }
  }
}

}  // namespace
}  // namespace teems::oblivious
