// The linker sends memcpy and memset here. The SDK's memcpy guards the host's memory against stale
// data (INTEL-SA-00615 and 00657), but crawls unless both ends are aligned to 8. The guard only
// needs the outer end aligned, so the SDK gets the ragged edges and the rest moves in words.
#include <sgx_trts.h>

#include <algorithm>
#include <cstdint>

extern "C" void* __real_memcpy(void* to, const void* from, size_t size);

namespace {

constexpr size_t kWordBytes = 8;
using Lane = uint8_t __attribute__((vector_size(16), aligned(1), may_alias));
// Below this, a string instruction spends most of its time starting.
constexpr size_t kLongBytes = 1024;

void copy_words(uint8_t* to, const uint8_t* from, size_t words) {
  asm volatile("rep movsq" : "+D"(to), "+S"(from), "+c"(words) : : "memory");
}

void copy_inside(uint8_t* to, const uint8_t* from, size_t size) {
  if (size < sizeof(Lane) || size >= kLongBytes) {
    asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
    return;
  }
  const auto copy_lane = [&](size_t at) {
    *reinterpret_cast<Lane*>(to + at) = *reinterpret_cast<const Lane*>(from + at);
    asm volatile("" : : : "memory");  // Or the compiler may turn the loop back into memcpy.
  };
  const size_t last = size - sizeof(Lane);
  for (size_t at = 0; at < last; at += sizeof(Lane)) copy_lane(at);
  copy_lane(last);
}

void copy_across(uint8_t* to, const uint8_t* from, size_t size, const void* outer) {
  const size_t head = std::min(size, -reinterpret_cast<uintptr_t>(outer) % kWordBytes);
  const size_t words = (size - head) / kWordBytes;
  const size_t tail = head + words * kWordBytes;
  __real_memcpy(to, from, head);
  copy_words(to + head, from + head, words);
  __real_memcpy(to + tail, from + tail, size - tail);
}

}  // namespace

extern "C" void* __wrap_memcpy(uint8_t* to, const uint8_t* from, size_t size) {
  const bool to_inside = sgx_is_within_enclave(to, size) == 1;
  const bool from_inside = sgx_is_within_enclave(from, size) == 1;
  if (to_inside && from_inside) {
    copy_inside(to, from, size);
  } else if (to_inside || from_inside) {
    copy_across(to, from, size, to_inside ? from : to);
  } else {
    __real_memcpy(to, from, size);
  }
  return to;
}

extern "C" void* __wrap_memset(void* to, int value, size_t size) {
  void* next = to;
  asm volatile("rep stosb" : "+D"(next), "+c"(size) : "a"(value) : "memory");
  return to;
}
