// Keys one at a time, and rows in the 16-byte vectors that every 64-bit CPU has.
#include "oblivious/key_kernel.hpp"
#include "oblivious/row_kernel.hpp"

namespace teems::oblivious {
namespace {

struct PortableKeys {
  using Vector = uint64_t;
  using Words = uint64_t;
  static constexpr size_t kLanes = 1;

  static TEEMS_INLINE Vector load(const uint64_t* from) { return *from; }
  static TEEMS_INLINE void store(uint64_t* to, Vector value) { *to = value; }
  static TEEMS_INLINE Vector splat(uint64_t value) { return value; }
  static TEEMS_INLINE Vector bias(Vector value) { return value; }
  static TEEMS_INLINE void groups_to_lanes(Vector* /*vectors*/) {}
  static TEEMS_INLINE void lanes_to_groups(Vector* /*vectors*/) {}

  static TEEMS_INLINE uint64_t has_bit(Vector value, unsigned bit) {
    uint64_t mask = with_carries(0 - ((value >> bit) & 1U));
    TEEMS_PIN("+r", mask);
    return mask;
  }
  // The borrow out of b - a.
  static TEEMS_INLINE uint64_t greater(Vector a, Vector b) {
    return has_bit(b ^ ((b ^ a) | (with_carries(b - a) ^ a)), 63);
  }
  static TEEMS_INLINE uint64_t greater(Vector a, Vector a_low, Vector b, Vector b_low) {
    const uint64_t difference = with_carries(b - a + greater(a_low, b_low));
    return has_bit((~b & a) | (~(b ^ a) & difference), 63);
  }
  static TEEMS_INLINE void swap_lanes(uint64_t mask, Vector& a, Vector& b) {
    const Vector difference = (a ^ b) & mask;
    a ^= difference;
    b ^= difference;
  }

  static TEEMS_INLINE Words load_words(const SwitchWord* from) { return *from; }
  static TEEMS_INLINE void store_words(SwitchWord* to, Words words) {
    *to = static_cast<SwitchWord>(words);
  }
  static TEEMS_INLINE Words record(Words words, uint64_t mask, unsigned bit) {
    return words | (mask & (1U << bit));
  }
  static TEEMS_INLINE uint64_t recall(Words words, unsigned bit) { return has_bit(words, bit); }
};

void look_up_singly(const WordBlock* table, size_t blocks, const uint32_t* places, size_t count,
                    WordBlock* found) {
  for (size_t i = 0; i < count; i++) {
    const SecretWord place = places[i];
    WordBlock picked{};
    for (size_t block = 0; block < blocks; block++) {
      uint32_t mask = 0;
      equal(place >> 3U, block).mask().store_low(mask);
      for (size_t lane = 0; lane < kBlockWords; lane++) {
        picked.low[lane] |= table[block].low[lane] & mask;
        picked.high[lane] |= table[block].high[lane] & mask;
      }
    }
    SecretWord word = 0;
    for (size_t lane = 0; lane < kBlockWords; lane++) {
      word = select(equal(place & 7, lane), picked.low[lane] | uint64_t{picked.high[lane]} << 32U,
                    word);
    }
    word.store_low(found[i / kBlockWords].low[i % kBlockWords]);
    (word >> 32U).store_low(found[i / kBlockWords].high[i % kBlockWords]);
  }
}

}  // namespace

const Kernels kPortableKernels = {step_keys<PortableKeys>, step_rows<Slices16>, skew_rows<Slices16>,
                                  exchange<Slices16>,      look_up_singly,      {}};

}  // namespace teems::oblivious
