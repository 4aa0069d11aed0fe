#include "engines/engine.hpp"

#include <algorithm>

namespace teems {
namespace {

void order_rows(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t count,
                size_t run) {
  if (count <= run) return;
  epoch.compute([=, blank = epoch.take_tape(count, run)](const Context& context) {
    oblivious::Tape tape = blank;
    oblivious::merge(context.machine, {routes.first(count)}, run, tape);
    oblivious::replay(context.machine, tape, some_rows(rows, 0, count));
  });
}

// Moves the first `filled` rows to their places among `count`. Rows past that can only be padding.
void spread_rows(const Context& context, Rows rows, std::span<SecretWord> places, size_t filled,
                 size_t count) {
  for (size_t number = filled; number < count; number++) {
    store(row_at(rows, number), kPadding);
    places[number] = oblivious::kNowhere;
  }
  oblivious::expand(context.machine, some_rows(rows, 0, count), places.first(count));
}

void place_in_buckets(const Plan& plan, size_t bucket_rows, std::span<SecretWord> routes) {
  SecretWord previous_home = kPadding;
  SecretWord next_place = 0;
  for (SecretWord& route : routes) {
    const SecretWord home = home_of(plan, route);
    const SecretWord place = select(equal(home, previous_home), next_place, home * bucket_rows);
    previous_home = home;
    next_place = place + 1;
    route = select(is_real(route), place, oblivious::kNowhere);
  }
}

}  // namespace

Buckets::Buckets(const Plan& plan, size_t rows) {
  const size_t servers = plan.params.servers;
  share_rows = divide_up(rows, servers);
  dealt_rows = share_rows * servers;
  // Round-robin hands a server at most one row above its even share from each of the others.
  const size_t bound = (plan.home_rows + servers * (servers - 1)) / servers;
  bucket_rows = std::min({plan.home_rows, bound, dealt_rows});
  routed_rows = bucket_rows * servers;
  buffer_rows = std::max({dealt_rows, routed_rows, plan.home_rows});
}

void sort_rows(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t count) {
  order_rows(epoch, rows, routes, count, 1);
}

void merge_rows(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t run) {
  order_rows(epoch, rows, routes, run * epoch.plan.params.servers, run);
}

void route_home(Schedule& epoch, const Buckets& buckets, Rows dealt, Rows routed,
                std::span<SecretWord> routes) {
  epoch.compute([=](const Context& context) {
    place_in_buckets(context.plan, buckets.bucket_rows, routes.first(buckets.dealt_rows));
    spread_rows(context, dealt, routes, buckets.dealt_rows, buckets.routed_rows);
  });
  epoch.exchange(
      "route",
      {.pattern = all_to_all(buckets.bucket_rows), .from = dealt, .to = routed, .routes = routes});
}

void fill_slots(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t count) {
  epoch.compute([=](const Context& context) {
    const Plan& plan = context.plan;
    const size_t filled = std::min(count, plan.home_rows);
    context.for_each(filled, [routes, plan](size_t i) {
      routes[i] = select(is_real(routes[i]), slot_of(plan, routes[i]), oblivious::kNowhere);
    });
    spread_rows(context, rows, routes, filled, plan.home_rows);
  });
}

Rows deliver(Schedule& epoch, const Buckets& buckets, Rows dealt, Rows spare,
             std::span<SecretWord> routes) {
  const bool alone = epoch.plan.params.servers == 1;
  if (!alone) {
    epoch.step("route");
    merge_rows(epoch, dealt, routes, buckets.share_rows);
    route_home(epoch, buckets, dealt, spare, routes);
  }
  const Rows slots = alone ? dealt : spare;
  epoch.step("store");
  merge_rows(epoch, slots, routes, buckets.bucket_rows);
  fill_slots(epoch, slots, routes, buckets.routed_rows);
  return slots;
}

}  // namespace teems
