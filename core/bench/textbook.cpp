#include "bench/textbook.hpp"

#include <cstring>
#include <random>
#include <stdexcept>

#include "platform/cpu.hpp"
#include "platform/helper_threads.hpp"
#include "platform/pages.hpp"

namespace teems::bench {
namespace {

constexpr size_t kRowBytes = 256;
struct alignas(64) Row {
  uint64_t words[kRowBytes / sizeof(uint64_t)];
};

using Layer = void (*)(Row* rows, size_t half, bool ascending);

template <size_t kVectorBytes>
inline __attribute__((always_inline)) void compare_halves(Row* rows, size_t half, bool ascending) {
  typedef uint64_t Vector __attribute__((vector_size(kVectorBytes), may_alias));
  for (size_t i = 0; i < half; i++) {
    const bool misplaced = (rows[i].words[0] > rows[i + half].words[0]) == ascending;
    const uint64_t mask = opaque(0 - static_cast<uint64_t>(misplaced));
    Vector* lower = reinterpret_cast<Vector*>(rows + i);
    Vector* upper = reinterpret_cast<Vector*>(rows + i + half);
    for (size_t slice = 0; slice < kRowBytes / kVectorBytes; slice++) {
      const Vector a = lower[slice];
      const Vector b = upper[slice];
      lower[slice] = a ^ ((a ^ b) & mask);
      upper[slice] = b ^ ((a ^ b) & mask);
    }
  }
}

void portable_layer(Row* rows, size_t half, bool ascending) {
  compare_halves<16>(rows, half, ascending);
}

#ifdef __x86_64__
__attribute__((target("avx2"))) void avx2_layer(Row* rows, size_t half, bool ascending) {
  compare_halves<32>(rows, half, ascending);
}
__attribute__((target("avx512f"))) void avx512_layer(Row* rows, size_t half, bool ascending) {
  compare_halves<64>(rows, half, ascending);
}
#endif

Layer widest_layer() {
#ifdef __x86_64__
  const oblivious::Simd best = platform::available_simd().front();
  if (best == oblivious::Simd::avx512) return avx512_layer;
  if (best == oblivious::Simd::avx2) return avx2_layer;
#endif
  return portable_layer;
}

void merge_bitonic(Layer layer, Row* rows, size_t count, bool ascending) {
  const size_t half = count / 2;
  layer(rows, half, ascending);
  if (half == 1) return;
  merge_bitonic(layer, rows, half, ascending);
  merge_bitonic(layer, rows + half, half, ascending);
}

void sort_bitonic(Layer layer, Row* rows, size_t count, bool ascending) {
  if (count == 1) return;
  sort_bitonic(layer, rows, count / 2, ascending);
  sort_bitonic(layer, rows + count / 2, count / 2, !ascending);
  merge_bitonic(layer, rows, count, ascending);
}

template <class Work>
double cpu_seconds_of(const Work& work) {
  const double start = platform::thread_cpu_seconds();
  work();
  return platform::thread_cpu_seconds() - start;
}

}  // namespace

double time_textbook_sort(unsigned log_rows) {
  const size_t count = size_t{1} << log_rows;
  const platform::Pages memory(count * kRowBytes);
  auto* rows = reinterpret_cast<Row*>(memory.bytes().data());
  std::mt19937_64 keys(count);
  for (size_t i = 0; i < count; i++) rows[i] = {{keys()}};
  const double seconds = cpu_seconds_of([&] { sort_bitonic(widest_layer(), rows, count, true); });
  for (size_t i = 1; i < count; i++) {
    if (rows[i - 1].words[0] > rows[i].words[0])
      throw std::logic_error("the baseline did not sort");
  }
  return seconds;
}

double time_copy(unsigned log_rows) {
  const size_t bytes = kRowBytes << log_rows;
  const platform::Pages source(bytes);
  const platform::Pages target(bytes);
  std::memset(source.bytes().data(), 1, bytes);
  std::memset(target.bytes().data(), 2, bytes);
  return cpu_seconds_of([&] { std::memcpy(target.bytes().data(), source.bytes().data(), bytes); });
}

}  // namespace teems::bench
