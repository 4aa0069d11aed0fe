// An engine that releases a secret, and gives a reason. No enclave links it.
#include "audit/jobs.hpp"
#include "engines/engine.hpp"

namespace teems::audit {
namespace {

MailBuffers one_bit(Schedule& epoch) {
  const MailBuffers buffers = find_engine(0)->schedule(epoch);
  epoch.compute([slots = buffers.slots](const Context&) {
    static_cast<void>(declassify(is_real(load<SecretWord>(slots.data)), "it is only one bit"));
  });
  return buffers;
}

}  // namespace

Engine leaky_engine() { return {.name = "one-bit", .schedule = one_bit}; }

}  // namespace teems::audit
