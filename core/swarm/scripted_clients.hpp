// One home server's clients on the token and ID channels.
#pragma once

#include "swarm/delivery_check.hpp"

namespace teems::swarm {

class ScriptedClients final : public CheckedClients {
 public:
  ScriptedClients(Script& script, uint32_t home);

  DeliveryCounter& counter() override { return check_; }
  void begin_epoch() override;
  void write_bundle(size_t offset, Bytes bundle) override;
  void read_mailbox(size_t offset, ConstBytes mailbox) override;
  void read_parcel(size_t offset, const ParcelHeader& header, ConstBytes plain) override;

 private:
  [[nodiscard]] uint32_t id_of(size_t offset) const;
  [[nodiscard]] Port holder_due(uint32_t client) const;
  void request_grant(uint32_t client, Bytes bundle) const;
  void write_message(Port sender, uint32_t receiver, uint8_t* message);
  void check_notice(uint32_t client, const Notice& notice);

  DeliveryCheck check_;
  Script* script_;
  const Params* params_;
  MailLayout layout_;
  uint32_t home_;
};

}  // namespace teems::swarm
