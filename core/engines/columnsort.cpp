// A baseline: sorts whole rows across the fleet with a column sort, as Opaque does. A sort leaves
// the rows packed together, so they must still be dealt out and routed to reach their slots.
#include "engines/engine.hpp"

namespace teems {
namespace {

// Row r of the fleet's order goes to server r mod M, and so arrives in order.
Pattern deal_by_rank(const Columns& columns) {
  return [columns](size_t sender, size_t receiver) {
    const size_t first = columns.first_held(sender);
    return Transfer{columns.held(sender) / columns.servers,
                    {first + receiver, columns.servers},
                    {(sender * columns.items + first) / columns.servers}};
  };
}

void merge_edge(Schedule& epoch, const Columns& columns, Rows rows, std::span<SecretWord> routes) {
  const oblivious::Tape blank = epoch.take_tape(2 * columns.edge, columns.edge);
  epoch.compute([=](const Context& context) {
    if (columns.is_last(context.server)) return;
    const size_t first = columns.items - columns.edge;
    oblivious::Tape tape = blank;
    oblivious::merge(context.machine, {routes.subspan(first, tape.count)}, tape.run, tape);
    oblivious::replay(context.machine, tape, some_rows(rows, first, tape.count));
  });
}

MailBuffers columnsort(Schedule& epoch) {
  const Plan& plan = epoch.plan;
  const Columns columns(plan.params.servers, plan.sent_rows);
  const Buckets buckets(plan, columns.items);
  const size_t room = std::max(buckets.buffer_rows, columns.items + columns.edge);
  const Rows other = epoch.take_spare_rows(columns.servers > 1 ? room : 0, plan.params.msg_size);
  const Rows rows = epoch.take_rows(room, plan.params.msg_size);
  const auto routes = epoch.take_words(room);

  epoch.step("sort");
  sort_rows(epoch, rows, routes, columns.items);
  if (columns.servers > 1) {
    const auto send = [&](const char* name, Pattern pattern, Rows from, Rows to) {
      epoch.exchange(name,
                     {.pattern = std::move(pattern), .from = from, .to = to, .routes = routes});
    };
    send("sort_spread", round_robin(columns.servers, columns.share()), rows, other);
    merge_rows(epoch, other, routes, columns.share());
    send("sort_gather", all_to_all(columns.piece()), other, rows);
    merge_rows(epoch, rows, routes, columns.piece());
    send("sort_shift", columns.pass_edge(), rows, rows);
    merge_edge(epoch, columns, rows, routes);

    epoch.step("deal");
    send("deal", deal_by_rank(columns), rows, other);
    epoch.step("route");
    route_home(epoch, buckets, other, rows, routes);
  }
  epoch.step("store");
  fill_slots(epoch, rows, routes, buckets.routed_rows, buckets.bucket_rows);
  return {some_rows(rows, 0, columns.items), routes, rows};
}

const bool kColumnSort = register_engine({
    .name = "columnsort",
    .summary = "a baseline: sorts whole rows across the fleet, as Opaque does",
    .schedule = columnsort,
    .number = 2,
});

}  // namespace
}  // namespace teems
