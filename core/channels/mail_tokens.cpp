#include "channels/mail_tokens.hpp"

#include "oblivious/switching.hpp"

namespace teems {
namespace {

constexpr size_t kRemembered = std::tuple_size_v<decltype(RestartHistory::history)>;

// The history ends in zeros, which no epoch reaches.
SecretBit has_reached(SecretWord epoch, const Incarnation& incarnation) {
  return less(SecretWord(incarnation.first_epoch) - 1, epoch);
}

// Copies the last run of kSize whose first incarnation the epoch has reached, or else zeros.
// Reveals: the count.
template <size_t kSize>
void pick_run(oblivious::Simd simd, const Incarnation* from, size_t count, SecretWord epoch,
              std::array<Incarnation, kSize>& run) {
  static_assert(sizeof run % oblivious::kPickedBytes == 0 && kRemembered % kSize == 0);
  std::array<uint32_t, kRemembered / kSize> masks;
  const size_t runs = (count + kSize - 1) / kSize;
  SecretBit later = SecretBit::lowest_of(0);
  for (size_t i = runs; i-- > 0;) {
    const SecretBit reached = has_reached(epoch, from[i * kSize]);
    (reached & !later).mask().store_low(masks[i]);
    later = reached;
  }
  oblivious::kernels_for(simd).pick_row(bytes_of(*from).data(), runs, sizeof run, masks.data(),
                                        writable_bytes_of(run).data());
}

// Zero for an epoch from before the remembered history, which no token was made with. It reads all
// of the history, but in whole vectors, and compares at most 32 epochs.
MacBlock incarnation_at(oblivious::Simd simd, const RestartHistory& restarts, SecretWord epoch) {
  auto left = std::span(restarts.history).first(restarts.incarnations);
  const auto narrow_to = [&](auto& run) {
    if (left.size() <= run.size()) return;
    pick_run(simd, left.data(), left.size(), epoch, run);
    left = run;
  };
  alignas(64) std::array<Incarnation, 64> long_run;
  alignas(64) std::array<Incarnation, 8> short_run;
  narrow_to(long_run);
  narrow_to(short_run);
  MacBlock id{0, 0};
  for (const Incarnation& each : left) {
    const SecretBit reached = has_reached(epoch, each);
    id = {select(reached, each.id[0], id[0]), select(reached, each.id[1], id[1])};
  }
  return id;
}

}  // namespace

void TokenMacs::set_spent(size_t number, const Token& token, Party sender, Party receiver) {
  set(number, token, sender, receiver,
      incarnation_at(simd_, home_->restarts(), token.granted_and_slot & kLow48));
}

void TokenMacs::set_granted(size_t number, const Token& token, Party sender, Party receiver) {
  const IncarnationId& id = home_->restarts().present().id;
  set(number, token, sender, receiver, {id[0], id[1]});
}

void TokenMacs::set(size_t number, const Token& token, Party sender, Party receiver,
                    const MacBlock& incarnation) {
  blocks_[number] = {token.granted_and_slot, token.last_and_phase};
  blocks_[count_ + number] = {sender.id, sender.tag};
  blocks_[2 * count_ + number] = {receiver.id, receiver.tag};
  blocks_[3 * count_ + number] = incarnation;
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
