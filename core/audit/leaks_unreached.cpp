// A leak that only a large fleet would reach, so that no tracker sees it. No enclave links it.
#include "audit/jobs.hpp"

namespace teems::audit {

void run_unreached_leak(size_t server, SecretWord receiver) {
  static volatile uint64_t sink = 0;
  if (server >= kMaxServers - 1 && receiver.raw() % 2 != 0) sink = sink + 1;
}

}  // namespace teems::audit
