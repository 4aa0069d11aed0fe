// Sorts the rows by slot and deals them round-robin, so that every server gets an even share of the
// mail for each home server, whatever the traffic.
#include "engines/engine.hpp"

namespace teems {
namespace {

MailBuffers direct(Schedule& epoch) {
  const Params& params = epoch.plan.params;
  const Buckets buckets(epoch.plan);
  const Rows spare =
      epoch.take_spare_rows(params.servers > 1 ? buckets.buffer_rows : 0, params.msg_size);
  const Rows sent = epoch.take_rows(buckets.buffer_rows, params.msg_size);
  const auto routes = epoch.take_words(buckets.buffer_rows);

  epoch.step("deal");
  sort_rows(epoch, sent, routes, buckets.dealt_rows);
  const Rows dealt = params.servers > 1 ? spare : sent;
  if (params.servers > 1) {
    epoch.exchange("deal", {.pattern = round_robin(params.servers, buckets.share_rows),
                            .from = sent,
                            .to = dealt,
                            .routes = routes});
  }
  return {some_rows(sent, 0, buckets.dealt_rows), routes,
          deliver(epoch, buckets, dealt, sent, routes)};
}

const bool kDirect = register_engine({
    .name = "direct",
    .summary = "sorts the keys with a network, and replays its switches on the rows",
    .schedule = direct,
    .number = 0,
});

}  // namespace
}  // namespace teems
