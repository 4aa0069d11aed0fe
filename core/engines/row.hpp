// A message on its way through the fleet: a 16-byte header, then the body.
#pragma once

#include "enclave/plan.hpp"
#include "enclave/wire.hpp"

namespace teems {

struct RowHeader {
  SecretWord route;  // Home server, slot there and sender, from the top: the key of every sort.
  SecretWord tag_and_length;
};

inline constexpr unsigned kSenderBits = 26;
inline constexpr uint64_t kPadding = uint64_t{1} << 62U;  // Sorts after every route.

inline SecretBit is_real(SecretWord route) { return SecretBit::lowest_of((route >> 62U) ^ 1); }
inline SecretWord sender_of(SecretWord route) { return route & ((uint64_t{1} << kSenderBits) - 1); }
inline SecretWord home_of(const Plan& plan, SecretWord route) {
  return route >> (kSenderBits + plan.slot_bits);
}
inline SecretWord slot_of(const Plan& plan, SecretWord route) {
  return (route >> kSenderBits) & ((uint64_t{1} << plan.slot_bits) - 1);
}

// Finds a receiver's slots by multiplying, since the time of a division depends on its operands.
class Addressing {
 public:
  explicit Addressing(const Plan& plan)
      : plan_(&plan), reciprocal_((uint64_t{1} << kScale) / plan.params.servers + 1) {}

  [[nodiscard]] SecretWord route(SecretWord receiver, SecretWord slot, uint64_t sender) const {
    const SecretWord local = (receiver * reciprocal_) >> kScale;
    const SecretWord home = receiver - local * plan_->params.servers;
    return (((home << plan_->slot_bits) | (local * plan_->in_slots + slot)) << kSenderBits) |
           sender;
  }

 private:
  static constexpr unsigned kScale = 36;  // Exact for 2^26 ids and 256 servers.
  const Plan* plan_;
  uint64_t reciprocal_;
};

// Sets `to` to `from` where `keep` is set, and to zeros otherwise.
inline void copy_or_blank(SecretBit keep, uint8_t* __restrict to, const uint8_t* __restrict from,
                          size_t bytes) {
  for (size_t at = 0; at < bytes; at += sizeof(SecretWord)) {
    store(to + at, load<SecretWord>(from + at) & keep.mask());
  }
}

}  // namespace teems
