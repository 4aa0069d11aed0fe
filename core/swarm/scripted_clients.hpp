// One home server's clients, who follow the script and check every mailbox against it.
#pragma once

#include "enclave/mail_layout.hpp"
#include "swarm/client_group.hpp"
#include "swarm/script.hpp"

namespace teems::swarm {

struct DeliveryCounts {
  uint64_t sent = 0;
  uint64_t delivered = 0;
  uint64_t dropped = 0;  // ID messages over their receiver's limit.
  uint64_t missing = 0;
  uint64_t wrong = 0;
};

class ScriptedClients final : public ClientBehaviour {
 public:
  ScriptedClients(Script& script, uint32_t home);

  void write_bundle(size_t offset, Bytes bundle) override;
  void read_mailbox(size_t offset, ConstBytes mailbox) override;

  DeliveryCounts tally;

 private:
  [[nodiscard]] uint32_t id_of(size_t offset) const;
  [[nodiscard]] Port holder_due(uint32_t client) const;
  void request_grant(uint32_t client, Bytes bundle) const;
  void write_message(Port sender, uint32_t receiver, uint8_t* message);
  [[nodiscard]] bool is_from(Port sender, const uint8_t* message);
  [[nodiscard]] bool is_blank(const uint8_t* message) const;
  void check_notice(uint32_t client, const Notice& notice);
  void check_token_mail(uint32_t client, const uint8_t* messages);
  void check_id_mail(uint32_t client, const uint8_t* messages);

  Script* script_;
  const Params* params_;
  MailLayout layout_;
  uint32_t home_;
  std::vector<uint8_t> expected_;
  std::vector<uint8_t> blank_;
};

}  // namespace teems::swarm
