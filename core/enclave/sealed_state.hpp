// What a server needs to start again: its keys, the fleet's history, enrolments and grants.
#pragma once

#include "enclave/ecalls.hpp"

namespace teems {

struct Server;

size_t sealed_state_bytes(size_t durable_bytes);
Status seal_state(Server& server, Bytes out, size_t& written);
Status restore_state(Server& server, ConstBytes sealed);

}  // namespace teems
