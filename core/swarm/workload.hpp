// What an experiment's clients do. docs/running.md defines each setting.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

namespace teems::swarm {

struct Workload {
  std::string traffic = "uniform";
  uint64_t seed = 0;
  uint64_t epochs = 1;  // After those that grant tokens. Everyone is online in the first.
  double load = 0;      // Messages a second from each online client, or 0 to fill every slot.
  double online = 1;
  uint32_t session_epochs = 1;
  uint32_t link_clients = UINT32_MAX;  // At most. Those of one link come and go together.
};

}  // namespace teems::swarm
