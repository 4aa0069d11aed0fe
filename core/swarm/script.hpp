// What all the simulated clients of an experiment know and mean to do, epoch by epoch.
#pragma once

#include "enclave/wire.hpp"
#include "swarm/traffic.hpp"

namespace teems::swarm {

// The first `setup_epochs` grant one token for each receiver; traffic follows.
struct Script {
  Script(const Params& params, std::string_view pattern, uint64_t seed, uint64_t epochs);

  // Moves on to the next epoch.
  void advance();

  [[nodiscard]] bool in_setup() const { return epoch <= setup_epochs; }
  // Where a receiver's token for this slot and the present phase is kept.
  [[nodiscard]] size_t token_index(Port receiver) const {
    return (receiver.client * pairings.size() + pairing) * plan.params.token_in + receiver.slot;
  }

  Plan plan;
  Traffic traffic;
  std::vector<Pairing> pairings;  // One for each phase that the run will see.
  uint32_t slots_used = 0;
  uint64_t setup_epochs = 0;
  std::vector<uint64_t> tags;
  std::vector<Token> tokens;

  uint64_t epoch = 0;
  size_t pairing = 0;
  uint32_t granting_slot = 0;
  std::vector<uint32_t> id_receivers;
  std::vector<uint32_t> id_demand;  // For each receiver.
};

size_t script_bytes(const Params& params, uint64_t epochs);

}  // namespace teems::swarm
