// Finds the lowest free id without reading all that are taken. Who holds an id is public.
#pragma once

#include "enclave/memory.hpp"

namespace teems {

// A binary tree of marks over the accounts, with its root at 1. A mark says that all below it are
// taken. Only a search sets them, so zeros are a valid start.
class FreeIds {
 public:
  static size_t marks_for(size_t accounts) {
    size_t leaves = 1;
    while (leaves < accounts) leaves *= 2;
    return 2 * leaves;
  }

  explicit FreeIds(const Memory& memory)
      : accounts_(memory.accounts), taken_(memory.taken_marks), leaves_(taken_.size() / 2) {}

  // One must be free.
  [[nodiscard]] size_t lowest() const {
    while (true) {
      size_t node = 1;
      while (node < leaves_) node = 2 * node + taken_[2 * node];
      if (accounts_[node - leaves_].standing == Standing::free) return node - leaves_;
      for (taken_[node] = 1; taken_[node ^ 1U] != 0; node /= 2) taken_[node / 2] = 1;
    }
  }

  void release(size_t local) const {
    accounts_[local].reset(Standing::free);
    for (size_t node = leaves_ + local; node > 0; node /= 2) taken_[node] = 0;
  }

 private:
  std::span<Account> accounts_;
  Bytes taken_;
  size_t leaves_;
};

}  // namespace teems
