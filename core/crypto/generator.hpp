// Stretches a seed of the platform's entropy, which is slow, into secret random bytes.
#pragma once

#include "crypto/crypto.hpp"
#include "oblivious/oblivious.hpp"

namespace teems::crypto {

// Each call erases the key that it used. For one thread at a time, like the suite that it uses.
class Generator final : public oblivious::Random {
 public:
  Generator(Suite& suite, const Key& seed) : suite_(&suite), key_(seed) {}
  void fill(Bytes out) override;

 private:
  Suite* suite_;
  Key key_;
};

}  // namespace teems::crypto
