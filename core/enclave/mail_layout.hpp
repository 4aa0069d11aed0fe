// Where mail lies in a plain bundle, mailbox and folded parcel, and how its headers are packed.
#pragma once

#include "enclave/plan.hpp"
#include "enclave/wire.hpp"

namespace teems {

// Where the first channel's fields start.
inline constexpr FieldBytes kFirstFields{sizeof(Control), sizeof(Notice), 0};

// Offsets in bytes. Among the messages, those with tokens come first.
class MailLayout {
 public:
  explicit MailLayout(const Params& params, FieldBytes start = kFirstFields)
      : params_(params), start_(start) {}

  [[nodiscard]] size_t token(size_t slot) const { return start_.bundle + slot * sizeof(Token); }
  [[nodiscard]] size_t sent(size_t slot) const {
    return token(params_.token_out) + slot * params_.msg_size;
  }
  [[nodiscard]] size_t sent_by_id(size_t i) const { return sent(params_.token_out + i); }

  [[nodiscard]] size_t received(size_t slot) const {
    return start_.mailbox + slot * params_.msg_size;
  }
  [[nodiscard]] size_t received_by_id(size_t i) const { return received(params_.token_in + i); }

  [[nodiscard]] size_t backlog(size_t phase, size_t slot) const {
    return start_.folded + (phase * params_.token_in + slot) * params_.backlog * params_.msg_size;
  }
  [[nodiscard]] size_t id_backlog() const { return backlog(params_.token_cycle, 0); }

  [[nodiscard]] FieldBytes bytes() const {
    return {sent_by_id(params_.id_out) - start_.bundle,
            received_by_id(params_.id_in) - start_.mailbox,
            backlog(params_.token_cycle, params_.id_in > 0 ? 1 : 0) - start_.folded};
  }

 private:
  Params params_;
  FieldBytes start_;
};

struct Party {
  SecretWord id;
  SecretWord tag;
};

// In a bundle the party is the receiver. In a mailbox it is the sender, with a tag of zero.
inline MessageHeader message_header(Party party, SecretWord length) {
  return {(party.id + 1) | (length << 32U), party.tag};
}
// The id of padding is all ones.
inline Party party_of(const MessageHeader& header) {
  return {(header.id_and_length & 0xFFFFFFFF) - 1, header.tag & kLow48};
}
inline SecretWord length_of(const MessageHeader& header) { return header.id_and_length >> 32U; }

struct GrantRequest {
  Party holder;
  SecretWord slot;
  SecretWord phase;
  SecretWord last_epoch;
};

inline Control control_for(const GrantRequest& request) {
  return {0, (request.holder.id + 1) | (request.slot << 32U) | (request.phase << 40U),
          request.holder.tag, request.last_epoch};
}
inline GrantRequest request_in(const Control& control) {
  const SecretWord packed = control.holder_slot_phase;
  return {{(packed & 0xFFFFFFFF) - 1, control.holder_tag & kLow48},
          (packed >> 32U) & 0xFF,
          (packed >> 40U) & 0xFF,
          control.last_epoch};
}

}  // namespace teems
