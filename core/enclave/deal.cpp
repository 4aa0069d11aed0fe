// Step 3: sorts the rows by slot and deals them round-robin, so that every server gets an even
// share of the mail for each home server, whatever the traffic.
#include "enclave/steps.hpp"

namespace teems {
namespace {

Transfer round_robin(const Plan& plan, size_t sender, size_t receiver) {
  return {plan.share_rows, {receiver, plan.params.servers}, {sender * plan.share_rows}};
}

}  // namespace

void deal(Server& server) {
  Memory& memory = server.memory;
  const std::span<SecretWord> routes = memory.routes.first(server.plan.dealt_rows);
  const oblivious::Rows rows = server.rows(0, routes.size());
  if (!server.waksman) {
    oblivious::sort(server.machine, {routes}, memory.tape);
    oblivious::replay(server.machine, memory.tape, rows);
  } else if (!server.waksman->sort(server.machine, routes, rows, memory.order)) {
    server.stage = Stage::aborted;  // A permutation that was used before would leak.
    return;
  }

  // Alone and already in order, the rows have nowhere to go.
  const bool stay = server.params.servers == 1 && !server.waksman;
  server.mail_buffer = stay ? 0 : 1;
  begin_round(server, Stage::deal,
              {.transfer = stay ? nullptr : round_robin,
               .item_bytes = rows.width,
               .source = {rows.data},
               .target = {server.row(1, 0)},
               .order = server.waksman ? memory.order.data() : nullptr,
               .routes = memory.routes.data()});
}

}  // namespace teems
