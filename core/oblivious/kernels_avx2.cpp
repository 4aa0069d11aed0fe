#ifdef __x86_64__
#include <immintrin.h>

#include "oblivious/key_kernel.hpp"
#include "oblivious/panel_kernel.hpp"
#include "oblivious/row_kernel.hpp"

namespace teems::oblivious {
namespace {

struct Avx2 {
  using Vector = __m256i;
  using Words = __m256i;  // One in each 64-bit lane.
  static constexpr size_t kLanes = 4;

  static TEEMS_INLINE Vector load(const void* from) {
    return _mm256_loadu_si256(static_cast<const Vector*>(from));
  }
  static TEEMS_INLINE void store(void* to, Vector value) {
    _mm256_storeu_si256(static_cast<Vector*>(to), value);
  }
  static TEEMS_INLINE Vector splat(uint64_t value) {
    return _mm256_set1_epi64x(static_cast<int64_t>(value));
  }
  // AVX2 compares only signed numbers.
  static TEEMS_INLINE Vector bias(Vector value) { return value ^ splat(uint64_t{1} << 63U); }

  static TEEMS_INLINE void transpose(Vector& a, Vector& b, Vector& c, Vector& d) {
    const Vector ab_even = _mm256_unpacklo_epi64(a, b);
    const Vector ab_odd = _mm256_unpackhi_epi64(a, b);
    const Vector cd_even = _mm256_unpacklo_epi64(c, d);
    const Vector cd_odd = _mm256_unpackhi_epi64(c, d);
    a = _mm256_permute2x128_si256(ab_even, cd_even, 0x20);
    b = _mm256_permute2x128_si256(ab_odd, cd_odd, 0x20);
    c = _mm256_permute2x128_si256(ab_even, cd_even, 0x31);
    d = _mm256_permute2x128_si256(ab_odd, cd_odd, 0x31);
  }
  // A group is two vectors, so the even vectors hold the first halves of the four groups.
  static TEEMS_INLINE void groups_to_lanes(Vector* v) {
    Vector halves[] = {v[0], v[2], v[4], v[6], v[1], v[3], v[5], v[7]};
    transpose(halves[0], halves[1], halves[2], halves[3]);
    transpose(halves[4], halves[5], halves[6], halves[7]);
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroupItems; i++) v[i] = halves[i];
  }
  static TEEMS_INLINE void lanes_to_groups(Vector* v) {
    Vector halves[] = {v[0], v[4], v[1], v[5], v[2], v[6], v[3], v[7]};
    transpose(halves[0], halves[2], halves[4], halves[6]);
    transpose(halves[1], halves[3], halves[5], halves[7]);
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroupItems; i++) v[i] = halves[i];
  }

  static TEEMS_INLINE Vector has_bit(Vector value, unsigned bit) {
    const Vector wanted = splat(uint64_t{1} << bit);
    return _mm256_cmpeq_epi64(value & wanted, wanted);
  }
  static TEEMS_INLINE Vector greater(Vector a, Vector b) { return _mm256_cmpgt_epi64(a, b); }
  static TEEMS_INLINE Vector greater(Vector a, Vector a_low, Vector b, Vector b_low) {
    return greater(a, b) | (_mm256_cmpeq_epi64(a, b) & greater(a_low, b_low));
  }
  static TEEMS_INLINE void swap_lanes(Vector mask, Vector& a, Vector& b) {
    const Vector difference = (a ^ b) & mask;
    a ^= difference;
    b ^= difference;
  }

  static TEEMS_INLINE Words load_words(const SwitchWord* from) {
    return _mm256_cvtepu16_epi64(_mm_loadu_si64(from));
  }
  static TEEMS_INLINE void store_words(SwitchWord* to, Words words) {
    const __m128i pairs =
        _mm_packus_epi32(_mm256_castsi256_si128(words), _mm256_extracti128_si256(words, 1));
    _mm_storeu_si64(to, _mm_packus_epi32(pairs, pairs));
  }
  static TEEMS_INLINE Words record(Words words, Vector mask, unsigned bit) {
    return words | (mask & splat(uint64_t{1} << bit));
  }
  static TEEMS_INLINE Vector recall(Words words, unsigned bit) { return has_bit(words, bit); }
};

// Fills each 32-bit lane with one of its own bits.
TEEMS_INLINE __m256i spread_bit(__m256i words, unsigned bit) {
  __m256i mask = _mm256_srai_epi32(_mm256_slli_epi32(words, static_cast<int>(31 - bit)), 31);
  TEEMS_PIN("+x", mask);
  return mask;
}

