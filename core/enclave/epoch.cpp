// The stages of an epoch. The host closes the batch, and calls `work` to leave any other stage:
//
//     ingest → closed → exchange … → (storing → commit →) release → ingest
//
// Between the close and the last exchange the enclave runs the schedule that its channels wrote.
// It stops at each round, for the host to carry the frames, and at the end of each step.
#include "enclave/epoch.hpp"

#include "enclave/links.hpp"
#include "enclave/parcel_chain.hpp"

namespace teems {
namespace {

Status give_up(Server& server, Status why) {
  server.stage = Stage::aborted;
  return why;
}

Status open_next_epoch(Server& server) {
  ratchet_peer_links(server);
  server.memory.restarts->epoch++;
  for (const Computation& prepare : server.schedule->preparations()) prepare(server.context());
  server.bundles = server.next_action = server.step = 0;
  server.stage = Stage::ingest;
  return Status::ok;
}

// A round without frames, so that the host can time the step that has ended.
Status pause_between_steps(Server& server) {
  server.own_round = {[](size_t, size_t) { return Transfer{}; }, {nullptr, 0, 1}};
  begin_round(server, Stage::exchange, 0, server.own_round);
  return Status::ok;
}

Status run_schedule(Server& server) {
  const std::vector<Schedule::Action>& actions = server.schedule->actions();
  for (const size_t first = server.next_action; server.next_action < actions.size();) {
    const Schedule::Action& action = actions[server.next_action];
    if (server.epoch() % action.period != 0) {
      server.next_action++;
      continue;
    }
    if (server.next_action > first && action.step != server.step) {
      return pause_between_steps(server);
    }
    server.step = action.step;
    server.next_action++;
    if (action.computation) {
      action.computation(server.context());
      if (server.gave_up) return give_up(server, Status::aborted);
      continue;
    }
    if (!is_within_bounds(server, action.round)) return give_up(server, Status::bad_round);
    begin_round(server, Stage::exchange, action.number, action.round);
    if (server.params.servers > 1) return Status::ok;
  }
  advance_parcel_chains(server);
  server.stage = server.params.backlog > 0 ? Stage::storing : Stage::release;
  return Status::ok;
}

}  // namespace

Status advance(Server& server) {
  const Rows marks = as_rows(server.memory.commit_marks);
  switch (server.stage) {
    case Stage::linking:
      greet_peers(server);
      return Status::ok;
    case Stage::hello:
      if (!open_incarnation(server)) return give_up(server, Status::states_differ);
      return open_next_epoch(server);
    case Stage::closed:
    case Stage::exchange:
      return run_schedule(server);
    case Stage::storing:
      // The frame itself is the news that its sender has stored the epoch.
      begin_own_round(server, Stage::commit, {to_all_others, marks, marks});
      return Status::ok;
    case Stage::commit:
      server.stage = Stage::release;
      return Status::ok;
    case Stage::release:
      return open_next_epoch(server);
    default:
      return Status::out_of_order;
  }
}

}  // namespace teems
