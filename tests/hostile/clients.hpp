// Clients who share every address, token and frame that any of them saw, in any fork.
#pragma once

#include "board_model.hpp"
#include "model.hpp"

namespace teems::hostile {

// The clients of one running fleet.
struct Connections {
  std::map<uint32_t, Session> sessions;  // Those that are owed a mailbox.
  std::map<uint32_t, Credential> present;
  std::map<uint32_t, Buffer> included;
  std::map<uint32_t, Reader> readers;
};

class HostileClients {
 public:
  HostileClients(World& world, const Plan& plan)
      : suite_(*world.suite), prng_(world.prng), plan_(plan), params_(plan.params) {}

  // Connects the clients and uploads their bundles, well or badly.
  void connect_and_upload(Fleet& fleet, const History& history, Connections& connections);
  void learn(const History& history);

 private:
  void connect(Fleet& fleet, const History& history, Connections& connections, uint32_t id);
  void upload(Fleet& fleet, const History& history, Connections& connections, uint32_t id);
  Buffer compose(const History& history, const Connections& connections, uint32_t id);
  void add_posts(const History& history, Bundle& bundle);
  LabelKey any_key(bool for_posting);
  Buffer any_follow(const History& history, uint64_t place);
  Session open_session(Fleet& fleet, const History& history, Connections& connections, uint32_t id);
  Address any_address(const Connections& connections);
  std::pair<Token, Address> any_token(const Connections& connections, uint32_t id);

  crypto::Suite& suite_;
  Prng& prng_;
  const Plan& plan_;
  const Params& params_;
  std::vector<std::pair<uint32_t, Credential>> credentials_;
  std::map<std::array<uint64_t, 4>, Lease> tokens_;
  std::vector<Buffer> frames_;
};

}  // namespace teems::hostile
