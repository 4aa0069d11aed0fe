// Finds the incarnation that ran a secret epoch, which a token's MAC is bound to.
#pragma once

#include "enclave/memory.hpp"
#include "oblivious/kernels.hpp"

namespace teems {

// The restart history, laid out for a binary search that reads all of each level, but for eight
// epochs at a time. Zeros are a valid start.
class IncarnationIndex {
 public:
  using Id = std::array<SecretWord, 2>;
  static constexpr size_t kMostEpochs = 32;

  void update(const RestartHistory& restarts);

  // Gives zeros for an epoch from before the remembered history, which no token was made with.
  // The epochs are below 2^48. Reveals: how many there are.
  void find(oblivious::Simd simd, std::span<const SecretWord> epochs, Id* ids) const;

 private:
  static constexpr size_t kRemembered = std::tuple_size_v<decltype(RestartHistory::history)>;
  static constexpr size_t kBlocks = kRemembered / oblivious::kBlockWords;

  IncarnationId newest_;
  uint64_t oldest_epoch_;
  size_t count_;
  // The first epochs that each level of the search compares with. The top three take a block each.
  std::array<oblivious::WordBlock, kBlocks + 2> levels_;
  std::array<std::array<oblivious::WordBlock, kBlocks>, 2> ids_;
};

}  // namespace teems
