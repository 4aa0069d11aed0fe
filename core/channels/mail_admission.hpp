// Picks at most id_in of the ID messages to each receiver, uniformly. A sort of (id, tag, draw)
// across the fleet lines them up behind a key with the receiver's true tag. A message with no such
// key before it cannot be delivered, and displaces nothing.
#pragma once

#include "enclave/channel.hpp"
#include "enclave/fleet_sort.hpp"
#include "enclave/mail_layout.hpp"

namespace teems {

inline constexpr Party kNobodysAddress{(uint64_t{1} << 27U) - 1, kLow48};

class Admission {
 public:
  // Adds itself to the schedule.
  Admission(Schedule& epoch, const Home& home);

  // Every client must enter all its ID messages in every epoch.
  void enter(size_t local, size_t message, Party receiver) const {
    set_key(order_.keys(), local * id_out_ + message, receiver, 0);
  }
  // From 1 to id_in for the slot that it won, or 0.
  [[nodiscard]] SecretWord verdict(size_t local, size_t message) const {
    return order_.rows().data[local * id_out_ + message];
  }

 private:
  static constexpr unsigned kDrawBits = 53;  // What 27 bits of id and 48 of tag leave.

  static void set_key(oblivious::Keys keys, size_t i, Party party, SecretWord draw) {
    keys.high[i] = (party.id << (kDrawBits - 16)) | (party.tag >> (64 - kDrawBits));
    keys.low[i] = (party.tag << kDrawBits) | draw;
  }
  void draw_keys(const Context& context, const Home& home) const;

  size_t id_out_;
  FleetSort order_;
};

}  // namespace teems
