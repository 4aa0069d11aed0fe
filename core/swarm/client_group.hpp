// Untrusted: clients of one home server that share a link, each under its own keys.
#pragma once

#include <stdexcept>
#include <vector>

#include "crypto/generator.hpp"
#include "enclave/keys.hpp"
#include "oblivious/raw.hpp"

namespace teems::swarm {

class LinkFault : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// What the clients have to say, and what they make of their mail. Offsets count along their home.
class ClientBehaviour {
 public:
  ClientBehaviour() = default;
  ClientBehaviour(const ClientBehaviour&) = delete;
  ClientBehaviour& operator=(const ClientBehaviour&) = delete;
  virtual ~ClientBehaviour() = default;

  // An absent client sends no bundle.
  [[nodiscard]] virtual bool absent(size_t /*offset*/) const { return false; }
  // On a board, when a link joins. `entry` comes zeroed, which follows nothing.
  virtual void write_follow(size_t /*offset*/, size_t /*place*/, Bytes /*entry*/) {}
  // `bundle` comes zeroed, which is padding.
  virtual void write_bundle(size_t offset, Bytes bundle) = 0;
  virtual void read_mailbox(size_t offset, ConstBytes mailbox) = 0;
  // Only for clients that reconnect. The first parcel repeats the last epoch that they were online.
  virtual void read_parcel(size_t /*offset*/, const ParcelHeader& /*header*/,
                           ConstBytes /*plain*/) {}
};

// What all the links to one home server share. They must be on one thread at a time.
struct HomeServer {
  static size_t plain_bytes(const Plan& plan);
  HomeServer(const Plan& plan, ConstBytes server_keys, uint32_t number);

  const Plan& plan;
  uint32_t number;
  std::unique_ptr<crypto::Suite> suite;
  crypto::Generator random;
  crypto::Digest manifest_hash{};
  crypto::Key key{};
  std::vector<uint8_t> plain;
};

// Bytes in, bytes out, in whole frames. Throws LinkFault at anything but an honest server's bytes.
class ClientGroup {
 public:
  // Starts to enrol `count` of the home's clients, from the offset `first`.
  ClientGroup(HomeServer& home, size_t first, size_t count, const crypto::Block& invitation,
              ClientBehaviour& behaviour);

  size_t feed(ConstBytes in);
  size_t drain(Bytes out);
  void begin_epoch();
  // Starts a new link, after an epoch or more without one. It has joined once all stored mail is
  // read, if its host has any.
  void reconnect(bool host_stores = true);

  [[nodiscard]] size_t clients() const { return clients_; }
  [[nodiscard]] bool joined() const { return due_ == Kind::mailboxes; }
  [[nodiscard]] bool finished() const { return next_mailbox_ == clients_; }
  [[nodiscard]] uint64_t epoch() const { return epoch_; }
  [[nodiscard]] const std::vector<uint64_t>& tags() const { return tags_; }

 private:
  void start_handshake();
  void finish_handshake(ConstBytes body);
  void read_control(ConstBytes body);
  void read_reply(ConstBytes plain);
  void read_parcel(ConstBytes body);
  void read_mailboxes(ConstBytes body);
  size_t drain_follows(Bytes out);

  HomeServer* home_;
  const Plan* plan_;
  crypto::Suite* suite_;
  ClientBehaviour* behaviour_;
  size_t first_;
  size_t clients_;
  Request request_;
  crypto::Initiator initiator_{};
  Channel channel_{};
  Kind due_ = Kind::handshake;
  bool accepted_ = false;
  bool parcels_due_ = false;
  std::vector<uint8_t> outbox_;
  std::vector<crypto::Block> secrets_;
  std::vector<crypto::Block> keys_;
  std::vector<uint64_t> tags_;
  uint64_t epoch_ = 0;  // The last that was begun, or that was over when the link joined.
  size_t follows_due_ = 0;
  size_t next_bundle_;
  size_t next_mailbox_;
  // Parcels come client by client, and cover every epoch from `left_epoch_` to `epoch_`.
  uint64_t left_epoch_ = 0;
  size_t parcel_client_ = 0;
  uint64_t parcel_epoch_ = 0;
};

}  // namespace teems::swarm
