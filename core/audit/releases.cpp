#include "audit/releases.hpp"

#include <sys/mman.h>

#include <algorithm>

#include "audit/jobs.hpp"
#include "audit/stepper.hpp"
#include "enclave/wire.hpp"

namespace teems::audit {
namespace {

struct Recording {
  size_t filled;
  std::array<uint8_t, size_t{1} << 24U> bytes;
};

Recording* tape = nullptr;
size_t position = 0;
bool computing = false;

}  // namespace

void keep_releases() {
  if (tape != nullptr) return;
  void* shared =
      mmap(nullptr, sizeof(Recording), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  require(shared != MAP_FAILED, "no memory for the released values");
  tape = static_cast<Recording*>(shared);
}

void tell_releases() {
  tell("released_bytes", position);
  for (size_t at = 0; at < position; at += sizeof(uint64_t)) {
    tell("released", load<uint64_t>(&tape->bytes[at]));
  }
  std::fill_n(tape->bytes.begin(), position, 0);
  position = tape->filled = 0;
}

Computing::Computing(bool wanted) { computing = wanted && tape != nullptr; }
Computing::~Computing() { computing = false; }

void note_release(const void* data, size_t size) {
  if (!computing) return;
  const Stepping pause(is_stepping());
  require(position + size <= tape->bytes.size(), "an epoch released too much to keep");
  if (position < tape->filled) {
    std::memcpy(const_cast<void*>(data), &tape->bytes[position], size);
  } else {
    std::memcpy(&tape->bytes[position], data, size);
    tape->filled = position + size;
  }
  position += size;
}

}  // namespace teems::audit
