// Untrusted: the least that a server with a socket for each client must do.
#pragma once

#include <cstddef>
#include <span>

namespace teems::bench {

// Reads `in_bytes` from every socket as epoll reports them, and writes `out_bytes` to each, before
// or after. Does that twice, and returns this thread's CPU seconds for the second time.
double time_bare_sockets(std::span<const int> sockets, size_t in_bytes, size_t out_bytes,
                         bool sends_first);

}  // namespace teems::bench
