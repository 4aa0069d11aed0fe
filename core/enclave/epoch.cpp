// The order of things: ingest, admit, deal, route, store.
#include "enclave/links.hpp"
#include "enclave/parcel_chain.hpp"
#include "enclave/steps.hpp"

namespace teems {
namespace {

void open_next_epoch(Server& server) {
  if (server.waksman) server.waksman->prepare(server.machine, server.random());
  ratchet_peer_links(server);
  server.memory.restarts->epoch++;
  server.bundles = 0;
  server.stage = Stage::ingest;
}

// The frame itself is the news that its sender has stored the epoch.
void announce_stored(Server& server) {
  begin_round(server, Stage::commit,
              {.transfer =
                   [](const Plan&, size_t sender, size_t) {
                     return Transfer{1, {0}, {1 + sender}};
                   },
               .source = {server.memory.commit_marks.data()},
               .target = {server.memory.commit_marks.data()}});
}

}  // namespace

Status advance(Server& server) {
  switch (server.stage) {
    case Stage::linking:
      greet_peers(server);
      break;
    case Stage::hello:
      if (!open_incarnation(server)) {
        server.stage = Stage::aborted;
        return Status::states_differ;
      }
      open_next_epoch(server);
      break;
    case Stage::closed:
      pad_absent_clients(server);
      if (server.plan.column_items > 0) {
        begin_admission(server);
      } else {
        deal(server);
      }
      break;
    case Stage::admit_spread:
    case Stage::admit_gather:
    case Stage::admit_shift:
    case Stage::admit_look:
    case Stage::verdict_shift:
    case Stage::verdict_gather:
      continue_admission(server);
      break;
    case Stage::verdict_spread:
      apply_verdicts(server);
      deal(server);
      break;
    case Stage::deal:
      route(server);
      break;
    case Stage::route:
      store_in_slots(server);
      advance_parcel_chains(server);
      server.stage = server.params.backlog > 0 ? Stage::storing : Stage::release;
      break;
    case Stage::storing:
      announce_stored(server);
      break;
    case Stage::commit:
      server.stage = Stage::release;
      break;
    case Stage::release:
      open_next_epoch(server);
      break;
    default:
      return Status::out_of_order;
  }
  return Status::ok;
}

}  // namespace teems
