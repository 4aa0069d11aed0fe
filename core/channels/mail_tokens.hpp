// Granting and authenticating tokens. Nothing here reveals whether there was one.
#pragma once

#include "channels/mail_incarnations.hpp"
#include "enclave/channel.hpp"
#include "enclave/mail_layout.hpp"

namespace teems {

// Part of the sealed state: a change needs a new version of it.
struct Grant {
  SecretWord holder;
  SecretWord holder_tag;
  SecretWord last_epoch;
};
static_assert(sizeof(Grant) == 24);

using MacBlock = std::array<SecretWord, 2>;
inline constexpr size_t kMacBlocks = 4;

// Computes the MACs of many tokens together, so that the cipher sees long runs of blocks.
class TokenMacs {
 public:
  // `blocks` has kMacBlocks for each. They and the index are this thread's own.
  TokenMacs(const Home& home, oblivious::Simd simd, IncarnationIndex& index, size_t count,
            std::span<MacBlock> blocks)
      : home_(&home), simd_(simd), index_(&index), count_(count), blocks_(blocks) {}

  void set_spent(size_t number, const Token& token, Party sender, Party receiver);
  // For one of this epoch, whose incarnation needs no search.
  void set_granted(size_t number, const Token& token, Party sender, Party receiver);
  void compute(crypto::Suite& suite);
  [[nodiscard]] const MacBlock& mac(size_t number) const { return blocks_[number]; }

 private:
  void set(size_t number, const Token& token, Party sender, Party receiver);
  void find_incarnations();

  const Home* home_;
  oblivious::Simd simd_;
  IncarnationIndex* index_;
  size_t count_;
  std::span<MacBlock> blocks_;  // Every token's first block, then every token's second, and so on.
  std::array<size_t, IncarnationIndex::kMostEpochs> waiting_;  // For their incarnations.
  size_t waiting_count_ = 0;
};

struct Decision {
  SecretBit granted;
  Token token;  // Without its MAC.
};

// Decides a client's request, and notes a grant in its table.
Decision decide_grant(const Params& params, uint64_t epoch, const GrantRequest& request,
                      std::span<Grant> grants);

// Whether a token with a true MAC may be spent in this epoch.
SecretBit is_current(const Token& token, uint64_t epoch, uint64_t phase);

}  // namespace teems
