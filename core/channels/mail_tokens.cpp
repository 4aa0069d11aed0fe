#include "channels/mail_tokens.hpp"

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

void TokenMacs::set(size_t number, const Token& token, Party sender, Party receiver) {
  blocks_[number] = {token.granted_and_slot, token.last_and_phase};
  blocks_[count_ + number] = {sender.id, sender.tag};
  blocks_[2 * count_ + number] = {receiver.id, receiver.tag};
  blocks_[3 * count_ + number] = incarnation_at(home_->restarts(), token.granted_and_slot & kLow48);
}

// CBC-MAC, which is sound here because every input has the same length.
void TokenMacs::compute(crypto::Suite& suite) {
  if (count_ == 0) return;
  const std::span<MacBlock> chain = blocks_.first(count_);
  for (size_t block = 1; block <= kMacBlocks; block++) {
    suite.permute(home_->fleet_key(), array_bytes(chain));
    for (size_t i = 0; block < kMacBlocks && i < count_; i++) {
      const MacBlock& next = blocks_[block * count_ + i];
      chain[i] = {chain[i][0] ^ next[0], chain[i][1] ^ next[1]};
    }
  }
}

Decision decide_grant(const Params& params, uint64_t epoch, const GrantRequest& request,
                      std::span<Grant> grants) {
  const auto& [holder, slot, phase, last] = request;
  const SecretBit sensible = less(holder.id, params.clients) & less(slot, params.token_in) &
                             less(epoch, last) & !less(kLow48, last);
  const SecretWord wanted = phase * params.token_in + slot;

  SecretBit granted = SecretBit::lowest_of(0);
  for (size_t i = 0; i < grants.size(); i++) {
    Grant& grant = grants[i];
    const SecretBit lapsed = !less(epoch, grant.last_epoch);
    const SecretBit renewal = equal(grant.holder, holder.id) & equal(grant.holder_tag, holder.tag) &
                              !less(last, grant.last_epoch);
    const SecretBit take = sensible & equal(wanted, i) & (lapsed | renewal);
    grant = {select(take, holder.id, grant.holder), select(take, holder.tag, grant.holder_tag),
             select(take, last, grant.last_epoch)};
    granted = granted | take;
  }
  return {granted, {(slot << 48U) | epoch, (phase << 48U) | (last & kLow48), {0, 0}}};
}

SecretBit is_current(const Token& token, uint64_t epoch, uint64_t phase) {
  return equal(token.last_and_phase >> 48U, phase) & less(token.granted_and_slot & kLow48, epoch) &
         !less(token.last_and_phase & kLow48, epoch);
}

}  // namespace teems
