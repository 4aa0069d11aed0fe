// Panels of 64 rows, for AVX-512. Lanes have 16 bits, so a panel's vector is two registers.
//
// The layers on the two lowest digits then shrink to one permutation, which saves a sort a third of
// its steps. Such a panel takes two passes to transpose, which a single butterfly does not repay.
#pragma once

#include <immintrin.h>

#include "oblivious/panel_kernel.hpp"

namespace teems::oblivious {
namespace {

// As in kernels_avx512.cpp, an instruction with a secret mask has its operands held to registers.
#ifdef TEEMS_MEMORY_SANITIZER
TEEMS_INLINE __m512i blend_words(__mmask32 mask, __m512i a, __m512i b) {
  return _mm512_mask_blend_epi16(mask, a, b);
}
TEEMS_INLINE __m512i pick_words(__m512i low, __m512i high, __m512i sources) {
  int16_t words[64];
  _mm512_storeu_si512(words, low);
  _mm512_storeu_si512(words + 32, high);
  for (int16_t lane = 0; lane < 64; lane++) {
    low = blend_words(_mm512_cmpeq_epi16_mask(sources, _mm512_set1_epi16(lane)), low,
                      _mm512_set1_epi16(words[lane]));
  }
  return low;
}
#else
TEEMS_INLINE __m512i blend_words(__mmask32 mask, __m512i a, __m512i b) {
  __m512i blended;
  asm("vpblendmw %3, %2, %0%{%1%}" : "=v"(blended) : "Yk"(mask), "v"(a), "v"(b));
  return blended;
}
TEEMS_INLINE __m512i pick_words(__m512i low, __m512i high, __m512i sources) {
  return _mm512_permutex2var_epi16(low, sources, high);
}
#endif

class WideLanes {
 public:
  static constexpr unsigned kDigits = 2;
  struct Vector {
    __m512i low;
    __m512i high;
  };

  TEEMS_INLINE WideLanes(const SwitchWord* words, unsigned first_pair, unsigned items) {
    const Vector all = load(words);
    const __m128i shift = _mm_cvtsi32_si128(static_cast<int>(first_pair));
#pragma GCC unroll 12
    for (unsigned bit = 0; bit < kGroupSwitches; bit++) {
      if (!has_switch(items, bit)) continue;
      const __m512i wanted = _mm512_sll_epi16(_mm512_set1_epi16(1U << bit), shift);
      masks_[bit][0] = _mm512_test_epi16_mask(all.low, wanted);
      masks_[bit][1] = _mm512_test_epi16_mask(all.high, wanted);
    }
  }
  TEEMS_INLINE void swap(unsigned bit, Vector& a, Vector& b) const {
    swap_words(masks_[bit][0], a.low, b.low);
    swap_words(masks_[bit][1], a.high, b.high);
  }

  static TEEMS_INLINE Vector load(const void* from) {
    return {load_half(from), load_half(static_cast<const __m512i*>(from) + 1)};
  }
  static TEEMS_INLINE void store(void* to, Vector value) {
    _mm512_storeu_si512(to, value.low);
    _mm512_storeu_si512(static_cast<__m512i*>(to) + 1, value.high);
  }
  static TEEMS_INLINE Vector permute(Vector value, Vector sources) {
    return {pick_words(value.low, value.high, sources.low),
            pick_words(value.low, value.high, sources.high)};
  }

  // As trace_lanes, for steps on the two lowest digits.
  static TEEMS_INLINE void trace(const PanelJob& job, size_t first_panel, const Step* steps,
                                 size_t step_count, Vector* sources) {
    for (size_t panel = 0; panel < kGroupItems; panel++) {
      Vector lanes = {__m512i(kLanes), __m512i(kLanes + 32)};
      for (const Step* step = steps; step != steps + step_count; step++) {
        const LaneWords<kGroupItems> groups(job, step->first_word, (first_panel + panel) * 64,
                                            step->shift);
        const __m512i words = _mm512_maskz_broadcast_i32x4(
            0xffff, _mm_loadu_si128(reinterpret_cast<const __m128i*>(groups.words)));
        lanes = step->shift == 0 ? through<0>(lanes, words, step->upward)
                                 : through<kDigitBits>(lanes, words, step->upward);
      }
      sources[panel] = lanes;
    }
  }

  // Transposes 64 vectors that are `stride` apart: each block of eight by eight lanes, and then the
  // blocks. The lanes are then permuted, unless `sources` is null.
  static TEEMS_INLINE void transpose_rows(uint8_t* first, ptrdiff_t stride, size_t width,
                                          const Vector* sources) {
    for (ptrdiff_t block = 0; block < 8; block++) {
      for (size_t at = 0; at < width; at += sizeof(__m512i)) {
        transpose_blocks(first + block * 8 * stride + at, stride);
      }
    }
    for (ptrdiff_t row = 0; row < 8; row++) {
      for (size_t at = 0; at < width; at += sizeof(Vector)) {
        move_blocks(first + row * stride + at, 8 * stride, sources);
      }
    }
  }

