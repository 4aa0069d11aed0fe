#ifdef __x86_64__
#include <immintrin.h>

#include "oblivious/key_kernel.hpp"
#include "oblivious/panel_kernel.hpp"
#include "oblivious/row_kernel.hpp"
#include "oblivious/wide_panels.hpp"

namespace teems::oblivious {
namespace {

// Every instruction that takes a secret mask, with its operands held to registers. A compiler
// would fold a load or a spill into it, and the mask would then decide whether memory is touched.
#ifdef TEEMS_MEMORY_SANITIZER
TEEMS_INLINE __m512i blend(__mmask8 mask, __m512i a, __m512i b) {
  return _mm512_mask_blend_epi64(mask, a, b);
}
TEEMS_INLINE __m128i add_where(__mmask8 mask, __m128i a, __m128i b) {
  return _mm_mask_add_epi16(a, mask, a, b);
}
TEEMS_INLINE __mmask8 equal_where(__mmask8 mask, __m512i a, __m512i b) {
  return _mm512_mask_cmpeq_epu64_mask(mask, a, b);
}
// MemorySanitizer may take the choice of a lane for an address.
TEEMS_INLINE __m512i permute_lanes(__m512i value, __m512i sources) {
  __m512i permuted = value;
  for (int lane = 0; lane < 8; lane++) {
    permuted = blend(_mm512_cmpeq_epi64_mask(sources, _mm512_set1_epi64(lane)), permuted,
                     _mm512_set1_epi64(value[lane]));
  }
  return permuted;
}
#else
TEEMS_INLINE __m512i blend(__mmask8 mask, __m512i a, __m512i b) {
  __m512i blended;
  asm("vpblendmq %3, %2, %0%{%1%}" : "=v"(blended) : "Yk"(mask), "v"(a), "v"(b));
  return blended;
}
TEEMS_INLINE __m128i add_where(__mmask8 mask, __m128i a, __m128i b) {
  asm("vpaddw %2, %0, %0%{%1%}" : "+v"(a) : "Yk"(mask), "v"(b));
  return a;
}
TEEMS_INLINE __mmask8 equal_where(__mmask8 mask, __m512i a, __m512i b) {
  __mmask8 equal = 0;
  asm("vpcmpeqq %3, %2, %0%{%1%}" : "=k"(equal) : "Yk"(mask), "v"(a), "v"(b));
  return equal;
}
TEEMS_INLINE __m512i permute_lanes(__m512i value, __m512i sources) {
  __m512i permuted;
  asm("vpermq %2, %1, %0" : "=v"(permuted) : "v"(sources), "v"(value));
  return permuted;
}
#endif

struct Avx512 {
  using Vector = __m512i;
  using Words = __m128i;
  static constexpr size_t kLanes = 8;

  static TEEMS_INLINE Vector load(const void* from) {
    Vector value = _mm512_loadu_si512(from);
    TEEMS_PIN("+v", value);
    return value;
  }
  static TEEMS_INLINE void store(void* to, Vector value) { _mm512_storeu_si512(to, value); }
  static TEEMS_INLINE Vector splat(uint64_t value) {
    return _mm512_set1_epi64(static_cast<int64_t>(value));
  }
  static TEEMS_INLINE Vector bias(Vector value) { return value; }

  // Each round moves the lowest bit of a key's index to the top; three transpose the chunk.
  static TEEMS_INLINE void groups_to_lanes(Vector* vectors) {
    const Vector even = _mm512_setr_epi64(0, 2, 4, 6, 8, 10, 12, 14);
    const Vector odd = _mm512_setr_epi64(1, 3, 5, 7, 9, 11, 13, 15);
#pragma GCC unroll 3
    for (unsigned round = 0; round < kDigitBits; round++) {
      Vector dealt[kGroupItems];
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; i++) {
        dealt[i] = _mm512_permutex2var_epi64(vectors[2 * i], even, vectors[2 * i + 1]);
        dealt[i + 4] = _mm512_permutex2var_epi64(vectors[2 * i], odd, vectors[2 * i + 1]);
      }
#pragma GCC unroll 8
      for (size_t i = 0; i < kGroupItems; i++) vectors[i] = dealt[i];
    }
  }
  static TEEMS_INLINE void lanes_to_groups(Vector* vectors) { groups_to_lanes(vectors); }

