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

void pad_rows(Rows rows, std::span<SecretWord> words, size_t begin, size_t end, SecretWord word) {
  for (size_t number = begin; number < end; number++) {
    store(row_at(rows, number), kPadding);
    words[number] = word;
  }
}

// Merges the first `count` rows, and moves them to their places among `room`. `place` turns sorted
// routes into those.
template <class Place>
void spread_rows(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t count, size_t run,
                 size_t room, Place place) {
  const size_t fewer = std::min(count, room);
  const size_t more = std::max(count, room);
  // Joined, both networks must span all the rows. The last run takes up those that it lacks.
  if (count > run && more - fewer <= fewer / 8 &&
      (run == 1 || (more - count < run && count % run == 0))) {
    const auto blank = epoch.take_tape(more, run, oblivious::Tape::Kind::merge_to_expand);
    return epoch.compute([=](const Context& context) {
      oblivious::Tape tape = blank;
      pad_rows(rows, routes, count, more, kPadding);
      oblivious::merge(context.machine, {routes.first(more)}, run, tape);
      place(context, routes.first(more));
      oblivious::replay_and_expand(context.machine, tape, some_rows(rows, 0, more),
                                   routes.first(more));
    });
  }
  order_rows(epoch, rows, routes, count, run);
  epoch.compute([=](const Context& context) {
    place(context, routes.first(fewer));  // Any further rows can only be padding.
    pad_rows(rows, routes, fewer, room, oblivious::kNowhere);
    oblivious::expand(context.machine, some_rows(rows, 0, room), routes.first(room));
  });
}

void place_in_slots(const Context& context, std::span<SecretWord> routes) {
  context.for_each(routes.size(), [routes, plan = context.plan](size_t i) {
    routes[i] = select(is_real(routes[i]), slot_of(plan, routes[i]), oblivious::kNowhere);
  });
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
                std::span<SecretWord> routes, size_t run) {
  spread_rows(
      epoch, dealt, routes, buckets.dealt_rows, run, buckets.routed_rows,
      [bucket_rows = buckets.bucket_rows](const Context& context, std::span<SecretWord> sorted) {
        place_in_buckets(context.plan, bucket_rows, sorted);
      });
  epoch.exchange(
      "route",
      {.pattern = all_to_all(buckets.bucket_rows), .from = dealt, .to = routed, .routes = routes});
}

void fill_slots(Schedule& epoch, Rows rows, std::span<SecretWord> routes, size_t count,
                size_t run) {
  spread_rows(epoch, rows, routes, count, run, epoch.plan.home_rows, place_in_slots);
}

Rows deliver(Schedule& epoch, const Buckets& buckets, Rows dealt, Rows spare,
             std::span<SecretWord> routes) {
  const bool alone = epoch.plan.params.servers == 1;
  if (!alone) {
    epoch.step("route");
    route_home(epoch, buckets, dealt, spare, routes, buckets.share_rows);
  }
  const Rows slots = alone ? dealt : spare;
  epoch.step("store");
  fill_slots(epoch, slots, routes, buckets.routed_rows, buckets.bucket_rows);
  return slots;
}

}  // namespace teems
