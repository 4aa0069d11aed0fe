#include "swarm/send_queues.hpp"

#include <random>

namespace teems::swarm {

SendQueues::SendQueues(const Params& params, const Workload& workload)
    : presence_(params, workload),
      servers_(params.servers),
      seed_(mix(~workload.seed)),
      load_(workload.load),
      cursors_(params.clients, {0, 0, 1, 0}) {
  for (uint32_t client = 0; client < params.clients; client++) draw(client);
}

void SendQueues::draw(uint32_t client) {
  Cursor& cursor = cursors_[client];
  const uint64_t random = mix(mix(seed_ + client) + cursor.drawn++ * kGolden);
  cursor.gap_seconds = -std::log(0x1p-53 * static_cast<double>((random >> 11U) + 1)) / load_;
}

void SendQueues::begin_epoch(double seconds) { epoch_seconds_.push_back(seconds); }

std::optional<double> SendQueues::pop(uint32_t client) {
  for (Cursor& cursor = cursors_[client]; cursor.epoch < epoch_seconds_.size(); cursor.epoch++) {
    const double end = epoch_seconds_[cursor.epoch];
    const double online = presence_.is_online(client, cursor.epoch) ? end - cursor.at_seconds : 0;
    if (cursor.gap_seconds < online) {
      cursor.at_seconds += cursor.gap_seconds;
      draw(client);
      return cursor.at_seconds;
    }
    cursor.gap_seconds -= online;
    cursor.at_seconds = end;
  }
  return std::nullopt;
}

uint64_t SendQueues::count(uint32_t home) const {
  uint64_t queued = 0;
  double undrawn_seconds = 0;
  for (uint32_t client = home; client < cursors_.size(); client += servers_) {
    const Cursor& cursor = cursors_[client];
    double online = 0;
    for (size_t epoch = cursor.epoch; epoch < epoch_seconds_.size(); epoch++) {
      if (!presence_.is_online(client, epoch)) continue;
      online += epoch_seconds_[epoch] - std::max(cursor.at_seconds, epoch_seconds_[epoch - 1]);
    }
    if (online <= cursor.gap_seconds) continue;
    queued++;
    undrawn_seconds += online - cursor.gap_seconds;
  }
  // The process has no memory, so one draw stands for all the messages behind the oldest ones.
  std::mt19937_64 random(seed_ + home);
  if (undrawn_seconds > 0) {
    queued += std::poisson_distribution<uint64_t>(load_ * undrawn_seconds)(random);
  }
  return queued;
}

}  // namespace teems::swarm
