// Holds mailboxes and stored mail against the script, and counts what became of each message.
#pragma once

#include "enclave/mail_layout.hpp"
#include "swarm/checked_clients.hpp"
#include "swarm/script.hpp"

namespace teems::swarm {

class DeliveryCheck : public DeliveryCounter {
 public:
  explicit DeliveryCheck(const Script& script);

  void check_mailbox(const EpochTraffic& traffic, uint32_t client, const uint8_t* mailbox);
  // The client has had the mail of `first_epoch` already.
  void check_fold(uint64_t first_epoch, uint64_t last_epoch, uint32_t client,
                  const uint8_t* folded);
  // For a client that is away from a fleet that stores nothing.
  void drop_mail(const EpochTraffic& traffic, uint32_t client);

 private:
  using Epochs = std::span<const EpochTraffic* const>;

  [[nodiscard]] bool is_from(const EpochTraffic& traffic, Port sender, const uint8_t* message);
  [[nodiscard]] bool is_by_id(const EpochTraffic& traffic, Port sender, uint32_t client) const;
  [[nodiscard]] bool is_blank(const uint8_t* message) const;
  void deliver(const EpochTraffic& traffic, Port sender);
  void check_token_slots(const EpochTraffic& traffic, uint32_t client, const uint8_t* messages);
  void check_id_slots(const EpochTraffic& traffic, uint32_t client, const uint8_t* messages);
  void check_token_backlog(Epochs epochs, size_t phase, Port receiver, const uint8_t* cells);
  void check_id_backlog(Epochs epochs, uint32_t client, const uint8_t* cells);

  const Script* script_;
  const Params* params_;
  MailLayout layout_;
  std::vector<uint8_t> expected_;
  std::vector<uint8_t> blank_;
};

}  // namespace teems::swarm
