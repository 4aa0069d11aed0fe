// Untrusted: all the clients of one home server, on one link and each under its own keys.
#pragma once

#include <stdexcept>
#include <vector>

#include "enclave/keys.hpp"
#include "oblivious/raw.hpp"

namespace teems::swarm {

class LinkFault : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// What the clients have to say, and what they make of their mail.
class ClientBehaviour {
 public:
  ClientBehaviour() = default;
  ClientBehaviour(const ClientBehaviour&) = delete;
  ClientBehaviour& operator=(const ClientBehaviour&) = delete;
  virtual ~ClientBehaviour() = default;

  // An absent client sends no bundle.
  [[nodiscard]] virtual bool absent(size_t /*offset*/) const { return false; }
  // `bundle` comes zeroed, which is padding.
  virtual void write_bundle(size_t offset, Bytes bundle) = 0;
  virtual void read_mailbox(size_t offset, ConstBytes mailbox) = 0;
};

// Bytes in, bytes out, in whole frames. Throws LinkFault at anything but an honest server's bytes.
class ClientGroup {
 public:
  ClientGroup(const Plan& plan, ConstBytes server_keys, uint32_t home,
              const crypto::Block& invitation, ClientBehaviour& behaviour);

  size_t feed(ConstBytes in);
  size_t drain(Bytes out);
  void begin_epoch();

  [[nodiscard]] size_t clients() const { return clients_; }
  [[nodiscard]] bool joined() const { return tags_.size() == clients_; }
  [[nodiscard]] bool finished() const { return next_mailbox_ == clients_; }
  [[nodiscard]] uint64_t epoch() const { return epoch_; }
  [[nodiscard]] const std::vector<uint64_t>& tags() const { return tags_; }

 private:
  void finish_handshake(ConstBytes body);
  void read_control(ConstBytes body);
  void read_mailboxes(ConstBytes body);

  const Plan* plan_;
  ClientBehaviour* behaviour_;
  size_t clients_;
  Request request_;
  std::unique_ptr<crypto::Suite> suite_;
  crypto::Initiator initiator_{};
  Channel channel_{};
  bool shaken_ = false;
  bool accepted_ = false;
  std::vector<uint8_t> outbox_;
  std::vector<uint8_t> plain_;
  std::vector<crypto::Block> keys_;
  std::vector<uint64_t> tags_;
  uint64_t epoch_ = 0;  // The last that was begun.
  size_t next_bundle_;
  size_t next_mailbox_;
};

}  // namespace teems::swarm
