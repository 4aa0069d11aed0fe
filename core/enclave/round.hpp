// Frames, seals and opens the rounds between servers.
#pragma once

#include "enclave/ecalls.hpp"
#include "enclave/transfer.hpp"

namespace teems {

struct Server;

inline bool is_round(Stage stage) { return stage >= Stage::hello; }

// What so many items take on the wire, from one server to another.
size_t framed_bytes(const Round& round, size_t items);

// Whether this server's part of the round stays within its rows.
bool is_within_bounds(const Server& server, const Round& round);

// Enters the stage, and hands over the server's own share with no cipher in between. The round must
// outlast the stage.
void begin_round(Server& server, Stage stage, uint32_t number, const Round& round);
// For a round that is not in the schedule, and has its stage's number.
void begin_own_round(Server& server, Stage stage, Round round);

bool owes_us(const Server& server, size_t peer);
bool is_owed(const Server& server, size_t peer);

Status feed_round(Server& server, size_t peer, ConstBytes in, size_t& consumed);
void drain_round(Server& server, size_t peer, Bytes out, size_t& written);

}  // namespace teems
