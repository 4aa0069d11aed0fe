// The messages that wait at their senders. A client writes as a Poisson process while it is online.
// Each message is drawn only when its turn comes, so a queue of any length takes the same memory.
#pragma once

#include <optional>
#include <vector>

#include "swarm/presence.hpp"

namespace teems::swarm {

class SendQueues {
 public:
  static size_t client_bytes() { return sizeof(Cursor); }

  SendQueues(const Params& params, const Workload& workload);

  // What was written up to this time can leave in the next epoch. Time starts at 0.
  void begin_epoch(double seconds);
  // When the client's oldest message was written, if it has one.
  std::optional<double> pop(uint32_t client);
  // Draws how many still wait at this server's clients.
  [[nodiscard]] uint64_t count(uint32_t home) const;

 private:
  // The next message is written after `gap_seconds` online, counted from `at_seconds`.
  struct Cursor {
    double at_seconds;
    double gap_seconds;
    uint32_t epoch;  // The first that it could leave in.
    uint32_t drawn;
  };

  void draw(uint32_t client);

  Presence presence_;
  uint32_t servers_;
  uint64_t seed_;
  double load_;
  std::vector<double> epoch_seconds_{0};
  std::vector<Cursor> cursors_;
};

}  // namespace teems::swarm
