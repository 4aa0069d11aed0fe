// An engine that also uses all of the sort across the fleet, which no channel does by itself.
#include <algorithm>

#include "audit/jobs.hpp"
#include "engines/engine.hpp"

namespace teems::audit {
namespace {

MailBuffers with_fleet_sort(Schedule& epoch) {
  const MailBuffers buffers = find_engine(0)->schedule(epoch);
  const Rows slots = some_rows(buffers.slots, 0, epoch.plan.home_rows);
  const FleetSort order(epoch, slots.count, 2, slots.width);
  epoch.compute([=](const Context&) {
    for (const oblivious::Keys keys : {order.keys(), order.table()}) {
      std::fill(keys.high.begin(), keys.high.end(), ~uint64_t{0});
      std::fill(keys.low.begin(), keys.low.end(), ~uint64_t{0});
    }
    for (size_t i = 0; i < slots.count; i++) {
      order.keys().high[i] = sender_of(load<SecretWord>(row_at(slots, i)));
    }
    std::memcpy(order.rows().data, slots.data, slots.count * slots.width);
    std::memcpy(order.table_rows().data, slots.data, slots.width);
  });
  order.sort(epoch, "extra");
  order.bring_rows(epoch, "extra_rows");
  order.scan(epoch, "extra_scan", oblivious::Scan::sum, 0);
  order.take_back(epoch, "extra_back");
  return buffers;
}

}  // namespace

Engine fleet_sort_engine() { return {.name = "fleet-sort", .schedule = with_fleet_sort}; }

}  // namespace teems::audit
