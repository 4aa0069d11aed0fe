// Granting and authenticating tokens. Nothing here reveals whether there was one.
#pragma once

#include "enclave/server.hpp"

namespace teems {

struct Party {
  SecretWord id;
  SecretWord tag;
};

// Computes the MACs of many tokens together, so that the cipher sees long runs of blocks.
class TokenMacs {
 public:
  TokenMacs(const Server& server, size_t count, size_t thread);

  void set(size_t number, const Token& token, Party sender, Party receiver);
  void compute();
  [[nodiscard]] const MacBlock& mac(size_t number) const { return blocks_[number]; }

 private:
  const Server* server_;
  crypto::Suite* suite_;
  size_t count_;
  std::span<MacBlock> blocks_;  // Every token's first block, then every token's second, and so on.
};

struct Decision {
  SecretBit granted;
  Token token;  // Without its MAC.
  Party holder;
};

// Decides a client's request, and notes a grant in its table.
Decision decide_grant(Server& server, size_t local, const Control& control);

// Whether a token with a true MAC may be spent in this epoch.
SecretBit is_current(const Token& token, uint64_t epoch, uint64_t phase);

}  // namespace teems
