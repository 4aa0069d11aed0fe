// Leaks planted in a kernel's switch. No enclave links them.
#include <immintrin.h>

#include "audit/jobs.hpp"

namespace teems::audit {

void run_avx512_leak(std::string_view name, ConstBytes secret) {
  alignas(64) static std::array<uint8_t, 64> row;
  static volatile uint8_t swaps = 0;
  const __m512i a = _mm512_loadu_si512(secret.data());
  const __m512i b = _mm512_loadu_si512(secret.data() + sizeof a);
  uint64_t crossed = _mm512_cmpgt_epu8_mask(a, b);
  if (name == "vector-branch") {
    for (unsigned lane = 0; lane < 64; lane++, crossed >>= 1U) {
      if ((crossed & 1U) != 0) swaps = swaps + 1;
    }
  } else {
    require(name == "masked-store", "no leak has that name");
    _mm512_mask_storeu_epi8(row.data(), crossed, b);
    asm volatile("" : : "r"(row.data()) : "memory");
  }
}

}  // namespace teems::audit
