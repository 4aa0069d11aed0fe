#include "enclave/history.hpp"

#include <algorithm>

namespace teems {

void add_incarnation(Server& server, const IncarnationId& id) {
  RestartHistory& restarts = *server.memory.restarts;
  if (restarts.incarnations == restarts.history.size()) {
    std::copy(restarts.history.begin() + 1, restarts.history.end(), restarts.history.begin());
    restarts.incarnations--;
  }
  restarts.history[restarts.incarnations++] = {id, restarts.epoch + 1};
  for (LastPositions& positions : server.memory.last_positions) {
    for (Position& position : positions) position.epoch = std::min(position.epoch, restarts.epoch);
  }
}

std::span<const Incarnation> incarnations_since(const RestartHistory& restarts, uint64_t epoch) {
  size_t first = restarts.incarnations - 1;
  while (first > 0 && restarts.history[first].first_epoch > epoch) first--;
  return std::span(restarts.history).subspan(first, restarts.incarnations - first);
}

bool is_in_history(const Server& server, size_t local, const Position& position) {
  if (position.epoch >= server.epoch()) return false;
  if (position.incarnation == IncarnationId{}) return true;
  const Incarnation& ran = incarnations_since(*server.memory.restarts, position.epoch).front();
  if (ran.first_epoch <= position.epoch) return ran.id == position.incarnation;
  if (server.memory.last_positions.empty()) return false;
  const LastPositions& last = server.memory.last_positions[local];
  return std::any_of(last.begin(), last.end(), [&](const Position& furthest) {
    return furthest.incarnation == position.incarnation && position.epoch <= furthest.epoch;
  });
}

void record_attachment(Server& server, size_t local) {
  if (server.memory.last_positions.empty()) return;
  const uint64_t completed = server.epoch() - 1;
  const auto incarnations = incarnations_since(*server.memory.restarts, completed);
  // The second is open-ended until the next start.
  server.memory.last_positions[local] = {
      {{incarnations.front().id, completed}, {incarnations.back().id, kLow48}}};
}

bool is_in_history(const RestartHistory& restarts, const ParcelHeader& parcel) {
  const Incarnation& ran = incarnations_since(restarts, parcel.last_epoch).front();
  return ran.first_epoch <= parcel.last_epoch && ran.id[0] == parcel.incarnation;
}

}  // namespace teems
