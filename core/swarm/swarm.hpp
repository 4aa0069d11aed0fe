// Untrusted: the simulated clients of some home servers. pyteems/_core.pyi says how it is driven.
#pragma once

#include <map>

#include "swarm/scripted_clients.hpp"

namespace teems::swarm {

class Swarm {
 public:
  Swarm(const Params& params, ConstBytes server_keys,
        const std::map<uint32_t, crypto::Block>& invitations, std::string_view pattern,
        uint64_t seed, uint64_t epochs);

  [[nodiscard]] uint64_t setup_epochs() const { return script_.setup_epochs; }
  // Throws std::out_of_range for a server that is not one of its homes.
  ClientGroup& group(uint32_t home) { return homes_.at(home)->group; }

  [[nodiscard]] std::vector<uint8_t> export_tags(uint32_t home);
  void import_tags(uint32_t home, ConstBytes tags);
  [[nodiscard]] std::vector<uint8_t> export_tokens(uint32_t home);
  void import_tokens(uint32_t home, ConstBytes tokens);

  void begin_epoch();
  [[nodiscard]] DeliveryCounts tally() const;

 private:
  struct Home {
    Home(Script& script, ConstBytes server_keys, uint32_t home, const crypto::Block& invitation)
        : scripted(script, home), group(script.plan, server_keys, home, invitation, scripted) {}
    ScriptedClients scripted;
    ClientGroup group;
  };

  Script script_;
  std::map<uint32_t, std::unique_ptr<Home>> homes_;
};

size_t swarm_bytes(const Params& params, size_t homes, uint64_t epochs);

}  // namespace teems::swarm
