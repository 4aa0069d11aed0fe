// Stretches a seed of the platform's entropy, which is slow, into secret random bytes.
#pragma once

#include "crypto/crypto.hpp"
#include "oblivious/oblivious.hpp"

namespace teems::crypto {

// For one thread at a time, like the suite that it uses.
class Generator final : public oblivious::Random {
 public:
  Generator(Suite& suite, const Key& seed) : suite_(&suite), key_(seed) {}
  void fill(Bytes out) override;

 private:
  Suite* suite_;
  Key key_;
  uint64_t counter_ = 0;
};

}  // namespace teems::crypto
