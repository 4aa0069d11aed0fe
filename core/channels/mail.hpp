// The paper's two channels, which share their rows: messages with a token, and messages by ID.
// An epoch ingests them, admits some of those by ID, and has the engine move all to their slots.
#pragma once

#include <optional>

#include "channels/mail_admission.hpp"
#include "channels/mail_tokens.hpp"

namespace teems {

class Mail final : public ChannelState {
 public:
  Mail(Schedule& epoch, const Home& home, FieldBytes start);

  void prefetch_for(size_t local) const override;
  void ingest(const Context& context, const Bundles& bundles) override;
  void write_mailbox(size_t local, uint8_t* mailbox) const override;
  void fold(uint64_t epoch, const uint8_t* mailbox, uint8_t* folded) const override;

 private:
  class Batch;

  void pad_absent_clients(const Context& context) const;
  void give_slots(const Context& context) const;

  const Plan plan_;
  const Home home_;
  const MailLayout layout_;
  std::span<Grant> grants_;
  std::span<MacBlock> mac_blocks_;            // An equal part for each thread.
  std::span<IncarnationIndex> incarnations_;  // One for each thread.
  std::optional<Admission> admission_;
  MailBuffers buffers_{};
};

}  // namespace teems
