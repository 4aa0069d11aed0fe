// Step 4: groups the dealt rows by home server, in buckets of one size that none can overflow.
#include "enclave/row.hpp"
#include "enclave/steps.hpp"

namespace teems {
namespace {

Transfer one_bucket(const Plan& plan, size_t sender, size_t receiver) {
  return {plan.bucket_rows, {receiver * plan.bucket_rows}, {sender * plan.bucket_rows}};
}

void place_in_buckets(const Plan& plan, std::span<SecretWord> routes) {
  SecretWord previous_home = kPadding;
  SecretWord next_place = 0;
  for (SecretWord& route : routes) {
    const SecretWord home = home_of(plan, route);
    const SecretWord place =
        select(equal(home, previous_home), next_place, home * plan.bucket_rows);
    previous_home = home;
    next_place = place + 1;
    route = select(is_real(route), place, oblivious::kNowhere);
  }
}

}  // namespace

void merge_runs(Server& server, size_t buffer, size_t run_rows) {
  const size_t count = run_rows * server.params.servers;
  if (count == run_rows) return;
  oblivious::merge(server.machine, {server.memory.routes.first(count)}, run_rows,
                   server.memory.tape);
  oblivious::replay(server.machine, server.memory.tape, server.rows(buffer, count));
}

// Rows past `count` can only be padding, and are left behind.
void spread_rows(Server& server, size_t buffer, size_t filled, size_t count) {
  for (size_t number = filled; number < count; number++) {
    store(server.row(buffer, number), kPadding);
    server.memory.routes[number] = oblivious::kNowhere;
  }
  oblivious::expand(server.machine, server.rows(buffer, count), server.memory.routes.first(count));
}

void route(Server& server) {
  const Plan& plan = server.plan;
  if (server.params.servers == 1) {
    begin_round(server, Stage::route, {});
    return;
  }
  merge_runs(server, 1, plan.share_rows);
  place_in_buckets(plan, server.memory.routes.first(plan.dealt_rows));
  spread_rows(server, 1, plan.dealt_rows, plan.routed_rows);
  server.mail_buffer = 0;
  begin_round(server, Stage::route,
              {.transfer = one_bucket,
               .item_bytes = server.params.msg_size,
               .source = {server.row(1, 0)},
               .target = {server.row(0, 0)},
               .routes = server.memory.routes.data()});
}

}  // namespace teems
