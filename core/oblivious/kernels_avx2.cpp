#ifdef __x86_64__
#include <immintrin.h>

#include "oblivious/key_kernel.hpp"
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
    TEEMS_PIN("+x", mask);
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

  static TEEMS_INLINE void spread_bits(unsigned word, uint32_t* masks) {
    const Vector copies = _mm256_set1_epi32(static_cast<int>(word));
    const Vector low_bits = _mm256_setr_epi32(1, 2, 4, 8, 16, 32, 64, 128);
    const Vector high_bits = _mm256_slli_epi32(low_bits, 8);
    store(masks, _mm256_cmpeq_epi32(copies & low_bits, low_bits));
    store(masks + 8, _mm256_cmpeq_epi32(copies & high_bits, high_bits));
  }
  static TEEMS_INLINE void swap_slices(const uint32_t* mask, Vector& a, Vector& b) {
    swap_lanes(_mm256_set1_epi32(static_cast<int>(*mask)), a, b);
  }
};

}  // namespace

const Kernels kAvx2Kernels = {step_keys<Avx2>, step_rows<Avx2>, skew_rows<Avx2>, exchange<Avx2>};

}  // namespace teems::oblivious
#endif
