// Untrusted: the simulated clients of some home servers. pyteems/_core.pyi says how it is driven.
#pragma once

#include <map>

#include "swarm/board_script.hpp"
#include "swarm/tally_clients.hpp"

namespace teems::swarm {

// A link goes by the id of its first client, so a home's first link has the home's number.
class Swarm {
 public:
  // There is an invitation for each link of each of its homes.
  Swarm(const Params& params, ConstBytes server_keys,
        const std::map<uint32_t, crypto::Block>& invitations, const Workload& workload);

  [[nodiscard]] uint64_t setup_epochs() const { return script_.setup_epochs; }
  // These throw std::out_of_range for a link that is not one of its own.
  ClientGroup& group(uint32_t link) { return home_of(link).groups.at(link); }
  size_t feed(uint32_t link, ConstBytes in, double arrived_seconds);
  [[nodiscard]] bool is_online_next(uint32_t link) const {
    return script_.is_online(link, script_.epoch + 1);
  }

  [[nodiscard]] std::vector<uint8_t> export_tags(uint32_t home);
  void import_tags(uint32_t home, ConstBytes tags);
  [[nodiscard]] std::vector<uint8_t> export_tokens(uint32_t home);
  void import_tokens(uint32_t home, ConstBytes tokens);

  void begin_epoch(double seconds = 0);
  // After the mailboxes. Does nothing unless a tally's window has just ended.
  void check_release(ConstBytes release);
  [[nodiscard]] DeliveryCounts counts() const;
  [[nodiscard]] uint64_t queued() const;
  [[nodiscard]] uint64_t waiting() const;

 private:
  struct Home {
    Home(const Plan& plan, ConstBytes server_keys, uint32_t home)
        : server(plan, server_keys, home) {}
    HomeServer server;
    std::unique_ptr<CheckedClients> clients;
    std::map<uint32_t, ClientGroup> groups;
  };

  std::unique_ptr<CheckedClients> clients_of(HomeServer& home);
  Home& home_of(uint32_t link) { return homes_.at(link % script_.plan.params.servers); }

  Script script_;
  std::optional<BoardScript> board_;
  std::optional<TallyScript> tally_;
  std::map<uint32_t, Home> homes_;
};

size_t swarm_bytes(const Params& params, size_t homes, const Workload& workload);

}  // namespace teems::swarm
