#include "channels/mail_tokens.hpp"

namespace teems {

void TokenMacs::set_spent(size_t number, const Token& token, Party sender, Party receiver) {
  set(number, token, sender, receiver);
  waiting_[waiting_count_++] = number;
  if (waiting_count_ == waiting_.size()) find_incarnations();
}

void TokenMacs::set_granted(size_t number, const Token& token, Party sender, Party receiver) {
  const IncarnationId& id = home_->restarts().present().id;
  set(number, token, sender, receiver);
  blocks_[3 * count_ + number] = {id[0], id[1]};
}

void TokenMacs::set(size_t number, const Token& token, Party sender, Party receiver) {
  blocks_[number] = {token.granted_and_slot, token.last_and_phase};
  blocks_[count_ + number] = {sender.id, sender.tag};
  blocks_[2 * count_ + number] = {receiver.id, receiver.tag};
}

void TokenMacs::find_incarnations() {
  std::array<SecretWord, IncarnationIndex::kMostEpochs> epochs;
  std::array<MacBlock, IncarnationIndex::kMostEpochs> ids;
  for (size_t i = 0; i < waiting_count_; i++) epochs[i] = blocks_[waiting_[i]][0] & kLow48;
  index_->update(home_->restarts());
  index_->find(simd_, {epochs.data(), waiting_count_}, ids.data());
  for (size_t i = 0; i < waiting_count_; i++) blocks_[3 * count_ + waiting_[i]] = ids[i];
  waiting_count_ = 0;
}

// CBC-MAC, which is sound here because every input has the same length.
void TokenMacs::compute(crypto::Suite& suite) {
  if (count_ == 0) return;
  find_incarnations();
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
