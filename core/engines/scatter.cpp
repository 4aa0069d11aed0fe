// Deals the rows at random, which takes no switches. Each server then splits what it got by home
// server, into buckets with room for bad luck, and the home server does the epoch's only sort.
#include "engines/engine.hpp"

namespace teems {
namespace {

// Leaves a bucket for each home server at the start of `rows`.
void split_by_home(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t dealt_rows,
                   size_t bucket_rows) {
  const size_t count = std::max(dealt_rows, bucket_rows * epoch.plan.params.servers);
  const auto tape = epoch.take_tape(count, bucket_rows, oblivious::Tape::Kind::loose_split);
  epoch.compute([=](const Context& context) {
    context.for_each(dealt_rows, [routes, plan = context.plan](size_t i) {
      routes[i] = select(is_real(routes[i]), home_of(plan, routes[i]), oblivious::kNowhere);
    });
    for (size_t i = dealt_rows; i < count; i++) {
      store(row_at(rows, i), kPadding);
      routes[i] = oblivious::kNowhere;
    }
    split_by_server(context, routes.first(count), tape);
    oblivious::rewind(context.machine, tape, rows);
  });
}

MailBuffers scatter(Schedule& epoch) {
  const Plan& plan = epoch.plan;
  const size_t servers = plan.params.servers;
  const size_t share_rows = divide_up(plan.sent_rows, servers);
  const size_t dealt_rows = share_rows * servers;
  const size_t most_for_one_home = std::min(plan.home_rows, plan.sent_rows * servers);
  const size_t bucket_rows =
      std::max<size_t>(1, std::min(random_bucket_size(most_for_one_home, 1, servers), dealt_rows));
  const size_t routed_rows = servers == 1 ? dealt_rows : bucket_rows * servers;
  const size_t room = std::max({dealt_rows, routed_rows, plan.home_rows});
  const Rows dealt = epoch.take_spare_rows(servers > 1 ? room : 0, plan.params.msg_size);
  const Rows rows = epoch.take_rows(room, plan.params.msg_size);
  const auto routes = epoch.take_words(room);

  if (servers > 1) {
    const Bytes shares = epoch.take<uint8_t>(dealt_rows);
    const auto order = epoch.take<uint32_t>(dealt_rows);
    epoch.step("deal");
    epoch.compute(
        [=](const Context& context) { draw_shares(context.random, servers, shares, order); });
    epoch.exchange("deal", {.pattern = all_to_all(share_rows),
                            .from = rows,
                            .to = dealt,
                            .order = order,
                            .routes = routes});
    epoch.step("route");
    split_by_home(epoch, dealt, routes, dealt_rows, bucket_rows);
    epoch.exchange(
        "route", {.pattern = all_to_all(bucket_rows), .from = dealt, .to = rows, .routes = routes});
  }
  epoch.step("store");
  fill_slots(epoch, rows, routes, routed_rows, 1);
  return {some_rows(rows, 0, dealt_rows), routes, rows};
}

const bool kScatter = register_engine({
    .name = "scatter",
    .summary = "deals the rows at random, splits them by home server, and sorts only there",
    .schedule = scatter,
    .number = 4,
    .admits_by_hash = true,
});

}  // namespace
}  // namespace teems
