// Picks at most id_in of the ID messages to each receiver, uniformly. Their keys (id, tag, draw)
// are lined up behind a key with the receiver's true tag. A message with no such key before it
// cannot be delivered, and displaces nothing.
#pragma once

#include "enclave/channel.hpp"
#include "enclave/mail_layout.hpp"

namespace teems {

inline constexpr Party kNobodysAddress{(uint64_t{1} << 27U) - 1, kLow48};

class Admission {
 public:
  // Adds itself to the schedule.
  Admission(Schedule& epoch, const Home& home, bool hashed);

  // Every client must enter all its ID messages in every epoch.
  void enter(size_t local, size_t message, Party receiver) const {
    set_key(messages_, local * id_out_ + message, receiver, 0);
  }
  // From 1 to id_in for the slot that it won, or 0.
  [[nodiscard]] SecretWord verdict(size_t local, size_t message) const {
    return verdicts_[local * id_out_ + message];
  }

 private:
  static constexpr unsigned kDrawBits = 53;  // What 27 bits of id and 48 of tag leave.
  static constexpr uint64_t kReceiversWeight = uint64_t{1} << 40U;  // More than all the messages.

  static void set_key(oblivious::Keys keys, size_t i, Party party, SecretWord draw) {
    keys.high[i] = (party.id << (kDrawBits - 16)) | (party.tag >> (64 - kDrawBits));
    keys.low[i] = (party.tag << kDrawBits) | draw;
  }
  static SecretBit same_address(oblivious::Keys keys, size_t i, size_t j) {
    return !nonzero((keys.high[i] ^ keys.high[j]) | ((keys.low[i] ^ keys.low[j]) >> kDrawBits));
  }
  // The weights of one address's keys, summed in their order, give the verdicts.
  static void weigh(const Context& context, oblivious::Keys keys, std::span<SecretWord> weights);
  static void judge(const Context& context, std::span<const SecretWord> sums, uint8_t* verdicts);

  void draw_keys(const Context& context, const Home& home) const;

  // Two ways to bring the keys of one address together, in seven rounds or in two.
  void by_column_sort(Schedule& epoch, const Home& home);
  void by_hash(Schedule& epoch, const Home& home);
  static void pick_servers(const Context& context, const Home& home, oblivious::Keys keys,
                           std::span<SecretWord> servers);

  size_t id_out_;
  oblivious::Keys messages_;  // These two may be longer than the clients need.
  oblivious::Keys receivers_;
  const uint8_t* verdicts_ = nullptr;
};

}  // namespace teems
