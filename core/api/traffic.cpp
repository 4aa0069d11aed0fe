// What a round moves, from the patterns that the enclave itself follows.
#include <sys/mman.h>

#include "api/boundary.hpp"
#include "enclave/channel.hpp"
#include "enclave/round.hpp"

using namespace teems;       // NOLINT(google-build-using-namespace)
using namespace teems::api;  // NOLINT(google-build-using-namespace)

namespace {

// A pattern may read its server's memory. This has that size, but takes only the pages it reads.
auto untouched_memory(size_t bytes) {
  constexpr int kFlags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE;
  void* memory = mmap(nullptr, bytes, PROT_READ, kFlags, -1, 0);
  if (memory == MAP_FAILED) throw std::bad_alloc();
  const auto unmap = [bytes](uint8_t* start) { munmap(start, bytes); };
  return std::unique_ptr<uint8_t, decltype(unmap)>(static_cast<uint8_t*>(memory), unmap);
}

teems_traffic traffic_of(const Round& round, size_t servers) {
  teems_traffic most{};
  for (size_t sender = 0; sender < servers; sender++) {
    uint64_t rows = 0;
    uint64_t bytes = 0;
    for (size_t receiver = 0; receiver < servers; receiver++) {
      const size_t items = round.pattern(sender, receiver).items;
      rows += items;
      if (receiver == sender || items == 0) continue;
      bytes += framed_bytes(round, items);
      most.transfers++;
    }
    most.rows = std::max(most.rows, rows);
    most.sent_bytes = std::max(most.sent_bytes, bytes);
  }
  return most;
}

}  // namespace

teems_status teems_round_traffic(const teems_params* params, uint32_t index,
                                 teems_traffic* traffic) noexcept {
  return guarded([&] {
    const Plan plan = make_plan(checked_params(params));
    const auto memory = untouched_memory(plan.arena_bytes);
    Schedule schedule(plan, memory.get());
    ChannelStates states;
    lay_out(schedule, states);
    for (const Schedule::Action& action : schedule.actions()) {
      if (action.number != 0 && index-- == 0) {
        write_struct(traffic_of(action.round, plan.params.servers), traffic, "traffic");
        return Status::ok;
      }
    }
    return Status::bad_argument;
  });
}
