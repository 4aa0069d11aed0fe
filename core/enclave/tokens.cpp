#include "enclave/tokens.hpp"

namespace teems {
namespace {

// Zero for an epoch from before the remembered history, which no token was made with.
MacBlock incarnation_at(const RestartHistory& restarts, SecretWord epoch) {
  MacBlock id{0, 0};
  for (size_t i = 0; i < restarts.incarnations; i++) {
    const Incarnation& incarnation = restarts.history[i];
    const SecretBit later = less(epoch, incarnation.first_epoch);
    id = {select(later, id[0], incarnation.id[0]), select(later, id[1], incarnation.id[1])};
  }
  return id;
}

}  // namespace

TokenMacs::TokenMacs(const Server& server, size_t count, size_t thread)
    : server_(&server),
      suite_(&server.suite(thread)),
      count_(count),
      blocks_(server.memory.thread_scratch[thread].mac_blocks) {}

void TokenMacs::set(size_t number, const Token& token, Party sender, Party receiver) {
  blocks_[number] = {token.granted_and_slot, token.last_and_phase};
  blocks_[count_ + number] = {sender.id, sender.tag};
  blocks_[2 * count_ + number] = {receiver.id, receiver.tag};
  blocks_[3 * count_ + number] =
      incarnation_at(*server_->memory.restarts, token.granted_and_slot & kLow48);
}

// CBC-MAC, which is sound here because every input has the same length.
void TokenMacs::compute() {
  if (count_ == 0) return;
  const std::span<MacBlock> chain = blocks_.first(count_);
  for (size_t block = 1; block <= kMacBlocks; block++) {
    suite_->permute(server_->memory.keys->fleet_key, array_bytes(chain));
    for (size_t i = 0; block < kMacBlocks && i < count_; i++) {
      const MacBlock& next = blocks_[block * count_ + i];
      chain[i] = {chain[i][0] ^ next[0], chain[i][1] ^ next[1]};
    }
  }
}

Decision decide_grant(Server& server, size_t local, const Control& control) {
  const Params& params = server.params;
  const uint64_t epoch = server.epoch();
  const Party holder{(control.holder_slot_phase & 0xFFFFFFFF) - 1, control.holder_tag & kLow48};
  const SecretWord slot = (control.holder_slot_phase >> 32U) & 0xFF;
  const SecretWord phase = (control.holder_slot_phase >> 40U) & 0xFF;
  const SecretWord last = control.last_epoch;
  const SecretBit sensible = less(holder.id, params.clients) & less(slot, params.token_in) &
                             less(epoch, last) & !less(kLow48, last);
  const SecretWord wanted = phase * params.token_in + slot;

  SecretBit granted = SecretBit::lowest_of(0);
  const size_t grants = server.plan.client_grants;
  for (size_t i = 0; i < grants; i++) {
    Grant& grant = server.memory.grants[local * grants + i];
    const SecretBit lapsed = !less(epoch, grant.last_epoch);
    const SecretBit renewal = equal(grant.holder, holder.id) & equal(grant.holder_tag, holder.tag) &
                              !less(last, grant.last_epoch);
    const SecretBit take = sensible & equal(wanted, i) & (lapsed | renewal);
    grant = {select(take, holder.id, grant.holder), select(take, holder.tag, grant.holder_tag),
             select(take, last, grant.last_epoch)};
    granted = granted | take;
  }
  return {granted, {(slot << 48U) | epoch, (phase << 48U) | (last & kLow48), {0, 0}}, holder};
}

SecretBit is_current(const Token& token, uint64_t epoch, uint64_t phase) {
  return equal(token.last_and_phase >> 48U, phase) & less(token.granted_and_slot & kLow48, epoch) &
         !less(token.last_and_phase & kLow48, epoch);
}

}  // namespace teems
