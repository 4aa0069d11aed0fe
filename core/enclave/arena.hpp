// Cuts tables out of one block of memory.
#pragma once

#include <algorithm>
#include <cstdint>
#include <span>

#include "enclave/plan.hpp"

#ifdef TEEMS_RED_ZONES
#include <sanitizer/asan_interface.h>
#endif

namespace teems {

// With a null base it only measures, so that the plan and the enclave cannot disagree. Its tables
// then have their sizes, and addresses that must not be touched.
class Arena {
 public:
  // In the fuzzers' build, each table of a guarded arena has a gap behind it that is watched.
  Arena(uint8_t* base, bool guarded) : base_(base), guarded_(guarded) {}

  template <class T>
  std::span<T> take(size_t count) {
    const size_t start = used_;
    used_ += round_up(count * sizeof(T), 64);
#ifdef TEEMS_RED_ZONES
    if (guarded_) used_ += 256;
    const size_t end = start + count * sizeof(T);
    if (guarded_ && base_ != nullptr) ASAN_POISON_MEMORY_REGION(base_ + end, used_ - end);
#endif
    if (base_ == nullptr) return {reinterpret_cast<T*>(kNoMemory), count};
    return {reinterpret_cast<T*>(base_ + start), count};
  }

  // Takes what was taken from `start` on a second time, and more if that is too little.
  template <class T>
  std::span<T> take_again([[maybe_unused]] size_t start, size_t count) {
    const size_t end = used_;
#ifndef TEEMS_RED_ZONES  // The gaps of either use would lie in the other's tables.
    used_ = start;
#endif
    const std::span<T> taken = take<T>(count);
    used_ = std::max(used_, end);
    return taken;
  }

  [[nodiscard]] size_t used() const { return used_; }

 private:
  static constexpr uintptr_t kNoMemory = uintptr_t{1} << 62U;  // Null allows no arithmetic.

  uint8_t* base_;
  [[maybe_unused]] bool guarded_;
  size_t used_ = 0;
};

}  // namespace teems