class Slices32 {
 public:
  using Slice = __m256i;
  static constexpr size_t kAbreast = 1;

  TEEMS_INLINE Slices32(unsigned word, unsigned rows) {
    const Slice copies = _mm256_set1_epi32(static_cast<int>(word));
#pragma GCC unroll 12
    for (unsigned bit = 0; bit < kGroupSwitches; bit++) {
      if (has_switch(rows, bit)) masks_[bit] = spread_bit(copies, bit);
    }
  }
  static TEEMS_INLINE Slice load(const void* from) {
    Slice slice = Avx2::load(from);
    TEEMS_PIN("+x", slice);
    return slice;
  }
  static TEEMS_INLINE void store(void* to, Slice slice) { Avx2::store(to, slice); }
  [[nodiscard]] TEEMS_INLINE Slice mask(unsigned bit) const { return masks_[bit]; }
  static TEEMS_INLINE void swap(Slice mask, Slice& a, Slice& b) { Avx2::swap_lanes(mask, a, b); }

 private:
  Slice masks_[kGroupSwitches];
};

class Lanes32 {
 public:
  static constexpr unsigned kDigits = 1;
  using Vector = __m256i;

  TEEMS_INLINE Lanes32(const SwitchWord* words, unsigned first_pair, unsigned items) {
    const Vector shifted = _mm256_srl_epi32(
        _mm256_cvtepu16_epi32(_mm_loadu_si128(reinterpret_cast<const __m128i*>(words))),
        _mm_cvtsi32_si128(static_cast<int>(first_pair)));
#pragma GCC unroll 12
    for (unsigned bit = 0; bit < kGroupSwitches; bit++) {
      if (has_switch(items, bit)) masks_[bit] = spread_bit(shifted, bit);
    }
  }
  static TEEMS_INLINE Vector load(const void* from) { return Slices32::load(from); }
  static TEEMS_INLINE void store(void* to, Vector value) { Avx2::store(to, value); }
  static TEEMS_INLINE Vector splat(unsigned value) {
    return _mm256_set1_epi32(static_cast<int>(value));
  }
  // Two by two, four by four, and then the halves.
  static TEEMS_INLINE void transpose(Vector* v) {
    Vector pairs[kGroupItems];
#pragma GCC unroll 4
    for (size_t i = 0; i < kGroupItems; i += 2) {
      pairs[i] = _mm256_unpacklo_epi32(v[i], v[i + 1]);
      pairs[i + 1] = _mm256_unpackhi_epi32(v[i], v[i + 1]);
    }
    Avx2::transpose(pairs[0], pairs[2], pairs[4], pairs[6]);
    Avx2::transpose(pairs[1], pairs[3], pairs[5], pairs[7]);
    const Vector ordered[] = {pairs[0], pairs[2], pairs[1], pairs[3],
                              pairs[4], pairs[6], pairs[5], pairs[7]};
#pragma GCC unroll 8
    for (size_t i = 0; i < kGroupItems; i++) v[i] = ordered[i];
  }
  static TEEMS_INLINE Vector permute(Vector value, Vector sources) {
    return _mm256_permutevar8x32_epi32(value, sources);
  }
  TEEMS_INLINE void swap(unsigned bit, Vector& a, Vector& b) const {
    Avx2::swap_lanes(masks_[bit], a, b);
  }

 private:
  Vector masks_[kGroupSwitches];
};

}  // namespace

// One permutation of a block serves eight places.
void look_up_with_avx2(const WordBlock* table, size_t blocks, const uint32_t* places, size_t count,
                       WordBlock* found) {
  for (size_t first = 0; first < count; first += kBlockWords, found++) {
    const __m256i wanted = Avx2::load(places + first);
    __m256i blocks_ahead = _mm256_srli_epi32(wanted, 3);
    __m256i low{};
    __m256i high{};
    for (const WordBlock* block = table; block != table + blocks; block++) {
      __m256i here = _mm256_cmpeq_epi32(blocks_ahead, __m256i{});
      TEEMS_PIN("+x", here);
      low |= Lanes32::permute(Avx2::load(block->low), wanted) & here;
      high |= Lanes32::permute(Avx2::load(block->high), wanted) & here;
      blocks_ahead = _mm256_sub_epi32(blocks_ahead, Lanes32::splat(1));
    }
    Avx2::store(found->low, low);
    Avx2::store(found->high, high);
  }
}

const Kernels kAvx2Kernels = {step_keys<Avx2>,    step_rows<Slices32>, skew_rows<Slices32>,
                              exchange<Slices32>, look_up_with_avx2,   {&kPanelKernels<Lanes32>}};

}  // namespace teems::oblivious
#endif