  static TEEMS_INLINE __mmask8 has_bit(Vector value, unsigned bit) {
    return _mm512_test_epi64_mask(value, splat(uint64_t{1} << bit));
  }
  static TEEMS_INLINE __mmask8 greater(Vector a, Vector b) { return _mm512_cmpgt_epu64_mask(a, b); }
  static TEEMS_INLINE __mmask8 greater(Vector a, Vector a_low, Vector b, Vector b_low) {
    return _kor_mask8(greater(a, b), equal_where(greater(a_low, b_low), a, b));
  }
  static TEEMS_INLINE void swap_lanes(__mmask8 mask, Vector& a, Vector& b) {
    const Vector lower = blend(mask, a, b);
    b = blend(mask, b, a);
    a = lower;
  }

  static TEEMS_INLINE Words load_words(const void* from) {
    return _mm_loadu_si128(static_cast<const Words*>(from));
  }
  static TEEMS_INLINE void store_words(void* to, Words words) {
    _mm_storeu_si128(static_cast<Words*>(to), words);
  }
  static TEEMS_INLINE Words word_bit(unsigned bit) {
    Words value = _mm_set1_epi16(static_cast<int16_t>(1U << bit));
    TEEMS_PIN("+v", value);
    return value;
  }
  static TEEMS_INLINE Words record(Words words, __mmask8 mask, unsigned bit) {
    return add_where(mask, words, word_bit(bit));
  }
  static TEEMS_INLINE __mmask8 recall(Words words, unsigned bit) {
    return _mm_test_epi16_mask(words, word_bit(bit));
  }
};

// There are too few mask registers for a group, so each mask is made anew and serves several
// vectors.
class Slices64 {
 public:
  using Slice = __m512i;
  static constexpr size_t kAbreast = 2;

  TEEMS_INLINE Slices64(unsigned word, unsigned /*rows*/)
      : copies_(_mm512_set1_epi32(static_cast<int>(word))) {}
  static TEEMS_INLINE Slice load(const void* from) { return Avx512::load(from); }
  static TEEMS_INLINE void store(void* to, Slice slice) { Avx512::store(to, slice); }
  TEEMS_INLINE __mmask8 mask(unsigned bit) {
    TEEMS_PIN("+r", bits_);  // Constants read from memory take no vector register.
    return _mm512_test_epi64_mask(copies_, bits_[bit]);
  }
  static TEEMS_INLINE void swap(__mmask8 mask, Slice& a, Slice& b) {
    Avx512::swap_lanes(mask, a, b);
  }

 private:
  static constexpr __m512i kZero{};
  static constexpr __m512i kBits[] = {kZero + 1,   kZero + 2,   kZero + 4,    kZero + 8,
                                      kZero + 16,  kZero + 32,  kZero + 64,   kZero + 128,
                                      kZero + 256, kZero + 512, kZero + 1024, kZero + 2048};
  const __m512i* bits_ = kBits;
  __m512i copies_;
};

// The masks wait in memory, from where they load faster than they could be made anew.
class Lanes64 {
 public:
  static constexpr unsigned kDigits = 1;
  using Vector = __m512i;

  TEEMS_INLINE Lanes64(const SwitchWord* words, unsigned first_pair, unsigned items) {
    const __m128i shifted =
        _mm_srl_epi16(Avx512::load_words(words), _mm_cvtsi32_si128(static_cast<int>(first_pair)));
#pragma GCC unroll 12
    for (unsigned bit = 0; bit < kGroupSwitches; bit++) {
      if (has_switch(items, bit)) masks_[bit] = Avx512::recall(shifted, bit);
    }
  }
  static TEEMS_INLINE Vector load(const void* from) { return Avx512::load(from); }
  static TEEMS_INLINE void store(void* to, Vector value) { Avx512::store(to, value); }
  static TEEMS_INLINE Vector splat(unsigned value) { return Avx512::splat(value); }
  static TEEMS_INLINE void transpose(Vector* vectors) { Avx512::groups_to_lanes(vectors); }
  static TEEMS_INLINE Vector permute(Vector value, Vector sources) {
    return permute_lanes(value, sources);
  }
  TEEMS_INLINE void swap(unsigned bit, Vector& a, Vector& b) const {
    Avx512::swap_lanes(masks_[bit], a, b);
  }

 private:
  volatile __mmask8 masks_[kGroupSwitches];
};

}  // namespace

const Kernels kAvx512Kernels = {
    step_keys<Avx512>,  step_rows<Slices64>, skew_rows<Slices64>,
    exchange<Slices64>, look_up_with_avx2,   {&kPanelKernels<Lanes64>, &kPanelKernels<WideLanes>}};

}  // namespace teems::oblivious
#endif
