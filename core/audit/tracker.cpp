// The linker takes these marks in place of the product's empty ones.
#include "audit/tracker.hpp"

#include <algorithm>
#include <array>
#include <vector>

#ifdef TEEMS_MEMORY_SANITIZER

#include <sanitizer/allocator_interface.h>
#include <sanitizer/msan_interface.h>

// Or a block would inherit the taint of one that was freed, and the C++ library's writes keep it.
extern "C" void __sanitizer_malloc_hook(const volatile void* block, size_t size) {
  __msan_unpoison(block, size);
}

namespace teems {

void mark_secret(const void* data, size_t size) { __msan_poison(data, size); }
void mark_public(const void* data, size_t size) { __msan_unpoison(data, size); }

uint64_t with_carries(uint64_t value) {
  if (__msan_test_shadow(&value, sizeof value) >= 0) __msan_poison(&value, sizeof value);
  return value;
}

void audit::expect_public(ConstBytes bytes) {
  __msan_check_mem_is_initialized(bytes.data(), bytes.size());
}

bool audit::is_secret(ConstBytes bytes) {
  return std::all_of(bytes.begin(), bytes.end(),
                     [](const uint8_t& byte) { return __msan_test_shadow(&byte, 1) == 0; });
}

void audit::stop_tracking() { __msan_scoped_disable_interceptor_checks(); }

}  // namespace teems

#else

#include "audit/releases.hpp"

namespace teems {
namespace {

constexpr uintptr_t kMemcheck = uintptr_t{'M'} << 24U | uintptr_t{'C'} << 16U;
enum class Ask : uintptr_t { make_undefined = 1, make_defined = 2, check = 5, get_bits = 8 };

// A client request: rotations that do nothing on a CPU. Spelled out, because valgrind and its
// headers may be installed after this package.
void ask(Ask what, const void* first, uintptr_t second, uintptr_t third = 0) {
  const std::array<uintptr_t, 6> words{kMemcheck + static_cast<uintptr_t>(what),
                                       reinterpret_cast<uintptr_t>(first), second, third};
  uintptr_t answer = 0;
  asm volatile(
      "rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi;"
      "xchgq %%rbx, %%rbx"
      : "+d"(answer)
      : "a"(words.data())
      : "cc", "memory");
}

}  // namespace

void mark_secret(const void* data, size_t size) { ask(Ask::make_undefined, data, size); }
void mark_public(const void* data, size_t size) {
  ask(Ask::make_defined, data, size);
  audit::note_release(data, size);
}

void audit::expect_public(ConstBytes bytes) { ask(Ask::check, bytes.data(), bytes.size()); }

bool audit::is_secret(ConstBytes bytes) {
  std::vector<uint8_t> bits(bytes.size());
  ask(Ask::get_bits, bytes.data(), reinterpret_cast<uintptr_t>(bits.data()), bytes.size());
  return std::count(bits.begin(), bits.end(), 0) == 0;
}

void audit::stop_tracking() {}

}  // namespace teems

#endif
