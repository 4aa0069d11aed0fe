// What a server needs to start again: its keys, the fleet's history, enrolments and grants.
#pragma once

#include "enclave/ecalls.hpp"

namespace teems {

struct Server;

// The most that it can have.
size_t sealed_state_bytes(const Params& params, size_t durable_bytes);
Status seal_state(Server& server, Bytes out, size_t& written);
// On a paced fleet, writes a few bytes that say that the last sealed state is this epoch's too, or
// nothing if it is not. They are restored as a trailer of that state.
Status seal_later_epoch(Server& server, Bytes out, size_t& written);
Status restore_state(Server& server, ConstBytes sealed);

}  // namespace teems
