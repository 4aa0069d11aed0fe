#include "enclave/parcel_chain.hpp"

namespace teems {

void adopt_parcel_chain(Server& server, size_t local, const RequestExtension& extension) {
  if (server.memory.parcel_chains.empty()) return;
  ParcelChain& chain = server.memory.parcel_chains[local];
  if (chain.id == extension.chain && chain.step >= extension.step) return;
  // With the old key kept, a fold would hand old parcels to whoever has seized the home.
  chain = {extension.chain, server.epoch(), static_cast<uint32_t>(extension.step), 0};
  server.memory.parcel_keys[local] = {extension.chain_key, {}};
}

void drop_parcel_chain(Server& server, size_t local) {
  if (server.memory.parcel_chains.empty()) return;
  server.memory.parcel_chains[local] = {};
  server.memory.parcel_keys[local] = {};
}

void advance_parcel_chains(Server& server) {
  for (size_t local = 0; local < server.memory.parcel_chains.size(); local++) {
    ParcelChain& chain = server.memory.parcel_chains[local];
    if (chain.step == 0 || chain.step >= kLastStep ||
        server.memory.accounts[local].saved_epoch < chain.first_epoch) {
      continue;
    }
    ParcelKeys& keys = server.memory.parcel_keys[local];
    chain = {chain.id, server.epoch(), chain.step + 1, chain.step};
    keys = {next_chain_key(server.suite(), keys.present), keys.present};
  }
}

const crypto::Block* chain_key_at(const Server& server, size_t local, uint32_t step) {
  if (step == 0) return &server.memory.credentials[local].secret;
  const ParcelChain& chain = server.memory.parcel_chains[local];
  const ParcelKeys& keys = server.memory.parcel_keys[local];
  if (step == chain.step) return &keys.present;
  return step == chain.previous_step ? &keys.previous : nullptr;
}

}  // namespace teems