 private:
  typedef uint16_t Words __attribute__((vector_size(64)));
  static constexpr Words kLanes = {0,  1,  2,  3,  4,  5,  6,  7,  8,  9,  10, 11, 12, 13, 14, 15,
                                   16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28, 29, 30, 31};

  static TEEMS_INLINE __m512i load_half(const void* from) {
    __m512i value = _mm512_loadu_si512(from);
    TEEMS_PIN("+v", value);
    return value;
  }
  static TEEMS_INLINE void swap_words(__mmask32 mask, __m512i& a, __m512i& b) {
    const __m512i lower = blend_words(mask, a, b);
    b = blend_words(mask, b, a);
    a = lower;
  }

  // What these lanes hold after one layer. `words` has the switches of the panel's eight groups.
  template <unsigned kShift, unsigned kLayer>
  static TEEMS_INLINE __m512i after_layer(Vector all, __m512i own, Words lanes, __m512i words) {
    const Words item = (lanes >> kShift) & 7;
    const Words pair = (item >> (kLayer + 1) << kLayer) | (item & uint16_t{(1U << kLayer) - 1});
    const Words group = (lanes >> (kDigitBits - kShift)) & 7;
    const __mmask32 crossed =
        _mm512_test_epi16_mask(_mm512_permutexvar_epi16(__m512i(group), words),
                               __m512i((Words{} + uint16_t{1U << 4 * kLayer}) << pair));
    const Words partners = lanes ^ uint16_t { 1U << (kShift + kLayer) };
    return blend_words(crossed, own,
                       _mm512_permutex2var_epi16(all.low, __m512i(partners), all.high));
  }
  template <unsigned kShift, unsigned kLayer>
  static TEEMS_INLINE Vector layer(Vector all, __m512i words) {
    return {after_layer<kShift, kLayer>(all, all.low, kLanes, words),
            after_layer<kShift, kLayer>(all, all.high, kLanes + 32, words)};
  }
  template <unsigned kShift>
  static TEEMS_INLINE Vector through(Vector all, __m512i words, bool upward) {
    all = upward ? layer<kShift, 0>(all, words) : layer<kShift, 2>(all, words);
    all = layer<kShift, 1>(all, words);
    return upward ? layer<kShift, 2>(all, words) : layer<kShift, 0>(all, words);
  }

  // Three interleavings transpose eight by eight lanes, in each quarter of the registers.
  static TEEMS_INLINE void transpose_blocks(uint8_t* first, ptrdiff_t stride) {
    __m512i rows[8];
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < 8; i++) rows[i] = load_half(first + i * stride);
#pragma GCC unroll 3
    for (unsigned round = 0; round < kDigitBits; round++) {
      __m512i mixed[8];
#pragma GCC unroll 4
      for (size_t i = 0; i < 4; i++) {
        mixed[2 * i] = _mm512_unpacklo_epi16(rows[i], rows[i + 4]);
        mixed[2 * i + 1] = _mm512_unpackhi_epi16(rows[i], rows[i + 4]);
      }
#pragma GCC unroll 8
      for (size_t i = 0; i < 8; i++) rows[i] = mixed[i];
    }
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < 8; i++) _mm512_storeu_si512(first + i * stride, rows[i]);
  }

  // With no mask, GCC 12 warns of a variable in its own header.
  static TEEMS_INLINE __m512i even_quarters(__m512i a, __m512i b) {
    return _mm512_maskz_shuffle_i64x2(0xff, a, b, 0x88);
  }
  static TEEMS_INLINE __m512i odd_quarters(__m512i a, __m512i b) {
    return _mm512_maskz_shuffle_i64x2(0xff, a, b, 0xdd);
  }
  // Transposes the quarters of four registers, which it reads `stride` apart.
  static TEEMS_INLINE void load_quarters(const uint8_t* first, ptrdiff_t stride, __m512i* to) {
    const __m512i a = load_half(first), b = load_half(first + stride);
    const __m512i c = load_half(first + 2 * stride), d = load_half(first + 3 * stride);
    const __m512i ab_even = even_quarters(a, b);
    const __m512i ab_odd = odd_quarters(a, b);
    const __m512i cd_even = even_quarters(c, d);
    const __m512i cd_odd = odd_quarters(c, d);
    to[0] = even_quarters(ab_even, cd_even);
    to[1] = even_quarters(ab_odd, cd_odd);
    to[2] = odd_quarters(ab_even, cd_even);
    to[3] = odd_quarters(ab_odd, cd_odd);
  }
  static TEEMS_INLINE void move_blocks(uint8_t* first, ptrdiff_t stride, const Vector* sources) {
    __m512i low[8];
    __m512i high[8];
    load_quarters(first, stride, low);
    load_quarters(first + sizeof(__m512i), stride, low + 4);
    load_quarters(first + 4 * stride, stride, high);
    load_quarters(first + 4 * stride + sizeof(__m512i), stride, high + 4);
#pragma GCC unroll 8
    for (ptrdiff_t i = 0; i < 8; i++) {
      const Vector lanes = {low[i], high[i]};
      store(first + i * stride, sources != nullptr ? permute(lanes, *sources) : lanes);
    }
  }

  volatile __mmask32 masks_[kGroupSwitches][2];
};

}  // namespace
}  // namespace teems::oblivious
