// Which incarnation ran which epoch, so that a client can tell a restart from a rollback or a fork.
// All of it is public.
#pragma once

#include "enclave/server.hpp"

namespace teems {

// It will run the epochs after the last completed one. The oldest is forgotten if there is no room.
void add_incarnation(Server& server, const IncarnationId& id);

// The incarnation that ran `epoch` and all after it, or all that are remembered.
std::span<const Incarnation> incarnations_since(const RestartHistory& restarts, uint64_t epoch);

// Whether the client's position is in this history. An incarnation of zeros claims only the epoch.
bool is_in_history(const Server& server, size_t local, const Position& position);

// Notes how far a client that attaches now can get.
void record_attachment(Server& server, size_t local);

// Whether the incarnation that the parcel names is remembered to have run its last epoch.
bool is_in_history(const RestartHistory& restarts, const ParcelHeader& parcel);

}  // namespace teems
