// Who is online when. Each link repeats a session and an absence, from a phase of its own.
#pragma once

#include <cmath>
#include <stdexcept>

#include "enclave/plan.hpp"
#include "swarm/traffic.hpp"
#include "swarm/workload.hpp"

namespace teems::swarm {

// Epochs count from the first with traffic, which is 1.
class Presence {
 public:
  Presence(const Params& params, const Workload& workload)
      : servers_(params.servers),
        link_clients_(workload.link_clients),
        seed_(mix(workload.seed)),
        session_epochs_(workload.session_epochs),
        cycle_epochs_(workload.session_epochs / workload.online) {
    if (link_clients_ == 0 || !(session_epochs_ > 0 && cycle_epochs_ >= session_epochs_ &&
                                std::isfinite(cycle_epochs_))) {
      throw std::invalid_argument("links, sessions and the share online must not be empty");
    }
  }

  [[nodiscard]] bool varies() const { return cycle_epochs_ > session_epochs_; }
  [[nodiscard]] uint64_t longest_absence_epochs() const {
    return static_cast<uint64_t>(std::ceil(cycle_epochs_ - session_epochs_));
  }

  [[nodiscard]] bool is_online(uint32_t client, uint64_t epoch) const {
    if (!varies() || epoch <= 1) return true;
    const uint64_t link = client / servers_ / link_clients_ * servers_ + client % servers_;
    // Steps of the golden ratio spread any number of phases evenly.
    const double phase = 0x1p-64 * static_cast<double>(seed_ + link * kGolden);
    return std::fmod(static_cast<double>(epoch) + phase * cycle_epochs_, cycle_epochs_) <
           session_epochs_;
  }

 private:
  uint32_t servers_;
  uint32_t link_clients_;
  uint64_t seed_;
  double session_epochs_;
  double cycle_epochs_;
};

}  // namespace teems::swarm
