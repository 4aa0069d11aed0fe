// An engine for pyteems: it moves each message from its sender's server to its slot.
//
//     teems run --engine NAME.cpp --clients 4096 --servers 4
//     teems audit --engine NAME.cpp
//
// docs/engines.md has a tutorial, and lists all that an engine can call.
#include "engines/engine.hpp"

namespace teems {
namespace {

// Runs once, when a server starts. It takes memory and lists what every epoch will do, so only the
// lambdas may touch that memory, and they capture by value.
MailBuffers schedule(Schedule& epoch) {
  const Params& params = epoch.plan.params;
  const Buckets buckets(epoch.plan);
  const size_t count = buckets.dealt_rows;
  const Rows sent = epoch.take_rows(buckets.buffer_rows, params.msg_size);
  const Rows dealt = epoch.take_rows(buckets.buffer_rows, params.msg_size);
  const auto routes = epoch.take_words(buckets.buffer_rows);  // Home server, slot and sender.

  // Sort the rows by route, with no branch or address that depends on one.
  epoch.step("deal");
  const oblivious::Tape blank = epoch.take_tape(count);
  epoch.compute([=](const Context& context) {
    oblivious::Tape tape = blank;
    oblivious::sort(context.machine, {routes.first(count)}, tape);
    oblivious::replay(context.machine, tape, some_rows(sent, 0, count));
  });

  // Deal them like cards. Each server then holds an even share of every home server's mail.
  const auto like_cards = [=](size_t sender, size_t receiver) {
    return Transfer{.items = buckets.share_rows,
                    .from = {.first = receiver, .step = params.servers},
                    .to = {.first = sender * buckets.share_rows}};
  };
  epoch.exchange("deal", {.pattern = like_cards, .from = sent, .to = dealt, .routes = routes});

  // Route them home in buckets of one size, and move each to its slot.
  const Rows slots = deliver(epoch, buckets, dealt, sent, routes);
  return {.outgoing = some_rows(sent, 0, count), .routes = routes, .slots = slots};
}

const bool kRegistered = register_engine({
    .name = "NAME",
    .summary = "sorts the rows, deals them out, and routes them home",
    .schedule = schedule,
});

}  // namespace
}  // namespace teems
