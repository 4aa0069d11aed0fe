// What the simulated clients of every channel have in common: they count what became of their mail.
#pragma once

#include <map>

#include "swarm/client_group.hpp"

namespace teems::swarm {

struct DeliveryCounts {
  uint64_t sent = 0;
  uint64_t delivered = 0;
  uint64_t dropped = 0;  // Over a receiver's limit: its slots, its backlog, or a post's lifetime.
  uint64_t missing = 0;
  uint64_t wrong = 0;
  std::map<double, uint64_t> latency;  // Of the delivered, by their bucket's upper edge in seconds.
};

// The counts of one home server's clients in one epoch.
class DeliveryCounter {
 public:
  DeliveryCounter();

  void count_delivery(double written_seconds);
  void add_to(DeliveryCounts& sum) const;
  void reset();

  DeliveryCounts counts;  // Without the latency.
  double arrived_seconds = 0;

 private:
  std::vector<uint64_t> latency_counts_;
  double last_latency_seconds_ = 0;
  size_t last_bucket_ = 0;
};

// One home server's clients, who follow a script and check all that they get against it.
class CheckedClients : public ClientBehaviour {
 public:
  virtual DeliveryCounter& counter() = 0;
  // Once the script has moved on, and before any bundle.
  virtual void begin_epoch() {}
  // What they are still due, beside stored mail.
  [[nodiscard]] virtual uint64_t waiting() const { return 0; }
};

}  // namespace teems::swarm
